"""A context's folder: its values, contrasts, covariates and traits, as the scan tests them."""

import dataclasses
import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from varqtl.analyses.contexts.spec import CONTEXTS, OF_DONORS
from varqtl.analyses.contexts.stats import at_one_genotype, prepare_interactions
from varqtl.arrays import FloatArray
from varqtl.folder.atomic import part_name, read_array, read_arrays
from varqtl.folder.folder import FolderView
from varqtl.scan.opened import TRAIT_SUFFIX, Gene, Key, Scan, gathered
from varqtl.scan.walk import Neighbours
from varqtl.stats.regression.factors import most_factors
from varqtl.stats.regression.prepared import Adjustment, PreparedTrait
from varqtl.stats.traits.contexts.slopes import Axis
from varqtl.stats.traits.kinds import DISPERSION, KINDS
from varqtl.stats.traits.records import Records

# Levels and genotypes differ in noise by more than the weights know, so all are guarded.
_TRAITS = {
    name: dataclasses.replace(kind, guarded=True, flattens=False) for name, kind in KINDS.items()
}


@dataclass(frozen=True)
class Contrast:
    """One family of tests: a number in a group, or one level against others."""

    group: str
    level: str | None
    reference: str | None  # None where the level is set against all others
    codes: list[int]  # of the level, and then of what it is set against
    donors: int
    status: str | None  # why it is not tested
    sd: float | None = None  # of a number, in its own units
    first: int = 0  # where the group's scanned donors begin among the columns of the traits


class Context(FolderView):
    """Reads the folder of one context. Its tests are each trait in each contrast."""

    def __init__(self, scan: Scan, key: str) -> None:
        super().__init__(scan, key)
        self.scan, self.path = scan, scan.folder.home(CONTEXTS.name) / CONTEXTS.directory / key

    @classmethod
    def all_of(cls, scan: Scan) -> dict[str, "Context"]:
        tested = (scan.folder.finished(CONTEXTS.name) or {}).get("contexts", ())
        return {each["name"]: cls(scan, each["key"]) for each in tested}

    @cached_property
    def plan(self) -> dict[str, Any]:
        """`name`, `kind`, `traits`, `levels` and `contrasts`."""
        return dict(json.loads((self.path / "plan.json").read_text(encoding="utf-8")))

    @cached_property
    def values(self) -> FloatArray:
        """Numbers or codes of levels, NaN for none: by cell or by unit, as the kind has them."""
        return read_array(self.path / "values.npy")

    @cached_property
    def contrasts(self) -> list[Contrast]:
        return [Contrast(**each) for each in self.plan["contrasts"]]

    @cached_property
    def axes(self) -> dict[str, Axis]:
        """A number that varies within donors, by group."""
        contrasts, store = (self.contrasts[index] for index in self.tested), self.scan.store
        return {c.group: Axis.of(self.values[store.group(c.group).cells], c.sd) for c in contrasts}

    @property
    def tested(self) -> list[int]:
        return [index for index, each in enumerate(self.contrasts) if each.status is None]

    def find(self, group: str, level: str | None) -> int:
        return [(each.group, each.level) for each in self.contrasts].index((group, level))

    def covariates_file(self, index: int) -> Path:
        return self.path / f"covariates-{index:04d}.npz"

    @cached_property
    def _covariates(self) -> dict[int, dict[str, FloatArray]]:
        found = {}
        for index in self.tested:
            found[index] = read_arrays(self.covariates_file(index))
        return found

    def adjustment(self, index: int, trait: str, fold: int) -> Adjustment:
        """Return a contrast's covariates, with the scan's own covariance of the donors."""
        # The error of a batch's fitted effect moves its donors' means, and not their responses.
        like = trait if self.plan["kind"] in OF_DONORS else DISPERSION.name
        main = self.scan.group(self.contrasts[index].group).adjustments[like]
        own, covariance = self._covariates[index], main.covariance
        if f"{trait}_prior" in own:
            covariance = dataclasses.replace(covariance, prior=own[f"{trait}_prior"])
        factors = own.get(f"{trait}_factors")
        if self.plan["kind"] in OF_DONORS and main.by_fold is not None:
            # A contrast may hold far fewer donors than the scan.
            factors = main.by_fold[..., : most_factors(own[trait][own[trait].any(axis=1)])]
        return Adjustment(own[trait], covariance, by_fold=factors).in_fold(fold)

    def counts(self, index: int) -> dict[str, dict[str, int]]:
        """Count by trait the `factors`, the `pcs`, or the `products` with the context."""
        found: dict[str, dict[str, int]] = {}
        for name, count in self._covariates[index].items():
            trait, _, what = name.partition(".")
            if what:
                found.setdefault(what, {})[trait] = int(count)
        return found

    def modifier(self, index: int) -> FloatArray | None:
        return self._covariates[index].get("modifier")

    @cached_property
    def main_leads(self) -> dict[tuple[str, str, str], str]:
        """The scan's lead variants, by group, gene and trait."""
        names = ["group", "gene_id", "trait", "variant"]
        rows = self.scan.qtls(names).dropna()
        return {(g, gene, t): variant for g, gene, t, variant in rows.itertuples(index=False)}

    def columns(self, index: int) -> slice:
        contrast = self.contrasts[index]
        return slice(contrast.first, contrast.first + len(self.scan.group(contrast.group).units))

    def partition(self, index: int) -> Records:
        """Return the traits (genes, the contrasts' donors) of a partition, without reading them."""
        return read_array(self.path / "traits" / part_name(index, TRAIT_SUFFIX), mapped=True)

    def records_of(self, phenotypes: Sequence[Gene]) -> Records:
        return gathered(phenotypes, self.partition)

    def keys(self, group: str) -> list[Key]:
        return [
            {"trait": trait, "context": self.plan["name"], "level": self.contrasts[index].level}
            for index, trait in itertools.product(self.tested, self.plan["traits"])
            if self.contrasts[index].group == group
        ]

    def prepare(
        self, some: Neighbours, key: Key, given: Sequence[int] = ()
    ) -> list[PreparedTrait | str]:
        """Variants in the rows `given` join the covariates, with their interactions."""
        index, trait, covariates = self.find(some.group.name, key["level"]), str(key["trait"]), []
        records, modifier = some.records[:, self.columns(index)].copy(), self.modifier(index)
        for gene, own, window in zip(some.phenotypes, records, some.windows, strict=True):
            rows = [*window.dosages_of(list(given))] if given else []
            if modifier is not None:
                rows += [row * modifier for row in rows]
                if lead := self.main_leads.get((some.group.name, gene.gene_id, trait)):
                    (dosage,) = window.dosages_of([some.stretch.row_of(lead)])
                    if KINDS[trait].of_spread:
                        own[:] = at_one_genotype(own, dosage, modifier)
                    # Where genotype follows the context, dominance would pass for an interaction.
                    rows += [dosage**2, dosage]
            covariates.append(np.reshape(rows, (-1, len(own))))
        adjustment = self.adjustment(index, trait, some.phenotypes[0].fold)
        return prepare_interactions(records, _TRAITS[trait], adjustment, modifier, covariates)

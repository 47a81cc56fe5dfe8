"""What a context was tested from: its values, contrasts, covariates and traits."""

import dataclasses
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from varqtl.arrays import FloatArray
from varqtl.association.prepared import Adjustment
from varqtl.results.atomic import part_name
from varqtl.results.portable import FolderView
from varqtl.results.scan import TRAIT_SUFFIX, Gene, Scan, gathered
from varqtl.results.steps.contexts import FOLDER, OF_DONORS
from varqtl.traits.contexts.slopes import Axis
from varqtl.traits.kinds import DISPERSION
from varqtl.traits.records import Records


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
    """Reads the folder of one context."""

    @classmethod
    def at(cls, results: Path, key: str) -> "Context":
        return cls(results / FOLDER / key)

    @cached_property
    def scan(self) -> Scan:
        return Scan(self.path.parents[1] / "scan")

    @cached_property
    def plan(self) -> dict[str, Any]:
        """`name`, `kind`, `traits`, `levels` and `contrasts`."""
        return dict(json.loads((self.path / "plan.json").read_text(encoding="utf-8")))

    @cached_property
    def values(self) -> FloatArray:
        """Numbers or codes of levels, NaN for none: by cell or by unit, as the kind has them."""
        return np.load(self.path / "values.npy")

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
            with np.load(self.covariates_file(index)) as file:
                found[index] = dict(file)
        return found

    def adjustment(self, index: int, trait: str) -> Adjustment:
        """Return a contrast's covariates, with the scan's own covariance of the donors."""
        # The error of a batch's fitted effect moves its donors' means, and not their responses.
        like = trait if self.plan["kind"] in OF_DONORS else DISPERSION.name
        main = self.scan.group(self.contrasts[index].group).adjustments[like]
        own, covariance = self._covariates[index], main.covariance
        if f"{trait}_prior" in own:
            covariance = dataclasses.replace(covariance, prior=own[f"{trait}_prior"])
        return Adjustment(own[trait], covariance)

    def counts(self, index: int) -> dict[str, dict[str, int]]:
        """Count by trait the `pcs`, or the `products` with the context, among the covariates."""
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
        rows = pd.read_parquet(self.scan.path / "qtls.parquet", columns=names).dropna()
        return {(g, gene, t): variant for g, gene, t, variant in rows.itertuples(index=False)}

    def columns(self, index: int) -> slice:
        contrast = self.contrasts[index]
        return slice(contrast.first, contrast.first + len(self.scan.group(contrast.group).units))

    def partition(self, index: int) -> Records:
        """Return the traits (genes, the contrasts' donors) of a partition, without reading them."""
        return np.load(self.path / "traits" / part_name(index, TRAIT_SUFFIX), mmap_mode="r")

    def records_of(self, genes: list[Gene]) -> Records:
        return gathered(genes, self.partition)

"""A variant's effect within one level of a context."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from varqtl.analyses.contexts import spec as kinds
from varqtl.analyses.contexts.context import Context
from varqtl.arrays import BoolArray, FloatArray
from varqtl.folder import tables
from varqtl.folder.atomic import Parts
from varqtl.folder.steps import Workspace
from varqtl.scan.opened import Gene, Scan, ScanGroup
from varqtl.stats.regression.prepared import PreparedTrait, prepare_traits, regress_traits
from varqtl.stats.regression.single_variant import effect_of
from varqtl.stats.traits.contexts.levels import among
from varqtl.stats.traits.kinds import KINDS
from varqtl.stats.traits.records import Records
from varqtl.stats.traits.weighted import weighted_traits

# A dispersion from fewer cells of a donor is mostly noise.
_MIN_CELLS = 5
# A row with a larger gene-level p-value is no hit, whatever its level shows.
_WORTH_ASKING = 0.2
_SITE = ["chromosome", "position", "ref", "alt"]


class Part(NamedTuple):
    """A level of the context, or a range of its numbers."""

    name: str
    place: float
    group: ScanGroup
    cells: BoolArray | None = None  # of the group; None for all
    donors: BoolArray | None = None  # of the scanned ones; None for all

    @classmethod
    def of(
        cls, context: Context, name: str, place: float, group: ScanGroup, inside: BoolArray
    ) -> "Part":
        """Take those of `values_in` a group that are `inside`."""
        of_donors = context.plan["kind"] in kinds.OF_DONORS
        return cls(name, place, group, *((None, inside) if of_donors else (inside, None)))

    def records(self, scan: Scan, gene: Gene) -> Records:
        """Return the traits of the scanned donors. Any that the part leaves out have none."""
        if self.cells is None:
            records = scan.records(gene)[self.group.units]
            if self.donors is not None:
                for name in KINDS.keys() & set(records.dtype.names or ()):
                    records[name][~self.donors] = np.nan
            return records
        cells, units = scan.cells(gene, self.group)
        foreign = cells.foreign and cells.foreign._replace(sizes=cells.foreign.sizes[self.cells])
        return weighted_traits(*among(cells, self.cells, _MIN_CELLS), foreign)[0, units]

    def prepared(self, scan: Scan, gene: Gene, trait: str) -> PreparedTrait | str:
        prepare = prepare_traits if self.cells is None else regress_traits
        adjustment = self.group.adjustments[trait].in_fold(gene.fold)
        return prepare(self.records(scan, gene)[None], KINDS[trait], adjustment)[0]


def values_in(context: Context, group: ScanGroup) -> FloatArray:
    """Return the context's values in a group's scanned donors, or in all its cells."""
    of_donors = context.plan["kind"] in kinds.OF_DONORS
    return context.values[group.units if of_donors else context.scan.store.group(group.name).cells]


def with_own_effects(context: Context, leads: pd.DataFrame, work: Workspace) -> pd.DataFrame:
    """Where each level is set against all others, ask too for an effect in the level itself.

    An eQTL of one level makes every other differ from the average. Both tests must pass, so the
    larger p-value counts. The level's own is corrected for the window, as the lead was chosen.
    """
    if len(context.plan["levels"]) < 3 or context.plan["reference"]:
        return leads
    parts = work.scratch(f"{context.path.name}-levels")
    work.executor.complete(
        _OwnEffects(context, parts),
        context.scan.by_part(leads.loc[leads["p_beta"] <= _WORTH_ASKING, kinds.KEY + _SITE]),
        lambda task: parts.part(task[0]),
        f"Testing each level of {context.plan['name']} alone",
    )
    found = tables.read_parts(kinds.INTERACTIONS, parts).to_pandas()[[*kinds.KEY, "p_in_level"]]
    leads = leads.drop(columns="p_in_level").merge(found, on=kinds.KEY, how="left")
    own = leads["p_in_level"] * (leads["p_beta"] / leads["pvalue"]).clip(1, leads["n_variants"])
    return leads.assign(**{p: np.fmax(leads[p], own.clip(upper=1)) for p in ("p_perm", "p_beta")})


@dataclass(frozen=True)
class _OwnEffects:
    context: Context
    parts: Parts

    def __call__(self, task: tuple[int, pd.DataFrame]) -> None:
        (number, rows), context, scan, found = task, self.context, self.context.scan, []
        genes = {gene.gene_id: gene for gene in scan.genes_of(number, rows)}
        for (name, level), own in rows.groupby(["group", "level"]):
            part = Part(level, context.plan["levels"].index(level), group := scan.group(name))
            if context.plan["kind"] != kinds.GROUPS:
                part = Part.of(context, *part[:3], values_in(context, group) == part.place)
            dosages = scan.genotypes.dosages_at(own[_SITE])[:, group.columns]
            for row, dosage in zip(own.to_dict("records"), dosages, strict=True):
                tested = part.prepared(scan, genes[row["gene_id"]], row["trait"])
                effect = effect_of(tested, dosage)
                found.append(row | {"p_in_level": effect.pvalue if effect else 1.0})
        tables.write_parquet(tables.from_rows(kinds.INTERACTIONS, found), self.parts.part(number))

"""One gene at one variant, with its cells or donors cut into the levels of a context."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.dataset as ds

from varqtl.analyses.contexts import spec as kinds
from varqtl.analyses.contexts.context import Context
from varqtl.analyses.contexts.levels import Part, values_in
from varqtl.arrays import FloatArray
from varqtl.errors import InputError
from varqtl.plotting.gene_view import GeneView, identify, view_of
from varqtl.plotting.sources import has_fits, read
from varqtl.results import Results, while_current
from varqtl.stats.regression.single_variant import effect_of
from varqtl.stats.traits.kinds import BULK, DISPERSION, MEAN


@dataclass(frozen=True, eq=False)
class ContextView:
    """Without a `context`, the parts are the groups."""

    gene: GeneView
    name: str
    context: Context | None

    @property
    def kind(self) -> str:
        return str(self.context.plan["kind"]) if self.context else kinds.GROUPS

    @property
    def traits(self) -> list[str]:
        if self.context:
            return list(self.context.plan["traits"])
        return [MEAN.name, DISPERSION.name] if has_fits(self.gene.results) else [BULK.name]

    @cached_property
    def tests(self) -> pd.DataFrame:
        """The variant's interactions with the context."""
        if self.context is None:
            return pd.DataFrame(columns=["trait"])
        group = None if self.kind == kinds.GROUPS else self.gene.group
        rows = self.gene.results.interaction_nominal(self.name, group, self.gene.gene_id)
        return rows[rows["variant"] == self.gene.lead.variant]

    def parts(self, n_ranges: int) -> list[Part]:
        """Cut the context into its levels, or a number into up to `n_ranges` of like size."""
        scan = self.gene.results.scan
        if self.context is None or self.kind == kinds.GROUPS:
            scanned = [group for group in scan.groups if group.status is None]
            return [Part(group.name, place, group) for place, group in enumerate(scanned)]
        values = values_in(self.context, group := scan.group(self.gene.group))
        if levels := self.context.plan["levels"]:
            cuts = [(name, code, values == code) for code, name in enumerate(levels)]
        else:
            edges = np.nanquantile(values, np.arange(1, n_ranges) / n_ranges, method="lower")
            codes = np.where(np.isnan(values), -1, np.searchsorted(edges, values))
            ranges = [codes == code for code in np.unique(codes[codes >= 0])]
            cuts = [(_span(values[each]), values[each].mean(), each) for each in ranges]
        return [
            Part.of(self.context, name, place, group, inside)
            for name, place, inside in cuts
            if inside.any()
        ]

    def dosage(self, part: Part) -> FloatArray:
        return self.gene.dosages[part.group.columns]

    def values(self, part: Part, trait: str) -> tuple[FloatArray, FloatArray]:
        """Return the donors' values and weights. The mean is in molecules per median cell."""
        if trait != MEAN.name:
            records = part.records(self.gene.results.scan, self.gene.gene)
            known = np.isfinite(records[trait])
            noise = records[f"{trait}_noise"] if trait != BULK.name else 1
            return np.nan_to_num(records[trait]), np.where(known, 1 / noise, 0)
        cells, units = self.gene.results.scan.cells(self.gene.gene, part.group)
        sizes = next(cells.size_factors())
        counts = np.bincount(cells.counts.cells, cells.counts.counts, len(sizes))
        sizes /= self.gene.results.store.units["median_depth"].median()
        inside = 1 if part.cells is None else part.cells
        seen, depth = (
            np.add.reduceat(v * inside, cells.offsets[:-1])[units] for v in (counts, sizes)
        )
        return seen / np.where(depth > 0, depth, 1), depth * (
            1 if part.donors is None else part.donors
        )

    def effect(self, part: Part, trait: str) -> tuple[float, float, float, int]:
        """Return the variant's beta in a part, its bounds, and the donors; NaN if they are few.

        That on dispersion is over the part's average, which is what an interaction compares.
        """
        tested = part.prepared(self.gene.results.scan, self.gene.gene, trait)
        if isinstance(tested, str) or not (effect := effect_of(tested, self.dosage(part))):
            return np.nan, np.nan, np.nan, 0
        scale = 1.0
        if trait == DISPERSION.name:
            scale = float(np.average(tested.values, weights=tested.null.whitening.roots**2))
        if scale <= 0:
            return np.nan, np.nan, np.nan, 0
        return (
            effect.beta / scale,
            effect.beta_low / scale,
            effect.beta_high / scale,
            len(tested.values),
        )


def _span(values: FloatArray) -> str:
    return f"{values.min():.3g}" + f" to {values.max():.3g}" * bool(np.ptp(values))


@while_current
def context_view_of(
    results: Results, gene: str, context: str | None, group: str | None, variant: str | None
) -> ContextView:
    """Return a gene at `variant`: by default the lead of its best interaction, or else QTL."""
    by = (has_fits(results) and results.folder.fits_folder().require("fit")["by"]) or "group"
    tested = Context.all_of(results.scan)
    if context is not None and context not in (by, *tested):
        advice = f" It has {', '.join(tested)}." if tested else ""
        raise InputError(
            f"{results.name}: it has no context {context!r}.{advice} Run `varqtl map` on it with "
            f"--context {context}."
        )
    name = context or by
    if name in tested:
        best = _best(results, identify(results, gene)[0], name, group)
        if best is not None:
            group, variant = group or best.group, variant or best.variant
    view = view_of(results, gene, group, None, variant)
    if view.lead is None:
        raise InputError(
            f"{results.name}: no variant was tested for {gene}, so there is nothing to draw. Its "
            "status in qtls.tsv says why."
        )
    return ContextView(view, name, tested.get(name))


def _best(results: Results, gene_id: str, context: str, group: str | None) -> Any:
    where = (ds.field("gene_id") == gene_id) & (ds.field("context") == context)
    where &= ds.field("p_beta").is_valid()
    rows = read(results.file(kinds.INTERACTIONS), None, where)
    rows = rows if group is None else rows[rows["group"] == group]
    return next(rows.sort_values("p_beta").itertuples(), None)

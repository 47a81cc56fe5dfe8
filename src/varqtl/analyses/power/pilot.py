"""Plan a study from a pilot: the power in each of its genes, and the best use of the cells.

The donor SD is estimated from the best-measured quarter of the genes, and is at least 0.05; with
under 3 donors it is 0.15. `--donor-sd` overrides it. All figures are by formula.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from varqtl.analyses.power.formula import formula_power
from varqtl.analyses.power.study import RANGES, Curves, Study
from varqtl.arrays import FloatArray
from varqtl.stats.traits.records import Records
from varqtl.wording import aligned

MIN_DONORS_FOR_SD = 3
# Less spread than this is beyond what a pilot can show.
_LEAST_SD = 0.05
_LEAST_DISPERSION = 1e-3


class Pooled(NamedTuple):
    """Per gene, a trait over its donors."""

    mean: FloatArray
    error: FloatArray  # the variance of that mean
    between: FloatArray  # the variance between donors, by moments; it may be negative


def pool(values: FloatArray, noise: FloatArray) -> Pooled:
    """Pool values (genes, donors), some of them NaN, by their sampling variances."""
    known = np.isfinite(values)
    weights, values = np.where(known, 1 / noise, 0), np.where(known, values, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        total = weights.sum(axis=1)
        mean = (weights * values).sum(axis=1) / total
        excess = (weights * (values - mean[:, None]) ** 2).sum(axis=1) - (known.sum(axis=1) - 1)
        between = excess / (total - (weights**2).sum(axis=1) / total)
        return Pooled(mean, 1 / total, np.where(known.sum(axis=1) > 1, between, np.nan))


def pool_means(values: FloatArray, noise: FloatArray, slopes: FloatArray) -> Pooled:
    """Pool as `pool` does, after returning the values to the ln scale that `noise` is on."""
    return pool(values / pool(slopes, noise).mean[:, None], noise)


def pool_dispersions(values: FloatArray, noise: FloatArray) -> Pooled:
    """Pool as `pool` does, after giving the weights' variances the factor 1 + p that they lack."""
    return pool(values, noise * (1 + np.fmax(pool(values, noise).mean, 0))[:, None])


def pool_genes(records: Records, n_cells: int) -> FloatArray:
    """Return the rows: molecules per cell, the pooled ln mean's three, the pooled dispersion's."""
    means = pool_means(records["mean"], records["mean_noise"], records["mean_slope"])
    spreads = pool_dispersions(records["dispersion"], records["dispersion_noise"])
    return np.array([records["molecules"].sum(axis=1) / max(n_cells, 1), *means, *spreads], float)


def describe_genes(pooled: FloatArray, trait: str) -> tuple[FloatArray, float | None]:
    """Return the dispersions of genes from `pool_genes`, and a trait's SD between donors."""
    means, spreads = Pooled(*pooled[1:4]), Pooled(*pooled[4:])
    dispersions = steadied_dispersions(spreads)
    on_log_scale = (means, np.ones(1)) if trait == "mean" else (spreads, dispersions)
    return dispersions, donor_sd(*on_log_scale)


def steadied_dispersions(genes: Pooled) -> FloatArray:
    """Shrink each gene's dispersion toward the typical one, as far as its error calls for.

    Otherwise the shallow genes whose estimate is high by chance would seem easy.
    """
    known = np.isfinite(genes.mean)
    if not known.any():
        return np.full(len(known), _LEAST_DISPERSION)
    typical = np.median(genes.mean[known])
    spread = max(np.fmax(pool(genes.mean[None], genes.error[None]).between[0], 0), typical**2)
    shrunk = typical + (genes.mean - typical) * spread / (spread + genes.error)
    return np.maximum(np.where(known, shrunk, typical), _LEAST_DISPERSION)


def donor_sd(genes: Pooled, scales: FloatArray) -> float | None:
    """Return the typical SD between donors over `scales`, in the best measured quarter of genes."""
    known = np.flatnonzero(np.isfinite(genes.between))
    if not len(known):
        return None
    best = known[np.argsort((genes.error / scales**2)[known])[: len(known) // 4 + 1]]
    return float(np.sqrt(max(np.median((genes.between / scales**2)[best]), _LEAST_SD**2)))


_CELLS_TRIED = np.outer([10, 100, 1000, 10_000], [1, 1.5, 2, 3, 5, 7]).ravel().astype(int)


@dataclass(frozen=True)
class PilotGroup:
    name: str
    fraction: float  # of a donor's cells
    donor_sd: float
    genes: pd.DataFrame  # gene_id, symbol, molecules, dispersion; only those that are expressed

    def power(self, study: Study) -> FloatArray:
        cells = round(study.cells * self.fraction)
        if cells < RANGES["cells"][0]:
            return np.zeros(len(self.genes))
        own = dataclasses.replace(study, cells=cells, donor_sd=self.donor_sd)
        molecules, dispersions = self.genes[["molecules", "dispersion"]].to_numpy().T
        return formula_power(own, molecules, dispersions)


@dataclass(frozen=True)
class PilotPlan:
    """What a study like a pilot could find. `share` is of the genes that reach `target` power."""

    study: Study
    target: float
    genes: pd.DataFrame  # group, gene_id, symbol, molecules, dispersion, power
    groups: pd.DataFrame  # group, genes, cells, donor_sd, share, power
    splits: pd.DataFrame  # donors, cells, share, power
    total_cells: int

    @property
    def power(self) -> float:
        """The average over all groups' genes."""
        return float(self.genes["power"].mean())

    @property
    def share(self) -> float:
        return float((self.genes["power"] >= self.target).mean())

    @property
    def best_split(self) -> dict[str, Any]:
        return dict(self.splits.sort_values(["share", "power"]).to_dict("records")[-1])

    def as_dict(self) -> dict[str, Any]:
        asked = (
            "trait",
            "donors",
            "cells",
            "effect",
            "maf",
            "alpha",
            "mean_effect",
            "contamination",
        )
        return {
            "power": self.power,
            "share": self.share,
            "target_power": self.target,
            **{name: getattr(self.study, name) for name in asked},
            "groups": self.groups.to_dict("records"),
            "total_cells": self.total_cells,
            "best_split": self.best_split,
            "splits": self.splits.to_dict("records"),
        }

    def summary(self) -> str:
        study, best = self.study, self.best_split
        found = [f"genes at {self.target:.0%} power", "average power"]
        groups = [
            [g.group, f"{g.genes:,}", f"{g.cells:,}", f"{g.donor_sd:.2f}", *_percentages(g)]
            for g in self.groups.itertuples()
        ]
        splits = [
            [f"{s.donors:,}", f"{s.cells:,}", *_percentages(s), "best" * (s.cells == best["cells"])]
            for s in self.splits.itertuples()
        ]
        return "\n".join(
            [
                f"With {study.donors:,} donors of {study.cells:,} cells, a {study.trait} QTL could "
                f"be found in {self.share:.1%} of the pilot's expressed genes",
                f"(effect {study.effect:g} per allele, allele frequency {study.maf:g}, "
                f"p ≤ {study.alpha:g}).",
                *aligned(["group", "genes", "cells per donor", "donor SD", *found], groups),
                "",
                f"The best split of {self.total_cells:,} cells is {best['donors']:,} donors of "
                f"{best['cells']:,}, if further donors cost nothing:",
                *aligned(["donors", "cells per donor", *found, ""], splits),
            ]
        )

    @property
    def curves(self) -> Curves:
        best = self.best_split
        lines = {f"genes at {self.target:.0%} power": "share", "average power": "power"}
        return Curves(
            f"{self.study.trait.capitalize()} QTLs from {self.total_cells:,} cells",
            "Donors",
            "Share of genes",
            self.splits["donors"].to_numpy(),
            {name: self.splits[column].to_numpy() for name, column in lines.items()},
            (best["donors"], best["share"]),
            f"best: {best['donors']:,} donors of {best['cells']:,} cells",
        )


def _percentages(row: Any) -> list[str]:
    return [f"{row.share:.1%}", f"{row.power:.1%}"]


def plan_from_pilot(
    groups: list[PilotGroup], study: Study, target: float, total_cells: int
) -> PilotPlan:
    def outcome(powers: FloatArray) -> dict[str, float]:
        return {"share": float(np.mean(powers >= target)), "power": float(powers.mean())}

    genes, rows, splits = [], [], []
    for group in groups:
        powers = group.power(study)
        genes.append(group.genes.assign(group=group.name, power=powers))
        sizes = {"genes": len(powers), "cells": round(study.cells * group.fraction)}
        rows.append({"group": group.name, **sizes, "donor_sd": group.donor_sd, **outcome(powers)})
    for cells in sorted({*_CELLS_TRIED.tolist(), study.cells}):
        if (donors := total_cells // cells) >= RANGES["donors"][0]:
            split = dataclasses.replace(study, donors=donors, cells=cells)
            powers = np.concatenate([group.power(split) for group in groups])
            splits.append({"donors": donors, "cells": cells, **outcome(powers)})
    every = pd.concat(genes, ignore_index=True)
    return PilotPlan(study, target, every, pd.DataFrame(rows), pd.DataFrame(splits), total_cells)

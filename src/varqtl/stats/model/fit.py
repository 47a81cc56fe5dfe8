"""Maximum-likelihood fits of some genes in one group, with their latent moments and statuses."""

from dataclasses import dataclass

import numpy as np

from varqtl import interrupts
from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.stats.model.counts import split_counts
from varqtl.stats.model.design import Design
from varqtl.stats.model.joint import fit_jointly
from varqtl.stats.model.newton import TOLERANCE
from varqtl.stats.model.separate import FIT, fit_separately

STATUSES = ("converged", "boundary", "all_zero", "too_few_cells", "not_converged")
CONVERGED, BOUNDARY, ALL_ZERO, TOO_FEW_CELLS, NOT_CONVERGED = range(len(STATUSES))

ESTIMATES = (
    "mu",
    "phi",
    "pi",
    "mean",
    "variance",
    "dispersion",
    "mean_se",
    "variance_se",
    "dispersion_se",
    "loglik",
)


def estimate(fits: np.ndarray, inflated: bool) -> tuple[tuple[FloatArray, ...], IntArray]:
    """Return the ESTIMATES and the status of FIT records ("Latent moments", the delta method)."""
    mu, phi, expressed = (np.ascontiguousarray(fits[name]) for name in ("mu", "phi", "expressed"))
    pi = 1.0 - expressed
    mean, dispersion = expressed * mu, (phi + pi) / expressed
    by_mean, by_spread, square = 2.0 * dispersion, 1.0 + dispersion, mean * mean
    of_mean, of_spread = fits["mean_error"], by_spread * by_spread * fits["spread_error"]
    of_variance = by_mean * (by_mean * of_mean + 2.0 * by_spread * fits["cross_error"]) + of_spread
    with np.errstate(invalid="ignore"):
        errors = mean * np.sqrt(of_mean), square * np.sqrt(of_variance), np.sqrt(of_spread)
    bounded: BoolArray = (fits["c"] == 0.0) | (inflated & (fits["b"] == 0.0))
    status = np.where(bounded, np.int8(BOUNDARY), np.int8(CONVERGED))
    status[~(fits["gain"] <= TOLERANCE)] = NOT_CONVERGED
    return (mu, phi, pi, mean, square * dispersion, dispersion, *errors, fits["loglik"]), status


MODELS = ("zinb", "nb")
# Genes are fitted in batches, which bound the memory and the wait after an interrupt.
_CELLS_PER_BATCH = 4_000_000
_NUMBERS_PER_BATCH = 2_500_000


@dataclass(frozen=True, eq=False)
class Fits:
    """Arrays of shape (genes, donors), with NaN for whatever cannot be estimated."""

    model: str
    n_molecules: IntArray
    mu: FloatArray
    phi: FloatArray
    pi: FloatArray
    mean: FloatArray
    variance: FloatArray
    dispersion: FloatArray
    mean_se: FloatArray
    variance_se: FloatArray
    dispersion_se: FloatArray
    loglik: FloatArray
    status: IntArray  # indices into STATUSES
    beta: FloatArray  # (genes, terms), per unit of a numeric confounder


def fit_genes(
    design: Design, indptr: IntArray, cells: IntArray, counts: IntArray, *, model: str = "zinb"
) -> Fits:
    """Fit every donor for each gene g, whose non-zero counts lie at indptr[g]:indptr[g + 1].

    `cells` ascend within a gene. The work is serial and mostly releases the GIL, and a gene's
    result does not depend on the others.
    """
    if model not in MODELS:
        raise ValueError(f"model must be one of {MODELS}, not {model!r}")
    sparse = split_counts(design.offsets, design.fitted, indptr, cells, counts)
    inflated, jointly = model == "zinb", design.identified.any()
    status = np.empty(sparse.active.shape, np.int8)
    estimates = {name: np.empty(status.shape) for name in ESTIMATES}
    beta = np.full((len(status), len(design.terms)), np.nan)
    size = _batch_size(design)
    for first in range(0, len(status), size):
        interrupts.check()
        genes = slice(first, first + size)
        if jointly:
            fits, effects = fit_jointly(design, sparse.select(genes), inflated)
            beta[genes, design.identified] = effects / design.units
        else:
            fits = fit_separately(design.exact.strata, sparse.select(genes), inflated)
        values, status[genes] = estimate(fits, inflated)
        for name, each in zip(ESTIMATES, values, strict=True):
            estimates[name][genes] = each
    empty = design.fitted & ~sparse.active
    status[empty], status[:, ~design.fitted] = ALL_ZERO, TOO_FEW_CELLS
    for name in ("mu", "mean", "variance", "loglik"):
        estimates[name][empty] = 0.0
    return Fits(model=model, n_molecules=sparse.molecules, status=status, beta=beta, **estimates)


def _batch_size(design: Design) -> int:
    numbers = len(design.fitted) * FIT.itemsize // 8 + 5 * int(design.exact.strata.first[-1])
    if design.identified.any():
        numbers += design.layout.pattern.size
    return max(1, min(_NUMBERS_PER_BATCH // numbers, _CELLS_PER_BATCH // len(design.size_factors)))

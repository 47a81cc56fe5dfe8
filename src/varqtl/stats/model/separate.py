"""Each donor's own fit at given size factors: the whole of a fit without confounders."""

import math
from typing import Any

import numpy as np

from varqtl.arrays import FloatArray, IntArray
from varqtl.jit import borrowed, kernel, larger, subroutine
from varqtl.stats.model.counts import Counts, Strata
from varqtl.stats.model.donor import (
    COUNT,
    RATIO,
    SAMPLED,
    SIZE,
    SPARE,
    ZERO_SIZE,
    ZERO_WEIGHT,
    Donor,
    allocate_scratch,
    load_molecules,
    load_nodes,
    load_zeros,
    padded,
)
from varqtl.stats.model.likelihood import (
    Point,
    gamma_terms,
    natural,
    positive_terms,
    size_terms,
    zero_loglik,
    zero_terms,
)
from varqtl.stats.model.newton import TOLERANCE, Optimum, advance, covariance, maximise, safe_length
from varqtl.stats.model.start import may_be_local, moment_start, try_high_phi

_FIELDS = (
    *("a", "c", "b"),  # where the search starts (from moments, if NaN), and then where it stopped
    *("mu", "phi", "expressed"),  # the same point, with 1 - pi
    *("step_a", "step_c", "step_b", "gain"),  # what it still has to go
    *("aa", "ac", "ab", "cc", "cb", "bb"),  # the point's covariance
    *("mean_error", "cross_error", "spread_error"),  # that of ln mean and ln(1 + dispersion)
    *("loglik", "log_factorials", "phi_scale"),
)
FIT = np.dtype([(name, np.float64) for name in _FIELDS])
# With fewer zeros than this for each stratum, nodes save nothing.
ZEROS_FOR_NODES = 6
_NODE_TOLERANCE = 1e-6


def blank_fits(counts: Counts) -> np.ndarray:
    """Return FIT records (genes, donors) that hold NaN."""
    return np.full((*counts.active.shape, len(_FIELDS)), np.nan).view(FIT)[..., 0]


def fit_separately(
    strata: Strata, counts: Counts, inflated: bool, factors: FloatArray | None = None
) -> np.ndarray:
    """Return FIT records (genes, donors). `factors` (genes, strata) multiply the size factors."""
    fits = blank_fits(counts)
    genes, tolerances = np.arange(len(fits)), np.full(len(fits), TOLERANCE)
    scaled, no_sums = factors is not None, np.empty((0, 0, 4))
    if factors is None:
        factors = np.ones((len(fits), strata.first[-1]))
    room = allocate_scratch(strata.offsets)
    fit_donors(
        genes, strata, counts, factors, tolerances, inflated, scaled, False, *room, fits, no_sums
    )
    return fits


@subroutine
def _record(scratch: FloatArray, donor: Donor, best: Optimum, fit: Any) -> None:
    point, step, length = best.point, best.step, safe_length(best.step)
    mu, phi, expressed = natural(point, donor.phi_scale)
    aa, ac, ab, cc, cb, bb = covariance(point, best.information)
    fit.a, fit.c, fit.b = point
    fit.mu, fit.phi, fit.expressed = mu, phi, expressed
    fit.step_a, fit.step_c, fit.step_b = length * step.a, length * step.c, length * step.b
    fit.aa, fit.ac, fit.ab, fit.cc, fit.cb, fit.bb = aa, ac, ab, cc, cb, bb
    fit.gain, fit.phi_scale = best.gain, donor.phi_scale
    if math.isnan(fit.log_factorials):
        # At phi = 1 the gamma terms are Σ ln y!.
        fit.log_factorials = gamma_terms(scratch, donor, 1.0)[0]
    fit.loglik = best.value + size_terms(scratch, donor) - fit.log_factorials
    # ln mean is a - b, and ln(1 + dispersion) is ln(1 + phi) + b.
    slope = (phi + 1.0 / donor.phi_scale) / (1.0 + phi)
    fit.mean_error = aa - 2.0 * ab + bb
    fit.cross_error = slope * (ac - cb) + ab - bb
    fit.spread_error = slope * (slope * cc + 2.0 * cb) + bb
    if point.c == 0.0 and point.b == 0.0:
        # With both on their bounds the dispersion would seem exact.
        squares = 0.0
        for j in range(padded(donor.n_positive)):
            squares += scratch[SIZE, j] * scratch[SIZE, j]
        for j in range(padded(donor.n_zero)):
            squares += scratch[ZERO_SIZE, j] * scratch[ZERO_SIZE, j]
        fit.spread_error = 2.0 / (mu * mu * squares)


@subroutine
def _add_spare(scratch: FloatArray, strata: IntArray, row: int, n: int, sums: FloatArray) -> None:
    for j in range(n):
        stratum = strata[row, j]
        sums[stratum, 0] += scratch[SPARE, j]
        sums[stratum, 1] += scratch[SPARE + 1, j]
        sums[stratum, 2] += scratch[SPARE + 2, j]
        sums[stratum, 3] += scratch[SPARE + 3, j]


@subroutine
def _differentiate(
    scratch: FloatArray, strata: IntArray, donor: Donor, fit: Any, sums: FloatArray
) -> None:
    """Add to `sums` each stratum's score in ln s, and its information with a, c and b.

    The zeros' likelihood must have been evaluated last at the fit's point.
    """
    mu, phi, pi = fit.mu, fit.phi, 1.0 - fit.expressed
    stretch = phi + 1.0 / donor.phi_scale
    for j in range(padded(donor.n_positive)):
        # None of the derivatives in a involves L, so any value will do for it.
        terms = positive_terms(mu * scratch[SIZE, j], scratch[COUNT, j], phi, 1.0)
        scratch[SPARE, j], scratch[SPARE + 1, j] = terms[1], terms[3]
        scratch[SPARE + 2, j], scratch[SPARE + 3, j] = stretch * terms[4], 0.0
    _add_spare(scratch, strata, SIZE, donor.n_positive, sums)
    for j in range(padded(donor.n_zero)):
        m, weight = mu * scratch[ZERO_SIZE, j], scratch[ZERO_WEIGHT, j]
        zero = zero_terms(m, phi, pi, scratch[RATIO, j], scratch[SAMPLED, j])
        scratch[SPARE, j], scratch[SPARE + 1, j] = weight * zero[0], weight * zero[3]
        scratch[SPARE + 2, j], scratch[SPARE + 3, j] = weight * stretch * zero[4], weight * zero[5]
    _add_spare(scratch, strata, ZERO_SIZE, donor.n_zero, sums)


@kernel
def fit_donors(
    genes: IntArray,
    group: Strata,
    sparse: Counts,
    factors: FloatArray,
    tolerances: FloatArray,
    inflated: bool,
    scaled: bool,
    rough: bool,
    scratch: FloatArray,
    strata: IntArray,
    fits: np.ndarray,
    sums: FloatArray,
) -> None:
    """Update `fits` for the active donors of the given genes, and `sums` unless it is empty.

    Nodes lead a first search to its start. A `rough` one ends on them. `factors` are all 1 unless
    `scaled`.
    """
    offsets, sizes, firsts, labels, moments = borrowed(group)
    bounds, all_cells, all_counts, _, active = borrowed(sparse)
    factors, scratch, strata, sums = borrowed((factors, scratch, strata, sums))
    for gene in genes:
        own_factors, tolerance = factors[gene], tolerances[gene]
        for i in range(len(offsets) - 1):
            if not active[gene, i]:
                continue
            fit, entries = fits[gene, i], slice(bounds[gene, i], bounds[gene, i + 1])
            cells, start, stop = all_cells[entries], offsets[i], offsets[i + 1]
            first, last = firsts[i], firsts[i + 1]
            n, _, n_table, n_large, molecules, phi_scale = load_molecules(
                scratch, sizes, cells, all_counts[entries]
            )
            if scaled:
                for j in range(n):
                    strata[SIZE, j] = label = labels[cells[j]]
                    scratch[SIZE, j] *= own_factors[label]
            point = Point(fit.a, fit.c, fit.b)
            sparse_enough = stop - start - n >= larger(n, ZEROS_FOR_NODES * (last - first))
            nodes = sparse_enough and (rough or math.isnan(point.a))
            while True:
                if nodes:
                    n_zero = load_nodes(scratch, strata, sizes, labels, cells, moments, first, last)
                else:
                    n_zero = load_zeros(scratch, strata, sizes, labels, cells, start, stop)
                if scaled:
                    for j in range(n_zero):
                        scratch[ZERO_SIZE, j] *= own_factors[strata[ZERO_SIZE, j]]
                donor = Donor(n, n_zero, n_table, n_large, molecules, phi_scale)
                if math.isnan(point.a):
                    point = moment_start(scratch, donor, inflated)
                wanted = larger(tolerance, _NODE_TOLERANCE) if nodes else tolerance
                best = maximise(scratch, donor, point, inflated, wanted)
                if rough or not nodes:
                    break
                nodes, point = False, advance(best.point, best.step, safe_length(best.step))
            closely = tolerance == TOLERANCE and not rough
            if closely and may_be_local(donor, best.point, moments, own_factors, first, last):
                best = try_high_phi(scratch, donor, best, inflated)
                mu, phi, expressed = natural(best.point, phi_scale)
                zero_loglik(scratch, donor, mu, phi, 1.0 - expressed)
            _record(scratch, donor, best, fit)
            if len(sums):
                for j in range(first, last):
                    sums[gene, j, 0] = sums[gene, j, 1] = sums[gene, j, 2] = sums[gene, j, 3] = 0.0
                _differentiate(scratch, strata, donor, fit, sums[gene])

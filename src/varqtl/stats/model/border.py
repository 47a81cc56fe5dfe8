"""Between the donors' fits and the confounders' effects: what each means for the other.

Arrays have a row for each gene of a batch, and a kernel works on the rows that `genes` lists.
"""

from typing import NamedTuple

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.jit import kernel, larger, smaller
from varqtl.stats.model.elementary import exp
from varqtl.stats.model.likelihood import Point
from varqtl.stats.model.newton import advance, safe_length

_LARGEST_EFFECT = 50.0  # on ln s; keeps a wild trial step finite


class Rows(NamedTuple):
    """The identified terms, not centred: for each confounder and stratum, one entry of x."""

    position: IntArray
    value: FloatArray


class Slots(NamedTuple):
    """A slot is a (donor, column) that has an entry; donor i has first[i]:first[i + 1]."""

    first: IntArray
    column: IntArray


@kernel
def fill_factors(genes: IntArray, rows: Rows, betas: FloatArray, factors: FloatArray) -> None:
    """Fill `factors` (genes, strata) with exp(x'β)."""
    position, value = rows
    for gene in genes:
        beta, out = betas[gene], factors[gene]
        for j in range(len(out)):
            out[j] = 0.0
        for k in range(len(position)):
            for j in range(len(out)):
                out[j] += beta[position[k, j]] * value[k, j]
        for j in range(len(out)):
            out[j] = exp(larger(-_LARGEST_EFFECT, smaller(_LARGEST_EFFECT, out[j])))


@kernel
def eliminate_donors(
    genes: IntArray,
    active: BoolArray,
    fits: np.ndarray,
    sums: FloatArray,
    first_stratum: IntArray,
    rows: Rows,
    slots: Slots,
    place: IntArray,
    by_column: FloatArray,
    origins: FloatArray,
    responses: FloatArray,
    scores: FloatArray,
    matrices: FloatArray,
) -> None:
    """Add "Profile information" to `matrices`, and to `scores`, which has only these genes' rows.

    `origins` (genes, donors, 3) receives each donor's optimum, and `responses` (genes, slots, 3)
    how it falls as each effect rises. `by_column` (columns, 3) holds zeros, before and after.
    """
    position, value = rows
    first_slot, slot_column = slots
    for row in range(len(genes)):
        gene = np.uint64(genes[row])
        for i in range(len(first_slot) - 1):
            if not active[gene, i]:
                continue
            low, high = np.uint64(first_stratum[i]), np.uint64(first_stratum[i + 1])
            for k in range(len(position)):
                for j in range(low, high):
                    column, x = position[k, j], value[k, j]
                    score, aa, ac, ab = (
                        sums[gene, j, 0],
                        sums[gene, j, 1],
                        sums[gene, j, 2],
                        sums[gene, j, 3],
                    )
                    scores[row, column] += x * score
                    by_column[column, 0] += x * aa
                    by_column[column, 1] += x * ac
                    by_column[column, 2] += x * ab
                    matrices[gene, place[column, column]] += x * x * aa
                for other in range(k):
                    for j in range(low, high):
                        at = place[position[k, j], position[other, j]]
                        matrices[gene, at] += value[k, j] * value[other, j] * sums[gene, j, 1]
            fit = fits[gene, i]
            origins[gene, i, 0] = fit.a + fit.step_a
            origins[gene, i, 1] = fit.c + fit.step_c
            origins[gene, i, 2] = fit.b + fit.step_b
            for slot in range(first_slot[i], first_slot[i + 1]):
                column = slot_column[slot]
                a, c, b = by_column[column, 0], by_column[column, 1], by_column[column, 2]
                by_column[column, 0] = by_column[column, 1] = by_column[column, 2] = 0.0
                scores[row, column] -= a * fit.step_a + c * fit.step_c + b * fit.step_b
                responses[gene, slot, 0] = fit.aa * a + fit.ac * c + fit.ab * b
                responses[gene, slot, 1] = fit.ac * a + fit.cc * c + fit.cb * b
                responses[gene, slot, 2] = fit.ab * a + fit.cb * c + fit.bb * b
                for earlier in range(first_slot[i], np.uint64(slot + 1)):
                    matrices[gene, place[column, slot_column[earlier]]] -= (
                        a * responses[gene, earlier, 0]
                        + c * responses[gene, earlier, 1]
                        + b * responses[gene, earlier, 2]
                    )


@kernel
def follow(
    genes: IntArray,
    slots: Slots,
    origins: FloatArray,
    responses: FloatArray,
    changes: FloatArray,
    fits: np.ndarray,
) -> None:
    """Move each donor's point to where its optimum should lie once β has changed."""
    first_slot, slot_column = slots
    for row in range(len(genes)):
        gene = np.uint64(genes[row])
        for i in range(len(first_slot) - 1):
            a = c = b = 0.0
            for slot in range(first_slot[i], first_slot[i + 1]):
                change = changes[row, slot_column[slot]]
                a -= change * responses[gene, slot, 0]
                c -= change * responses[gene, slot, 1]
                b -= change * responses[gene, slot, 2]
            origin = Point(origins[gene, i, 0], origins[gene, i, 1], origins[gene, i, 2])
            fit, step = fits[gene, i], Point(a, c, b)
            fit.a, fit.c, fit.b = advance(origin, step, safe_length(step))


@kernel
def add_shared_errors(
    slots: Slots,
    place: IntArray,
    inverses: FloatArray,
    to_centre: FloatArray,
    responses: FloatArray,
    fits: np.ndarray,
) -> None:
    """Add the error of β to each donor's, less the centre's own variance.

    `inverses` hold the covariance of β, and `to_centre` its covariance with x'β of an average cell.
    """
    first_slot, slot_column = slots
    for gene in range(len(fits)):
        for i in range(len(first_slot) - 1):
            fit, low, high = fits[gene, i], first_slot[i], first_slot[i + 1]
            slope = (fit.phi + 1.0 / fit.phi_scale) / (1.0 + fit.phi)
            # Each response becomes that of ln mean and of ln(1 + dispersion).
            for slot in range(low, high):
                b = responses[gene, slot, 2]
                responses[gene, slot, 0] -= b
                responses[gene, slot, 1] = slope * responses[gene, slot, 1] + b
            for slot in range(low, high):
                column = slot_column[slot]
                centre, with_mean, with_spread = to_centre[gene, column], 0.0, 0.0
                for other in range(low, high):
                    covariance = inverses[gene, place[column, slot_column[other]]]
                    with_mean += covariance * responses[gene, other, 0]
                    with_spread += covariance * responses[gene, other, 1]
                mean, spread = responses[gene, slot, 0], responses[gene, slot, 1]
                fit.mean_error += mean * (with_mean - 2.0 * centre)
                fit.cross_error += spread * (with_mean - centre)
                fit.spread_error += spread * with_spread

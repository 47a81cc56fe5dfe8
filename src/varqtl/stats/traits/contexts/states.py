"""The leading states of a group's cells, and how a gene follows them, by genotype.

States are principal components of ln(1 + y / relative size factor), within donors and free of
depth. They come from the 1,000 genes with the least share of Poisson noise, with loadings from
10,000 cells. Up to ten above the Marchenko-Pastur edge are kept. For a dispersion hit, the gene's
own part is taken out of them. They and their products with the lead variant's dosage are then
fitted into `s`, and the variant is tested again.

States are known with error, so a strong hit keeps a significant remnant, and a weak one can lose
its significance with nothing explained. So `driver` is `state` if half of `beta` goes, or if a
quarter goes and `p_given_state` is above 0.01. `state_follows` is the column that explains the
most, and at least a quarter, of the blend of states that the variant acts through.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import scipy.linalg
import scipy.sparse

from varqtl import interrupts
from varqtl.arrays import FloatArray, IntArray
from varqtl.sparse import GeneCounts
from varqtl.stats.traits.contexts.responses import FARTHEST

MAX_STATES = 10
MAX_GENES = 1000
# Loadings and effects are each a few numbers, which this many cells settle.
_CELLS_FOR_LOADINGS = 10_000
_CELLS_FOR_EFFECTS = 50_000
_CELLS_PER_UNIT = 4
# A state follows a column that explains this share of it within donors.
_FOLLOWING = 0.25
_MAX_ROUNDS = 12
_CELLS_PER_PRODUCT = 1500
_REMNANT_LEVEL = 0.01


def is_explained(before: float, after: float, pvalue: float) -> bool:
    """Tell whether states explain a hit, from its effect without and with them, and the last's p.

    States are known with error, so a strong hit keeps a significant remnant; and a weak hit can
    miss the level with nothing explained.
    """
    return before != 0 and after / before <= (0.5 if pvalue <= _REMNANT_LEVEL else 0.75)


def telling_genes(molecules_per_cell: FloatArray, dispersions: FloatArray) -> IntArray:
    """Return, in order, the genes in whose counts the least of the variance is Poisson noise."""
    excess = np.nan_to_num(molecules_per_cell * dispersions)
    best = np.argsort(-excess, kind="stable")[:MAX_GENES]
    return np.sort(best[excess[best] > 0])


@dataclass(frozen=True)
class States:
    """Principal components of ln(1 + count / relative size factor), within units."""

    scores: FloatArray  # (cells, states), each of variance 1
    loadings: FloatArray  # (genes, states)
    # By column of the cells: the products (states, states) of what it explains, as by `explained`.
    columns: Mapping[str, FloatArray] = field(default_factory=dict)

    @classmethod
    def of(
        cls, blocks: Callable[[], Iterable[GeneCounts]], offsets: IntArray, sizes: FloatArray
    ) -> "States":
        """Find those that stand above noise. `blocks` reads the telling genes, a few at a time."""
        sample, bounds = sample_of(offsets)
        sizes = sizes / sizes.mean()
        places = np.full(len(sizes), -1)
        places[sample] = np.arange(len(sample))
        counts = [_dense(block, places, len(sample)) for block in blocks()]
        if not counts:
            return cls(np.empty((len(sizes), 0)), np.empty((0, 0)))
        loadings = _leading(_products(counts, sizes[sample], bounds), len(sample) - len(bounds))
        del counts
        scores, first = np.zeros((len(sizes), loadings.shape[1]), np.float32), 0
        for block in blocks() if loadings.size else ():
            scores += _logs(block, sizes) @ loadings[first : first + block.n_genes]
            first += block.n_genes
        _centred(scores.T, offsets)
        depths = _depths(sizes, offsets)
        scores -= depths @ (depths.T @ scores)
        spreads = np.sqrt(np.einsum("ck,ck->k", scores, scores, dtype=float) / len(scores))
        scores /= spreads
        return cls(scores, loadings / spreads)

    def without(self, row: int | None, counts: GeneCounts, sizes: FloatArray) -> FloatArray:
        """Return the scores less the part of one gene, which has that `row` of the loadings."""
        scores = np.array(self.scores, np.float32)
        if row is not None:
            scores[counts.cells] -= np.outer(
                _logs(counts, sizes / sizes.mean()).data, self.loadings[row]
            )
        return np.clip(scores, -FARTHEST, FARTHEST, out=scores)

    def explained(self, column: FloatArray | IntArray, offsets: IntArray) -> FloatArray:
        """Return the products (2, states, states) of the scores, and of the part in a column.

        The column is that of `sample_of(offsets)`: integer codes of levels, or else numbers.
        """
        sample, bounds = sample_of(offsets)
        if column.dtype.kind == "i":
            terms = (column == np.arange(column.max() + 1)[:, None]).astype(float)
        else:
            terms = np.nan_to_num((column - np.nanmean(column)) / np.nanstd(column))[None]
        terms = _centred(terms, bounds)
        scores = _centred(self.scores[sample].T.astype(float), bounds)
        products = terms @ scores.T
        gram = terms @ terms.T + 1e-3 * np.eye(len(terms))
        return np.array([scores @ scores.T, products.T @ np.linalg.solve(gram, products)])

    def column_along(self, blend: FloatArray) -> str | None:
        """Return the column that explains most of a blend of the states, if it explains much."""
        parts = {name: products @ blend @ blend for name, products in self.columns.items()}
        shares = {name: part / whole for name, (whole, part) in parts.items()}
        best = max(shares, key=lambda name: shares[name], default=None)
        return best if best is not None and shares[best] >= _FOLLOWING else None


def sample_of(offsets: IntArray, size: int = _CELLS_FOR_LOADINGS) -> tuple[IntArray, IntArray]:
    """Return evenly spaced cells, and so of all units and depths, and their units' offsets."""
    size = min(max(size, _CELLS_PER_UNIT * len(offsets)), offsets[-1])
    sample = np.arange(size) * offsets[-1] // size
    return sample, np.unique(np.searchsorted(sample, offsets))


def _dense(counts: GeneCounts, places: IntArray, width: int) -> IntArray:
    """Return the counts (genes, width) in narrow integers. Cells whose place is −1 are left out."""
    narrow = counts.counts.astype(np.min_scalar_type(counts.counts.max(initial=0)))
    dense = np.zeros((counts.n_genes, width + 1), narrow.dtype)
    for row, (start, stop) in zip(dense, pairwise(counts.indptr), strict=True):
        row[places.take(counts.cells[start:stop])] = narrow[start:stop]
    return dense[:, :-1]


def _products(counts: list[IntArray], sizes: FloatArray, offsets: IntArray) -> FloatArray:
    """Return the products (genes, genes) of the logs, within units and free of depth."""
    n_genes, depths = sum(map(len, counts)), _depths(sizes, offsets)
    products = np.zeros((n_genes, n_genes), np.float32)
    along = np.zeros((n_genes, depths.shape[1]), np.float32)
    firsts = np.unique(offsets[:-1] // _CELLS_PER_PRODUCT, return_index=True)[1]
    for first, last in pairwise([*firsts, len(offsets) - 1]):
        interrupts.check()
        cells = slice(offsets[first], offsets[last])
        logs = np.vstack([block[:, cells] for block in counts], dtype=np.float32)
        logs /= sizes[cells].astype(np.float32)
        _centred(_log1p(logs), offsets[first : last + 1] - cells.start)
        products += logs @ logs.T
        along += logs @ depths[cells]
    products -= along @ along.T
    return products


def _logs(counts: GeneCounts, sizes: FloatArray) -> scipy.sparse.csc_array:
    values = sizes.astype(np.float32).take(counts.cells)
    _log1p(np.divide(counts.counts, values, out=values, dtype=np.float32))
    shape = (len(sizes), counts.n_genes)
    return scipy.sparse.csc_array((values, counts.cells, counts.indptr.astype(np.int32)), shape)


def _log1p(values: FloatArray) -> FloatArray:
    """Take ln(1 + x) in place. NumPy's own has vector instructions only with AVX-512."""
    values += 1
    return np.log(values, out=values)


def _sums(offsets: IntArray, weights: FloatArray) -> scipy.sparse.csr_array:
    """Return the matrix (units, cells) that adds up each unit's cells with these weights."""
    return scipy.sparse.csr_array((weights, np.arange(offsets[-1]), offsets))


def _centred(values: FloatArray, offsets: IntArray) -> FloatArray:
    """Take each unit's mean from `values` (..., cells), in place."""
    n_cells = np.diff(offsets)
    means = np.add.reduceat(values, offsets[:-1], axis=-1) / n_cells.astype(values.dtype)
    values -= np.repeat(means, n_cells, axis=-1)
    return values


def _depths(sizes: FloatArray, offsets: IntArray) -> FloatArray:
    """Return a basis (cells, k) of depth, which the logs of small counts follow. It is no state."""
    depth = np.log(sizes)
    terms = _centred(np.array([depth, depth**2]), offsets).T
    return scipy.linalg.orth(terms * (np.abs(terms).max(axis=0) > 1e-9)).astype(np.float32)


def _leading(products: FloatArray, dof: int) -> FloatArray:
    """Return the loadings of the genes' correlations that pass the Marchenko-Pastur edge."""
    n_genes, spreads = len(products), np.sqrt(np.maximum(np.diag(products), 0))
    if n_genes < 2 or dof < 1:
        return np.empty((n_genes, 0), np.float32)
    spreads[spreads == 0] = np.inf
    wanted = (max(n_genes - MAX_STATES, 0), n_genes - 1)
    values, vectors = scipy.linalg.eigh(
        products / np.outer(spreads, spreads), subset_by_index=wanted
    )
    edge = 1.1 * (1 + np.sqrt(n_genes / dof)) ** 2
    return (vectors[:, values > edge] / spreads[:, None])[:, ::-1].astype(np.float32)


@dataclass(frozen=True)
class StateEffects:
    """How a gene's ln mean follows the states, and how an allele changes that."""

    shared: FloatArray
    per_allele: FloatArray
    chi2: float  # of `per_allele`

    @classmethod
    def of(
        cls,
        counts: GeneCounts,
        sizes: FloatArray,
        offsets: IntArray,
        scores: FloatArray,
        dosages: FloatArray,
        dispersion: float,
    ) -> "StateEffects":
        """Fit one gene by quasi-likelihood, with a rate for each unit. `dosages` are per cell."""
        sample, bounds = sample_of(offsets, _CELLS_FOR_EFFECTS)
        y = np.bincount(counts.cells, counts.counts, len(sizes))[sample]
        terms = np.hstack([scores[sample], scores[sample] * dosages[sample, None]], dtype=float)
        n_cells, effects = np.diff(bounds), np.zeros(terms.shape[1])
        damping = np.ones(len(y))
        for _ in range(_MAX_ROUNDS):
            means = sizes[sample] * np.exp(terms @ effects)
            rates = np.divide(*(np.add.reduceat(damping * v, bounds[:-1]) for v in (y, means)))
            means *= np.repeat(rates, n_cells)
            weights = means * damping
            sums = _sums(bounds, weights) @ terms
            totals = np.maximum(np.add.reduceat(weights, bounds[:-1]), 1e-300)
            information = (terms.T * weights) @ terms - (sums.T / totals) @ sums
            information += np.eye(len(effects))
            step = np.linalg.solve(information, (damping * (y - means)) @ terms - effects)
            effects += step / max(1, 2 * np.abs(step).max())
            if np.abs(step).max() < 0.005:
                break
            damping = 1 / (1 + dispersion * means)
        shared, per_allele = np.split(effects, 2)
        errors = np.linalg.inv(information)[len(shared) :, len(shared) :]
        return cls(shared, per_allele, float(per_allele @ np.linalg.solve(errors, per_allele)))

    def factors(self, scores: FloatArray, dosages: FloatArray) -> FloatArray:
        """Return what the states multiply each cell's mean by."""
        both = scores @ np.column_stack([self.shared, self.per_allele]).astype(scores.dtype)
        return np.exp(both[:, 0] + both[:, 1] * dosages, dtype=float)

    @property
    def direction(self) -> FloatArray:
        """The blend of states that a variant acts through: by its slope, or else by the cells'."""
        return self.per_allele if self.chi2 > 10 + 3 * len(self.shared) else self.shared

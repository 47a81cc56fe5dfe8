"""Solve and invert many symmetric matrices that have their zeros in the same places.

A batch meets only the batches with which it shares a donor. Those that meet fewest are eliminated
first, which leaves a small dense core, or none, for LAPACK.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.jit import kernel

# LAPACK is the faster once this many variables are left and each meets this share of them.
_SMALLEST_CORE = 64
_DENSE = 0.25
_SIDE_BY_SIDE = 32
_ONE = np.uint64(1)  # keeps an index unsigned, which spares the test for a negative one


@dataclass(frozen=True, eq=False)
class Pattern:
    """How a matrix is kept in a vector: the sparse columns in turn, and then the square core."""

    starts: (
        IntArray  # column k has the places starts[k]:starts[k + 1], in their order of elimination
    )
    variables: IntArray  # the variable at each of those places
    core: IntArray
    place: IntArray  # (variables, variables); 0 where there is no entry
    n_negative: int

    @classmethod
    def of(cls, linked: BoolArray, n_negative: int) -> "Pattern":
        """Take the entries that may be non-zero. The last `n_negative` rows are constraints."""
        n = len(linked)
        linked = linked | np.eye(n, dtype=np.bool_)
        degrees, left = linked.sum(axis=1), np.ones(n, np.bool_)
        columns = []
        for n_left in range(n, 0, -1):
            pivot = degrees.argmin()
            if n_left >= _SMALLEST_CORE and degrees[pivot] > _DENSE * n_left:
                # The core must be positive definite, so no constraint stays in it.
                constraints = np.flatnonzero(left[n - n_negative :])
                if not len(constraints):
                    break
                pivot = n - n_negative + constraints[0]
            left[pivot], degrees[pivot] = False, n + 1
            others = np.flatnonzero(linked[pivot] & left)
            linked[others] = (linked[others] | linked[pivot]) & left
            degrees[others] = np.count_nonzero(linked[others], axis=1)
            columns.append(np.append(pivot, others))
        turn = n + np.arange(n)
        turn[[column[0] for column in columns]] = np.arange(len(columns))
        columns = [column[np.argsort(turn[column])] for column in columns]
        starts = np.cumsum([0, *map(len, columns)])
        variables, core = np.concatenate([starts[:0], *columns]), np.flatnonzero(left)
        pivots = np.repeat(variables[starts[:-1]], np.diff(starts))
        place = np.zeros((n, n), np.uint32)
        place[pivots, variables] = place[variables, pivots] = np.arange(len(variables))
        square = np.arange(len(core) ** 2, dtype=np.uint32).reshape(len(core), len(core))
        place[np.ix_(core, core)] = len(variables) + np.minimum(square, square.T)
        return cls(starts.astype(np.uint64), variables.astype(np.uint32), core, place, n_negative)

    @property
    def size(self) -> int:
        return len(self.variables) + len(self.core) ** 2

    def _cores(self, matrices: FloatArray, rows: IntArray) -> Iterator[tuple[int, FloatArray]]:
        """Yield views of the cores, if any, in Fortran's order: the lower triangles are filled."""
        n = len(self.core)
        for k, row in enumerate(rows if n else ()):
            yield k, matrices[row, len(self.variables) :].reshape(n, n).T

    def factorise(self, matrices: FloatArray, rows: IntArray) -> BoolArray:
        """Replace the given rows by factors; return which are positive definite where free."""
        structure = self.starts, self.variables, self.place
        tile = np.empty((len(self.variables) + 2, min(len(rows), _SIDE_BY_SIDE)))
        not_positive = np.zeros(len(rows), np.int64)
        for start in range(0, len(rows), _SIDE_BY_SIDE):
            some = slice(start, start + _SIDE_BY_SIDE)
            _eliminate(*structure, matrices, rows[some], tile, not_positive[some])
        definite = not_positive == self.n_negative
        for k, core in self._cores(matrices, rows):
            if definite[k]:
                _reduce_core(*structure, matrices[rows[k]])
                definite[k] = lapack.dpotrf(core, lower=True, clean=False, overwrite_a=True)[1] == 0
        return definite

    def solve(self, factors: FloatArray, rows: IntArray, vectors: FloatArray) -> None:
        """Multiply a vector for each of `rows`, in place, by the inverse of that matrix."""
        _substitute(self.starts, self.variables, factors, rows, vectors, True)
        for k, core in self._cores(factors, rows):
            vectors[k, self.core] = lapack.dpotrs(core, vectors[k, self.core], lower=True)[0]
        _substitute(self.starts, self.variables, factors, rows, vectors, False)

    def invert(self, factors: FloatArray, rows: IntArray) -> None:
        """Replace the given factors by those entries of the inverses that have a place."""
        for _, core in self._cores(factors, rows):
            lapack.dpotri(core, lower=True, overwrite_c=True)
        _invert(self.starts, self.variables, self.place, factors, rows, np.empty(len(self.place)))


@kernel
def _eliminate(
    starts: IntArray,
    variables: IntArray,
    place: IntArray,
    matrices: FloatArray,
    rows: IntArray,
    tile: FloatArray,
    not_positive: IntArray,
) -> None:
    """Turn the sparse columns into those of L and D in L D L'.

    Columns are too short for vector instructions, so these work across the matrices. `tile` has
    room for them side by side, in a row for each sparse place and two more.
    """
    n, inverse, factor = len(rows), len(variables), len(variables) + 1
    for at in range(len(variables)):
        for j in range(n):
            tile[at, j] = matrices[np.uint64(rows[j]), at]
    for k in range(len(starts) - 1):
        start, stop = starts[k], starts[k + 1]
        for j in range(n):
            tile[inverse, j] = 1.0 / tile[start, j]
        for p in range(start + _ONE, stop):
            variable = variables[p]
            for j in range(n):
                tile[factor, j] = tile[inverse, j] * tile[p, j]
            if place[variable, variable] < len(variables):
                for q in range(p, stop):
                    target = place[variable, variables[q]]
                    for j in range(n):
                        tile[target, j] -= tile[factor, j] * tile[q, j]
            for j in range(n):
                matrices[np.uint64(rows[j]), p] = tile[factor, j]
        for j in range(n):
            matrices[np.uint64(rows[j]), start] = tile[start, j]
            not_positive[j] += not tile[start, j] > 0.0


@kernel
def _reduce_core(
    starts: IntArray, variables: IntArray, place: IntArray, matrix: FloatArray
) -> None:
    """Subtract the sparse columns' part of L D L' from the core."""
    for k in range(len(starts) - 1):
        start, stop = starts[k], starts[k + 1]
        for p in range(start + _ONE, stop):
            variable, factor = variables[p], matrix[start] * matrix[p]
            # The factor is 0 wherever a gene has no molecule.
            if factor == 0.0 or place[variable, variable] < len(variables):
                continue
            shift = place[variable, variable] - p
            if place[variable, variables[stop - _ONE]] - shift == stop - _ONE:
                # The core's column starts with the same variables, so this can be vectorised.
                for q in range(p, stop):
                    matrix[q + shift] -= factor * matrix[q]
            else:
                for q in range(p, stop):
                    matrix[place[variable, variables[q]]] -= factor * matrix[q]


@kernel
def _substitute(
    starts: IntArray,
    variables: IntArray,
    factors: FloatArray,
    rows: IntArray,
    vectors: FloatArray,
    forward: bool,
) -> None:
    """Solve with the sparse columns of L D, or else with those of L'."""
    n = len(starts) - 1
    for row in range(len(rows)):
        own = factors[rows[row]]
        for turn in range(n):
            k = turn if forward else n - 1 - turn
            start, stop = starts[k], starts[k + 1]
            value = vectors[row, variables[start]]
            for p in range(start + _ONE, stop):
                if forward:
                    vectors[row, variables[p]] -= own[p] * value
                else:
                    value -= own[p] * vectors[row, variables[p]]
            vectors[row, variables[start]] = value / own[start] if forward else value


@kernel
def _invert(
    starts: IntArray,
    variables: IntArray,
    place: IntArray,
    matrices: FloatArray,
    rows: IntArray,
    column: FloatArray,
) -> None:
    """Invert the sparse columns, given the inverse's core, by Takahashi's recurrence."""
    for row in rows:
        matrix = matrices[row]
        for k in range(len(starts) - 2, -1, -1):
            start, stop = starts[k], starts[k + 1]
            for p in range(start + _ONE, stop):
                variable, entry = variables[p], 0.0
                for q in range(start + _ONE, stop):
                    entry -= matrix[q] * matrix[place[variable, variables[q]]]
                column[p - start] = entry
            diagonal = 1.0 / matrix[start]
            for p in range(start + _ONE, stop):
                diagonal -= matrix[p] * column[p - start]
                matrix[p] = column[p - start]
            matrix[start] = diagonal

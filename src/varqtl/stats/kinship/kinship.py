"""Who is related to whom. A relationship is twice the kinship: 1 for one genome, ½ for siblings."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse

from varqtl.arrays import BoolArray, FloatArray, IntArray

# The least relationship of each class, midway on the log scale between the expected values.
DEGREES = {"duplicate": 2**-0.5, "first": 2**-1.5, "second": 2**-2.5, "third": 2**-3.5}
RELATED = DEGREES["third"]
# The cost of a test grows with the cube of the largest family.
LARGEST_FAMILY = 5_000
# Relationships left out of the model raise a test's variance by up to h times their sum of
# squares per sample. This much is let pass.
HARMLESS = 0.1


@dataclass(frozen=True)
class Kinship:
    """The close pairs, as a symmetric matrix with its diagonal; and all pairs, if they matter."""

    close: scipy.sparse.csr_array
    dense: FloatArray | None = None

    @classmethod
    def of_pairs(cls, n: int, first: IntArray, second: IntArray, values: FloatArray) -> "Kinship":
        """Take the relationships of distinct pairs, each listed once."""
        upper = scipy.sparse.coo_array((values, (first, second)), shape=(n, n))
        return cls(scipy.sparse.csr_array(upper + upper.T + scipy.sparse.eye_array(n)))

    @classmethod
    def unrelated(cls, n: int) -> "Kinship":
        return cls(scipy.sparse.eye_array(n, format="csr"))

    @classmethod
    def of_matrix(cls, matrix: FloatArray) -> "Kinship":
        """Take a user's relationships. They are used whole unless the close pairs hold them."""
        n = len(matrix)
        first, second = np.nonzero(np.triu(matrix >= RELATED, 1))
        values = matrix[first, second]
        kinship = cls.of_pairs(n, first, second, values)
        # A level that all pairs have, as centring gives them, goes into the intercept.
        diagonal, n_distant = matrix.diagonal().astype(float), max(n * (n - 1) - 2 * len(values), 1)
        total = matrix.sum(dtype=float) - diagonal.sum() - 2 * values.sum(dtype=float)
        squares = np.einsum("ij,ij->i", matrix, matrix).sum(dtype=float) - diagonal @ diagonal
        left = squares - 2 * values @ values - total**2 / n_distant
        return kinship.settled(left / n > HARMLESS, lambda: matrix)

    def settled(self, diffuse: bool, matrix: Callable[[], FloatArray]) -> "Kinship":
        """Add all pairs if families cannot hold the kinship; or part a family that is too large."""
        n, kinship = self.close.shape[0], self
        if n <= LARGEST_FAMILY and (diffuse or self.largest_family > n / 2):
            return Kinship(self.close, _centred(matrix()))
        least = RELATED
        while kinship.largest_family > LARGEST_FAMILY:
            least *= 1.1
            first, second, values = self.pairs()
            kept = values >= least
            kinship = Kinship.of_pairs(n, first[kept], second[kept], values[kept])
        return kinship

    def among(self, rows: IntArray) -> "Kinship":
        """Return the kinship of some samples. One that is listed twice is its own duplicate."""
        dense = None if self.dense is None else self.dense[np.ix_(rows, rows)]
        return Kinship(self.close[rows][:, rows], dense)

    def pairs(self) -> tuple[IntArray, IntArray, FloatArray]:
        upper = scipy.sparse.triu(self.close, 1, format="coo")
        return upper.row, upper.col, upper.data

    def count_pairs(self) -> dict[str, int]:
        values = self.pairs()[2]
        reached = [int((values >= least).sum()) for least in DEGREES.values()]
        return dict(zip(DEGREES, np.diff(reached, prepend=0).tolist(), strict=True))

    def families(self) -> IntArray:
        """Number the families from 1 in the samples' order, with 0 for a sample that has none."""
        if self.close.nnz == self.close.shape[0]:
            return np.zeros(self.close.nnz, int)
        labels = scipy.sparse.csgraph.connected_components(self.close, directed=False)[1]
        several = np.bincount(labels) > 1
        return (np.cumsum(several) * several)[labels]

    @property
    def largest_family(self) -> int:
        return int(np.bincount(self.families())[1:].max(initial=1))

    def unrelated_set(self) -> BoolArray:
        """Choose samples of which no two are close, taking first those with few relatives."""
        starts, relatives = self.close.indptr, self.close.indices
        counts = np.diff(starts)
        chosen, barred = counts == 1, counts == 1
        for sample in np.argsort(counts, kind="stable")[chosen.sum() :]:
            if not barred[sample]:
                chosen[sample] = True
                barred[relatives[starts[sample] : starts[sample + 1]]] = True
        return chosen


def _centred(matrix: FloatArray) -> FloatArray:
    """Centre rows and columns, which changes no test, and scale to a mean diagonal of 1."""
    means = matrix.mean(axis=0, dtype=float).astype(np.float32)
    centred = matrix.astype(np.float32)
    centred -= means
    centred -= (means - means.mean())[:, None]
    centred /= centred.diagonal().mean()
    return centred

"""Hold a user's kinship against the markers: refuse what they contradict, and add what it lacks.

What happens depends on what the genotypes show:

- A few relatives, to the second degree, that the file lacks: They are added, and the summary counts
  them.
- Pairs of the file that share only their ancestry, as PI_HAT gives for several populations: They
  count as unrelated, and the components allow for them.
- That it lacks over a fifth of the first-degree relatives and duplicates: It is refused.
- That its close relatives share under half of what it states: It is refused.
- Kinship throughout the cohort, of which it holds under 85%: It is refused.
- Kinship throughout, which it holds only in part, as a pedigree does: The scan takes the mean of
  the file and the markers' matrix, and says so.

If the file comes down to families, ancestry is still found from the genotypes. A matrix that has
much outside its close pairs is used whole, with only those components that it does not hold.

One chromosome is enough to show that a file's relatives are strangers. With under 1,000 common
variants, or one short stretch, nothing can be checked, and the summary says so.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse

from varqtl.arrays import FloatArray, IntArray
from varqtl.stats.kinship.kinship import DEGREES, RELATED, Kinship
from varqtl.stats.kinship.markers import Markers, sums_of_squares
from varqtl.stats.kinship.structure import Structure

# A pedigree may miss some relatives. A file that misses more is of other people, or a part.
_MOST_LACKING = 0.2
_LEAST_HELD, _WHOLE = 0.85, 0.95  # of a kinship that runs through the whole cohort
_PAIRS, _SAMPLES = 500, 400
_MOST_NOISE = 0.1  # A stretch too short for this need not resemble the genome at all.
# How far relatives' true sharing strays from its expectation, in the genome and on a chromosome.
_SPREAD = {True: 0.05, False: 0.3}


@dataclass(frozen=True)
class Agreement:
    structure: Structure  # what the scan is to use
    checked: bool = False
    added: int = 0  # pairs of relatives
    removed: int = 0  # pairs that share only their ancestry
    averaged: bool = False  # with the markers' matrix
    fault: str | None = None


def hold_against(given: Kinship, found: Structure, markers: Markers | None) -> Agreement:
    """`found` is what the `markers` show."""
    if markers is None:
        return Agreement(replace(found, kinship=given))
    first, second, shown = found.kinship.pairs()
    stated = (
        _centred(given, first, second)
        if given.dense is not None
        else _at(given.close, first, second)
    )
    # On one chromosome, mere siblings can pass for duplicates.
    whole = found.checked == "genome"
    lacking = (shown >= DEGREES["second"]) & (stated < (shown / 2 if whole else RELATED))
    checked, fault = _check_claims(given, markers)
    closest = (shown >= DEGREES["first"]) & whole
    if not fault and (n_lacking := (lacking & closest).sum()) > _MOST_LACKING * closest.sum():
        fault = (
            f"it lacks {n_lacking:,} of the {closest.sum():,} pairs of first-degree relatives or "
            "duplicates that they show"
        )
    if found.kinship.dense is not None:
        return _against_all_pairs(given, found, markers, fault)
    components, removed = found.components, 0
    variances = sums_of_squares(markers.values @ components.astype(np.float32))
    variances = variances / markers.squares.mean() - 1
    if given.dense is not None:
        # A matrix of the whole genome holds the ancestry, but one of a pedigree does not.
        held = np.einsum("ik,ik->k", components, given.dense @ components) - 1
        components = components[:, held < variances / 2]
    elif components.size:
        given, removed = _without_ancestry(given, found, variances)
    kinship = _with_pairs(given, first[lacking], second[lacking], shown[lacking])
    structure = replace(found, kinship=kinship, components=components)
    return Agreement(structure, checked or whole, int(lacking.sum()), removed, fault=fault)


def _without_ancestry(
    given: Kinship, found: Structure, variances: FloatArray
) -> tuple[Kinship, int]:
    """PI_HAT, or a matrix that is cut at a threshold, takes a whole population for one family.

    Once the components have taken its likeness away, that would hide the true relatives' too.
    """
    first, second, stated = given.pairs()
    ancestry = found.components[first] * found.components[second] @ variances
    kept = (stated - ancestry >= RELATED) | (ancestry < RELATED / 2)
    kept |= _at(found.kinship.close, first, second) > 0
    kinship = Kinship.of_pairs(len(found.components), first[kept], second[kept], stated[kept])
    return kinship, int((~kept).sum())


def _at(
    matrix: FloatArray | scipy.sparse.csr_array, first: IntArray, second: IntArray
) -> FloatArray:
    return np.asarray(matrix[first, second]) if len(first) else np.empty(0)


def _centred(kinship: Kinship, first: IntArray, second: IntArray) -> FloatArray:
    """Return some pairs' correlations about the cohort's mean, which is what markers measure."""
    matrix = kinship.close if kinship.dense is None else kinship.dense
    means = matrix.mean(axis=0)
    scales = np.maximum(matrix.diagonal() - 2 * means + means.mean(), 1e-6) ** -0.5
    values = _at(matrix, first, second) - means[first] - means[second] + means.mean()
    return values * scales[first] * scales[second]


def _check_claims(given: Kinship, markers: Markers) -> tuple[bool, str | None]:
    """Tell whether the markers can judge the file's close pairs, and any fault that they find."""
    first, second, _ = given.pairs()
    stated = _centred(given, first, second)
    if not len(rows := np.flatnonzero(stated >= DEGREES["second"])):
        return False, None
    rows = rows[:: -(-len(rows) // _PAIRS)]
    first, second, stated = first[rows], second[rows], stated[rows]

    def in_halves(one: IntArray, other: IntArray) -> FloatArray:
        products = markers.values.take(one, axis=1) * markers.values.take(other, axis=1)
        sums = [half.sum(axis=0, dtype=float) for half in np.array_split(products, 2)]
        return np.array(sums) / np.sqrt(markers.squares[one] * markers.squares[other])

    anyone = np.random.default_rng(0).integers(len(markers.squares), size=(2, _PAIRS))
    if (noise := np.diff(in_halves(*anyone), axis=0).std()) > _MOST_NOISE:
        return False, None
    shown = in_halves(first, second).sum(axis=0)
    independent = min(len(set(first)), len(set(second)))
    error = np.hypot(noise, _SPREAD[markers.genome_wide]) / np.sqrt(independent)
    if shown.mean() + 3 * error >= stated.mean() / 2:
        return bool(3 * error < stated.mean() / 2), None
    return True, (
        f"its close relatives have a mean kinship of {stated.mean() / 2:.2f} in it, "
        f"and of {max(shown.mean(), 0) / 2:.2f} in them"
    )


def _against_all_pairs(
    given: Kinship, found: Structure, markers: Markers, fault: str | None
) -> Agreement:
    """Judge a file where kinship runs through the whole cohort, so that no list of pairs mends it.

    Two halves of the genome agree on what the pedigree expects. Alternate markers agree also on
    what the pairs truly share.
    """
    share, doubt = _share_held(given, markers.halves)
    if not fault and share < _LEAST_HELD * (1 - doubt):
        fault = f"they show kinship throughout the cohort, and it holds {share:.0%} of that"
    share, doubt = _share_held(given, (markers.values[::2], markers.values[1::2]))
    if averaged := share < _WHOLE * (1 - doubt):
        own = given.close.toarray() if given.dense is None else given.dense
        given = given.settled(True, lambda: own + np.asarray(found.kinship.dense))
    return Agreement(replace(found, kinship=given), True, averaged=averaged, fault=fault)


def _share_held(given: Kinship, parts: tuple[FloatArray, FloatArray]) -> tuple[float, float]:
    """Return the file's share of what two sets of markers agree on, and a margin for noise."""
    n = given.close.shape[0]
    some = np.arange(0, n, -(-n // _SAMPLES))
    first, second = np.triu_indices(len(some), 1)
    shown = []
    for part in parts:
        values = part.take(some, axis=1)
        values /= np.sqrt(sums_of_squares(values))
        shown.append((values.T @ values)[first, second])
    products = np.cov([*shown, _centred(given, some[first], some[second])])
    agreed = max(products[0, 1], 1e-12)
    held = max(products[2, :2].mean(), 0) ** 2 / max(products[2, 2], 1e-12)
    error = np.sqrt(products[0, 0] * products[1, 1] / len(first))
    return float(held / agreed), float(4 * error / agreed)


def _with_pairs(given: Kinship, first: IntArray, second: IntArray, values: FloatArray) -> Kinship:
    if not len(values):
        return given
    added = Kinship.of_pairs(given.close.shape[0], first, second, values)
    kinship = Kinship(given.close.maximum(added.close), given.dense)
    if given.dense is None:
        return kinship.settled(False, kinship.close.toarray)
    dense = given.dense.copy()
    dense[first, second] = dense[second, first] = values
    return replace(kinship, dense=dense)

"""Many tests of one panel's windows, laid out as arrays for the kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.stats.permutation.evidence import guard_floors, powers
from varqtl.stats.permutation.lanes import matrix, padded
from varqtl.stats.regression.null_model import clip
from varqtl.stats.regression.prepared import PreparedTrait
from varqtl.stats.regression.variants import Panel, centre

# A test's rows are these, then those of its interval and of its basis, and a spare one.
# With factors, those from `PERMUTED` up to the basis follow again, damped once more.
ROOTS, MODIFIER, PERMUTED, RESIDUALS, INTERVAL = range(5)

_WHOLE = (
    "n",  # the donors used
    "dof",
    "rank",  # of the basis
    "damped",
    "n_interval",
    "n_leaks",  # among those
    "is_open",  # of the interval
    "tailed",
    "guarded",
    "mixes",  # of the whitening
    "modified",
    "clipped",  # whether `PERMUTED` differs from `RESIDUALS`
    "n_variants",  # distinct ones
    "seed",
    # The rest follow from those.
    "shared",  # whether shared work has freed the dosages of the basis
    "window",  # the same number for neighbours that share theirs
    "first_row",
    "first_basis",
    "first_scored",  # the row that stands for `PERMUTED` in products with the variants
    "first_variant",
    "power",
    # The kernel's progress: variants, whether it has steps, and permutations.
    "scored",
    "linked",
    "done",
    "left",
    "as_large",
)
_GIVEN = _WHOLE[: _WHOLE.index("shared")]
_TEST = np.dtype(
    [(name, np.int64) for name in _WHOLE]
    + [(name, np.float64) for name in ("scale", "guard_from", "observed")]
)


class Job(NamedTuple):
    """One test, of a trait or of the status that declines it."""

    trait: PreparedTrait | str
    window: Panel
    seed: int  # of its permutations

    @property
    def excuse(self) -> str:
        """Its status, should no variant be tested."""
        if not len(self.window.rows):
            return "no_variants"
        return self.trait if isinstance(self.trait, str) else "collinear_variants"


@dataclass
class SharedWork:
    """Frees a panel's variants of the covariates once, for all genes with equal weights."""

    panel: Panel
    basis: FloatArray | None = None  # that of the first trait that it served
    rows: FloatArray | None = None  # for each distinct variant; 0 if it is collinear

    def serves(self, trait: PreparedTrait) -> bool:
        null = trait.null
        equal = null.unweighted and null.whitening.only_damps and trait.used.all()
        if not equal or null.modifier is not None:
            return False
        if self.basis is None:
            free = null.undamped.regressors(centre(self.panel.dosages, trait.used))
            self.basis, self.rows = null.basis, free.units
            self.rows *= np.where(free.testable, free.lengths, 0)[:, None]
        return self.basis.shape == null.basis.shape and np.allclose(
            self.basis, null.basis, 0, 1e-12
        )


class Run(NamedTuple):
    """Tests whose windows have one pool. Their distinct variants follow each other."""

    tests: Any  # records of `_TEST`
    rows: FloatArray  # a column for each donor used, and then zeros
    rounded: FloatArray  # those in single precision
    squares: FloatArray  # of each row's length
    ranked: FloatArray  # each test's `ROOTS` in ascending order
    used: BoolArray  # (tests, donors)
    pool: FloatArray
    called: BoolArray
    held: IntArray  # each distinct variant's row of the pool
    whitened: FloatArray  # the dosages of the tests that mix or share them
    sources: IntArray  # each distinct variant's first row of those
    damped: FloatArray  # the squares that the factors take off its regressor
    patterns: IntArray  # each variant of the windows, among the distinct ones
    twins: IntArray  # how many of the former each distinct one stands for
    nearness: FloatArray  # and their sum of nearness to the TSS


def lay_out(
    traits: Sequence[PreparedTrait],
    windows: Sequence[Panel],
    seeds: Sequence[int],
    summed: bool,
    shared: SharedWork | None,
) -> Run:
    tests, pool = _tests(traits, windows, seeds, summed), windows[0].pool
    rows, held = _rows(traits, tests), np.concatenate([window.held for window in windows])
    sources: IntArray
    # The kernel takes one matrix of whitened dosages: the shared one, or the run's own.
    if shared and not tests["mixes"].any():
        tests["shared"] = [shared.serves(trait) for trait in traits]
    if shared and shared.rows is not None and tests["shared"].any():
        whitened, sources = shared.rows, shared.panel.held.searchsorted(held)
    else:
        whitened, sources = _mixed(traits, windows, tests)
    patterns = np.concatenate([window.patterns for window in windows])
    patterns += tests["first_variant"].repeat([len(window.rows) for window in windows])
    nearness = [
        trait.prior.nearness(window.rows if window.distances is None else window.distances)
        for trait, window in zip(traits, windows, strict=True)
    ]
    return Run(
        tests,
        rows,
        rows.astype(np.float32),
        np.vecdot(rows, rows),
        np.sort(rows[tests["first_row"] + ROOTS]),
        np.array([trait.used for trait in traits]),
        pool,
        windows[0].pool_called,
        held,
        whitened,
        sources,
        _damped(traits, windows),
        patterns,
        np.bincount(patterns),
        np.bincount(patterns, np.concatenate(nearness)).astype(float, copy=False),
    )


def _tests(
    traits: Sequence[PreparedTrait], windows: Sequence[Panel], seeds: Sequence[int], summed: bool
) -> Any:
    tests, nulls = np.zeros(len(traits), _TEST), [trait.null for trait in traits]
    tests[list(_GIVEN)] = [
        (
            len(null.residuals),
            null.dof,
            null.basis.shape[1],
            null.damps_last,
            len(null.interval.rows) if null.interval else 0,
            null.interval.n_leaks if null.interval else 0,
            null.interval is not None and null.interval.is_open,
            null.tailed,
            null.guarded,
            null.mixes,
            null.modifier is not None,
            summed and null.unweighted,
            len(window.held),
            int(seed) % 2**63,
        )
        for null, window, seed in zip(nulls, windows, seeds, strict=True)
    ]
    tests["scale"] = [null.scale for null in nulls]
    tests["window"] = np.cumsum([own is not windows[i - 1] for i, own in enumerate(windows)])
    n_scored = INTERVAL + tests["n_interval"] - PERMUTED
    n_plain = PERMUTED + n_scored + tests["rank"] + 1
    n_rows = n_plain + n_scored * tests["damped"]
    tests["first_row"] = n_rows.cumsum() - n_rows
    tests["first_scored"] = tests["first_row"] + np.where(tests["damped"], n_plain, PERMUTED)
    tests["first_basis"] = tests["first_row"] + INTERVAL + tests["n_interval"]
    tests["first_variant"] = tests["n_variants"].cumsum() - tests["n_variants"]
    if summed:
        tests["power"], tests["guard_from"] = powers(tests["dof"]), guard_floors(tests["dof"])
    return tests


def _rows(traits: Sequence[PreparedTrait], tests: Any) -> FloatArray:
    n_rows = 2 * tests["first_basis"][-1] - tests["first_row"][-1] + tests["rank"][-1] + 1
    rows = matrix(n_rows, padded(len(traits[0].used)), np.float64)
    rows.fill(0)
    places = tests[["first_row", "first_basis", "clipped"]].tolist()
    for trait, (first, basis, clipped) in zip(traits, places, strict=True):
        null, (n, rank) = trait.null, trait.null.basis.shape
        own = rows[first : basis + rank, :n]
        own[ROOTS], own[PERMUTED:INTERVAL] = null.whitening.roots, null.residuals
        own[basis - first :] = null.basis.T
        if null.modifier is not None:
            own[MODIFIER] = null.modifier * null.whitening.roots
        if null.interval:
            own[INTERVAL : basis - first] = null.interval.rows
        if clipped:
            own[PERMUTED] = clip(null.residuals, null.basis, n)
        if null.damps_last:
            scored = null.whitening.damp(own[PERMUTED : basis - first])
            rows[basis + rank + 1 :][: len(scored), :n] = scored
    return rows


def _damped(traits: Sequence[PreparedTrait], windows: Sequence[Panel]) -> FloatArray:
    """Return the squares that each regressor loses to the factors: one matrix product a test."""
    found, known = [], None
    for trait, window in zip(traits, windows, strict=True):
        whitening = trait.null.whitening
        if whitening.dampers is None or not trait.null.damps_last:
            found.append(np.zeros(len(window.held)))
            continue
        if known is not window:
            known, dosages = window, window.pool[window.held].astype(float)
        own = dosages if trait.used.all() else dosages.compress(trait.used, axis=1)
        along = own @ whitening.undamped.transposed(whitening.dampers).T
        found.append(along**2 @ (2 - np.vecdot(whitening.dampers, whitening.dampers)))
    return np.concatenate(found)


def _mixed(
    traits: Sequence[PreparedTrait], windows: Sequence[Panel], tests: Any
) -> tuple[FloatArray, IntArray]:
    """Return the dosages that weights alone do not whiten, and each variant's first row."""
    counts = (tests["mixes"] * (1 + tests["modified"])).repeat(tests["n_variants"])
    rows, firsts = np.empty((counts.sum(), len(traits[0].used))), counts.cumsum() - counts
    for index in np.flatnonzero(tests["mixes"]).tolist():
        null, test = traits[index].null.undamped, tests[index]
        centred = centre(windows[index].dosages, traits[index].used)
        first, step = firsts[test["first_variant"]], 1 + test["modified"]
        own = rows[first : first + step * len(centred), : test["n"]]
        own[::step] = null.whitening(centred)
        if null.modifier is not None:
            own[1::step] = null.whitening(centred * null.modifier)
    return rows, firsts

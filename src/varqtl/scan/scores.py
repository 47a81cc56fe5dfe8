"""A phenotype's scores in all groups, for the analyses that look at the groups together."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy import special

from varqtl import interrupts
from varqtl.arrays import FloatArray, IntArray
from varqtl.folder.atomic import part_name, read_arrays, write_arrays
from varqtl.folder.columns import KEY
from varqtl.scan.genotypes import Stretch
from varqtl.scan.opened import Gene, Key, Phenotype, Scan
from varqtl.scan.walk import MainTraits, Neighbours, Traits, walk
from varqtl.stats.regression.effects import Effects
from varqtl.stats.regression.null_model import Regressors, estimate_effects
from varqtl.stats.regression.prepared import PreparedTrait
from varqtl.stats.regression.variants import Panel, centre

KEPT_PARTS = "score_parts"
_STATISTICS = ("neg_log_pvalue", "beta", "se")
# Each test's rows of the stretch and its `_STATISTICS`, by group, gene and trait.
Stored = Mapping[tuple, tuple[IntArray, FloatArray]]


@dataclass(frozen=True)
class Scores:
    """One trait of one phenotype. Arrays are (groups of the scan, variants), NaN if not tested."""

    phenotype: Phenotype
    key: Key
    stretch: Stretch
    rows: IntArray  # each variant's, in the stretch
    z: FloatArray  # the normal quantile of the p-value, with the sign of the effect
    beta: FloatArray
    se: FloatArray
    parts: FloatArray  # (groups, samples) whose product with dosages goes with the plain score


class _InGroup(NamedTuple):
    rows: IntArray
    statistics: FloatArray
    parts: FloatArray


def scores_of(
    scan: Scan, traits: Traits, phenotypes: Sequence[Phenotype], stretch: Stretch | None = None
) -> Iterator[Scores]:
    """Yield the scores of each phenotype and trait that some group can test."""
    stretch = stretch or scan.stretch(phenotypes)
    found: dict[tuple, dict[str, _InGroup]] = {}
    for some, own, key, null, window in _tests(scan, traits, phenotypes, stretch):
        groups = found.setdefault((own, tuple(key.items())), {})
        groups[some.group.name] = _InGroup(*_statistics(null, window), donors_parts(null, some))
    for (own, items), groups in found.items():
        yield from _together(scan, own, dict(items), stretch, groups)


def stored_scores(
    scan: Scan, part: int, traits: Sequence[str], genes: Sequence[Gene]
) -> Iterator[Scores]:
    """Yield the scores of some genes of a part, from what `map` wrote."""
    stretch, parts = scan.stretch(scan.parts[part]), stored_parts(scan, part, traits)
    stored = read_stored(scan.path.parent / "nominal.parquet" / part_name(part), stretch)
    for gene, trait in product(genes, traits):
        groups = {
            group.name: _InGroup(*stored[key], parts[key])
            for group in scan.groups
            if (key := (group.name, gene.gene_id, trait)) in stored and key in parts
        }
        yield from _together(scan, gene, {"trait": trait}, stretch, groups)


def write_parts(parts: Mapping[tuple, FloatArray], path: Path) -> None:
    """Keep each test's parts, at unit length. That spares fitting its null model again."""
    values = np.array([each / np.linalg.norm(each) for each in parts.values()], np.float16)
    write_arrays({"keys": np.array([*parts], str), "parts": values}, path)


def stored_parts(scan: Scan, part: int, traits: Sequence[str]) -> dict[tuple, FloatArray]:
    """Return the parts of each test by group, gene and trait. Older folders did not keep them."""
    if (path := scan.path / KEPT_PARTS / part_name(part, ".npz")).exists():
        file = read_arrays(path)
        return dict(zip(map(tuple, file["keys"].tolist()), file["parts"], strict=True))
    tests = _tests(scan, MainTraits(scan, tuple(traits)), scan.parts[part], None)
    return {
        (some.group.name, own.gene_id, key["trait"]): donors_parts(null, some)
        for some, own, key, null, _ in tests
    }


def _tests(
    scan: Scan, traits: Traits, phenotypes: Sequence[Phenotype], stretch: Stretch | None
) -> Iterator[tuple[Neighbours, Any, Key, PreparedTrait, Panel]]:
    for some in walk(scan, traits, phenotypes, stretch=stretch):
        for key in traits.keys(some.group.name):
            nulls = traits.prepare(some, key)
            for own, null, window in zip(some.phenotypes, nulls, some.windows, strict=True):
                if not isinstance(null, str) and len(window.rows):
                    yield some, own, key, null, window


def _together(
    scan: Scan, own: Phenotype, key: Key, stretch: Stretch, groups: Mapping[str, _InGroup]
) -> Iterator[Scores]:
    """Yield the scores at all variants that some group has, if there are any."""
    interrupts.check()
    wanted = np.zeros(len(stretch.positions), bool)
    for each in groups.values():
        wanted[each.rows] = True
    if wanted.any():
        yield _gathered(scan, own, key, stretch, np.flatnonzero(wanted), groups)


def scores_given(
    scan: Scan, traits: Traits, plain: Scores, walked: Iterable[Neighbours], given: Sequence[int]
) -> Scores:
    """Score a phenotype again with some rows as covariates. `walked` is the walk of it alone."""
    groups = {}
    for some in walked:
        (window,) = some.windows
        (null,) = traits.prepare(some, plain.key, [row for row in given if row in window.rows])
        if not isinstance(null, str) and len(window.rows):
            rows, statistics = _statistics(null, window)
            kept = np.isin(rows, plain.rows)
            groups[some.group.name] = _InGroup(
                rows[kept], statistics[:, kept], donors_parts(null, some)
            )
    return _gathered(scan, plain.phenotype, plain.key, plain.stretch, plain.rows, groups)


def read_stored(path: Path, stretch: Stretch) -> Stored:
    """Read one part of a scan's nominal statistics, in which each test's rows are together."""
    file, found = pq.ParquetFile(path, read_dictionary=[*KEY, "variant"]), {}
    ids = stretch.variants["variant"].combine_chunks()
    for index in range(file.num_row_groups):
        table = file.read_row_group(index, [*KEY, "variant", *_STATISTICS], use_threads=False)
        if not len(table):
            continue
        *keys, variants = (table[name].combine_chunks() for name in (*KEY, "variant"))
        places = pc.index_in(variants.dictionary, ids.cast(variants.dictionary.type))
        rows = places.fill_null(-1).to_numpy()[variants.indices.to_numpy()]
        values = np.array([table[name].to_numpy() for name in _STATISTICS], np.float32)
        changes = np.any([np.diff(each.indices.to_numpy()) for each in keys], axis=0)
        starts = np.append(0, np.flatnonzero(changes) + 1)
        names = zip(*(each.take(pa.array(starts)).to_pylist() for each in keys), strict=True)
        for name, start, stop in zip(names, starts, [*starts[1:], len(rows)], strict=True):
            found[name] = rows[start:stop], values[:, start:stop]
    return found


def window_effects(trait: PreparedTrait, window: Panel) -> tuple[Regressors, Effects, float]:
    """Test a window's distinct variants as the scan does. Return also what resized the effects."""
    regressors = trait.null.regressors(centre(window.dosages, trait.used))
    effects = estimate_effects(trait.null, regressors)
    lead = int(effects.r2.argmax())
    factors = trait.factors(window.dosages[lead], effects.beta[lead], effects.plain_se[lead])
    return regressors, effects.resized(*factors), factors[0]


def _statistics(trait: PreparedTrait, window: Panel) -> tuple[IntArray, FloatArray]:
    regressors, effects, _ = window_effects(trait, window)
    columns, testable = effects.columns(), regressors.testable[window.patterns]
    statistics = np.array([columns[name] for name in _STATISTICS])
    return window.rows[testable], statistics[:, window.patterns[testable]]


def donors_parts(trait: PreparedTrait, some: Neighbours) -> FloatArray:
    """Return each sample's part in a test's scores."""
    parts = trait.null.whitening.transposed(trait.null.residuals)
    sums = np.bincount(some.group.columns[trait.used], parts, some.stretch.values.shape[1])
    return np.asarray(sums, float)


def _gathered(
    scan: Scan,
    phenotype: Phenotype,
    key: Key,
    stretch: Stretch,
    rows: IntArray,
    groups: Mapping[str, _InGroup],
) -> Scores:
    arrays = np.full((3, len(scan.groups), len(rows)), np.nan)
    parts = np.zeros((len(scan.groups), stretch.values.shape[1]))
    for number, group in enumerate(scan.groups):
        if own := groups.get(group.name):
            places = slice(None) if len(own.rows) == len(rows) else rows.searchsorted(own.rows)
            arrays[:, number, places], parts[number] = own.statistics, own.parts
    logs, beta, se = arrays
    z = special.ndtri(0.5 * np.exp(-np.log(10) * np.minimum(logs, 300)))
    if (far := logs > 300).any():
        z[far] = special.ndtri_exp(-logs[far] * np.log(10) - np.log(2))
    return Scores(phenotype, key, stretch, rows, np.copysign(z, beta), beta, se, parts)

"""The signals between the step's stages, and the priors that it keeps."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import feather

from varqtl.analyses.joint.spec import JOINT
from varqtl.analyses.joint.stats.noise import Noise
from varqtl.analyses.joint.stats.patterns import Patterns
from varqtl.analyses.joint.stats.prior import Prior
from varqtl.analyses.joint.stats.signals import Signal
from varqtl.folder.atomic import atomic, read_arrays, write_arrays
from varqtl.folder.columns import INT, TEXT, VARIANT
from varqtl.folder.folder import Folder

SUFFIX = ".arrow"
_ARRAYS = [f.name for f in dataclasses.fields(Signal) if f.name not in ("log_bf", "noise")]
# `place` is the signal's in the list that `find_signals` gave. The variant is its lead.
_LABELS = pa.schema(
    [("gene_id", TEXT), ("trait", TEXT), ("place", INT), *((c.name, c.type) for c in VARIANT)]
)


def write_signals(labels: Sequence[dict], signals: Sequence[Signal], path: Path) -> None:
    columns: dict[str, Any] = dict(
        zip(_LABELS.names, pa.Table.from_pylist(labels, _LABELS).columns, strict=True)
    )
    columns["log_bf"] = np.array([each.log_bf for each in signals], float)
    columns["variance"] = np.array([each.noise.variance for each in signals], float)
    columns["correlation"] = pa.array([each.noise.correlation.ravel() for each in signals])
    for name in _ARRAYS:
        columns[name] = pa.array([getattr(each, name).ravel() for each in signals])
    with atomic(path) as temporary:
        feather.write_feather(pa.table(columns), temporary, "uncompressed")


def read_rows(path: Path) -> pa.Table:
    return feather.read_table(path, use_threads=False)


def signals_in(rows: pa.Table) -> Iterator[Signal]:
    if not len(rows):
        return
    lists = {name: _arrays(rows[name]) for name in (*_ARRAYS, "correlation")}
    numbers = zip(rows["log_bf"].to_pylist(), rows["variance"].to_pylist(), strict=True)
    for index, (log_bf, variance) in enumerate(numbers):
        own: dict[str, Any] = {name: each[index] for name, each in lists.items()}
        k = len(own["errors"])
        noise, own["z"] = (
            Noise(own.pop("correlation").reshape(k, k), variance),
            own["z"].reshape(k, -1),
        )
        yield Signal(log_bf=log_bf, noise=noise, **own)


def _arrays(column: pa.ChunkedArray) -> list[np.ndarray]:
    lists = column.combine_chunks()
    values = lists.values.to_numpy(zero_copy_only=False)
    return [values[start:stop] for start, stop in pairwise(lists.offsets.to_pylist())]


def prior_file(directory: Path, trait: str) -> Path:
    return directory / f"prior-{trait}.npz"


def write_prior(prior: Prior, path: Path) -> None:
    own = {name: each for name, each in vars(prior).items() if name != "patterns"}
    write_arrays(own | vars(prior.patterns), path)


def read_priors(folder: Folder, traits: Iterable[str]) -> dict[str, Prior]:
    directory = folder.home(JOINT.name) / JOINT.directory
    return {trait: read_prior(prior_file(directory, trait)) for trait in traits}


def read_prior(path: Path) -> Prior:
    arrays: dict[str, Any] = {k: v if v.ndim else v.item() for k, v in read_arrays(path).items()}
    patterns = {each.name: arrays.pop(each.name) for each in dataclasses.fields(Patterns)}
    return Prior(Patterns(**patterns), **arrays)

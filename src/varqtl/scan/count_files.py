"""Sparse counts as Arrow files with a row per gene, from which any gene can be read alone."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from varqtl import interrupts
from varqtl.arrays import IntArray
from varqtl.sparse import GeneCounts

_CODEC = "zstd"


def write_counts(counts: GeneCounts, path: Path, packed: bool = False) -> None:
    """Write the narrowest integers that hold them. `packed` takes a tenth of the room."""
    if packed:
        bounds, columns = counts.indptr[1:-1], dict[str, Any](entries=np.diff(counts.indptr))
        gaps = [np.diff(cells, prepend=np.int32(0)) for cells in np.split(counts.cells, bounds)]
        for name, genes in (("gaps", gaps), ("counts", np.split(counts.counts, bounds))):
            narrow = [_narrow(values) for values in genes]
            columns[f"{name}_type"] = [values.dtype.str for values in narrow]
            blobs = [pa.compress(values, _CODEC, asbytes=True) for values in narrow]
            columns[name] = pa.array(blobs, pa.large_binary())
    else:
        columns = {
            name: pa.LargeListArray.from_arrays(counts.indptr, _narrow(getattr(counts, name)))
            for name in ("cells", "counts")
        }
    batch = pa.record_batch(columns)
    with pa.OSFile(str(path), "wb") as sink, pa.ipc.new_file(sink, batch.schema) as writer:
        writer.write_batch(batch)


def _narrow(values: IntArray) -> IntArray:
    return values.astype(np.min_scalar_type(values.max(initial=0)))


def read_counts(path: Path, genes: slice | IntArray = slice(None)) -> GeneCounts:
    """Read some genes, touching no others."""
    interrupts.check()
    with pa.memory_map(str(path)) as source:
        batch = pa.ipc.open_file(source).get_batch(0)
        if "gaps" in batch.schema.names:
            return _unpacked(batch.take(np.arange(len(batch))[genes]))
        indptr = batch["cells"].offsets.to_numpy()
        starts, stops = indptr[:-1][genes], indptr[1:][genes]
        runs = [slice(0), *map(slice, starts.tolist(), stops.tolist())]
        cells, counts = (
            np.concatenate([values[run] for run in runs], dtype=np.int32)
            for values in (batch[name].values.to_numpy() for name in ("cells", "counts"))
        )
        return GeneCounts(np.append(0, np.cumsum(stops - starts)), cells, counts)


def _unpacked(batch: pa.RecordBatch) -> GeneCounts:
    indptr = np.append(0, np.cumsum(batch["entries"].to_numpy()))
    cells, counts = (np.empty(indptr[-1], np.int32) for _ in range(2))
    for start, gene in zip(indptr.tolist(), batch.to_pylist(), strict=False):
        own = slice(start, start + gene["entries"])
        for name, out in (("gaps", cells), ("counts", counts)):
            kind = np.dtype(gene[f"{name}_type"])
            plain = pa.decompress(gene[name], gene["entries"] * kind.itemsize, _CODEC)
            out[own] = np.frombuffer(plain, kind)
        np.cumsum(cells[own], dtype=np.int32, out=cells[own])
    return GeneCounts(indptr, cells, counts)

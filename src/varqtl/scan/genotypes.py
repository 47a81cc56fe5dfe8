"""A scan's copy of the genotypes in its windows, decoded once for all groups and traits."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.calls import MISSING, CallsOrDosages, as_dosages, packed_calls, unpacked_calls
from varqtl.folder.atomic import atomic
from varqtl.folder.columns import VARIANT
from varqtl.folder.tables import write_frame

SUFFIX = ".arrow"
_NAMES = [column.name for column in VARIANT]
_VARIANTS = pa.schema((column.name, column.type) for column in VARIANT)
# A variant's dosages are 32-bit floats, or where all are calls two bits each, with 3 for missing.
# Format 1 gave each call a byte.
_SCHEMA = _VARIANTS.append(pa.field("dosages", pa.large_binary()))
_BATCH_DOSAGES = 1 << 20


def write_piece(blocks: Iterable[tuple[pa.Table, CallsOrDosages]], path: Path) -> None:
    """Write blocks of variants, each of one chromosome, with their dosages (variants, samples)."""
    encoded = ((variants, _encode(values), values.size) for variants, values in blocks)
    first = list(islice(encoded, 1))
    # Calls are as small as in a PLINK file already, and compressing them would be slow.
    are_calls = all(column.buffers()[2].size < size for _, column, size in first)
    codec = None if are_calls else pa.Codec("zstd", 1)
    options = pa.ipc.IpcWriteOptions(compression=codec, use_threads=False)
    with (
        atomic(path) as temporary,
        pa.OSFile(str(temporary), "wb") as sink,
        pa.ipc.new_file(sink, _SCHEMA, options=options) as writer,
    ):
        for variants, column, size in chain(first, encoded):
            rows = pa.table([*variants.columns, column], schema=_SCHEMA)
            n_batches = -(-size // _BATCH_DOSAGES)
            writer.write_table(rows, max_chunksize=-(-len(rows) // n_batches))


def _encode(values: CallsOrDosages) -> pa.Array:
    if values.dtype != np.uint8:
        capped = np.fmin(values, np.float32(MISSING))
        calls = capped.astype(np.uint8)
        values = calls if np.array_equal(calls, capped) else values
    packed = np.ascontiguousarray(packed_calls(values) if values.dtype == np.uint8 else values)
    offsets = np.arange(len(packed) + 1) * packed.shape[1] * packed.itemsize
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(packed)]
    return pa.Array.from_buffers(pa.large_binary(), len(packed), buffers)


def _values_of(batch: pa.RecordBatch, n_samples: int) -> CallsOrDosages:
    """Return one batch's calls or dosages, whose rows all have one width."""
    column = batch["dosages"]
    offsets = np.frombuffer(column.buffers()[1], np.int64)[column.offset :][: len(column) + 1]
    packed = np.frombuffer(column.buffers()[2], np.uint8)[offsets[0] : offsets[-1]]
    rows = packed.reshape(len(column), -1)
    if rows.shape[1] < n_samples:
        return unpacked_calls(rows, n_samples)
    return rows if rows.shape[1] == n_samples else rows.view(np.float32)


@dataclass(frozen=True)
class Stretch:
    """The variants of part of a chromosome in genome order, and their dosages."""

    variants: pa.Table
    positions: IntArray
    values: CallsOrDosages

    @cached_property
    def dosages(self) -> FloatArray:
        return as_dosages(self.values)

    def describe(self, row: int) -> dict:
        return {name: column[row].as_py() for name, column in self._columns.items()}

    @cached_property
    def _columns(self) -> dict[str, pa.ChunkedArray]:
        return dict(zip(self.variants.column_names, self.variants.columns, strict=True))

    def row_of(self, variant: str) -> int:
        return self._rows.get(variant, -1)

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.variants["variant"].to_pylist())}


@dataclass(frozen=True)
class GenotypeCopy:
    path: Path
    further: "GenotypeCopy | None" = None  # in which `dosages_at` looks too

    def index(self, samples: list[str]) -> None:
        """Note where each batch lies and which ids repeat, once all pieces are written."""
        batches = []
        hashes: list[IntArray] = [np.empty(0, np.uint64)]
        for file in sorted(path.name for path in self.path.glob("part-*")):
            with self._open(file, _NAMES[:3]) as reader:
                for number in range(reader.num_record_batches):
                    if len(batch := reader.get_batch(number)):
                        positions = batch["position"].to_numpy()
                        place = batch["chromosome"][0].as_py(), positions.min(), positions.max()
                        batches.append((file, number, *place, len(batch)))
                        hashes.append(_hashed(batch["variant"]))
        ordered = np.sort(np.concatenate(hashes))
        repeated = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
        names = ["file", "batch", "chromosome", "start", "end", "n_variants"]
        write_frame(pd.DataFrame(batches, columns=names), self.path / "batches.parquet")
        write_frame(pd.DataFrame({"hash": repeated}), self.path / "repeated_ids.parquet")
        with atomic(self.path / "samples.json") as temporary:
            temporary.write_text(json.dumps(samples), encoding="utf-8")

    @contextmanager
    def _open(self, file: str, names: list[str]) -> Iterator[pa.ipc.RecordBatchFileReader]:
        fields = [_SCHEMA.get_field_index(name) for name in names]
        options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
        with pa.OSFile(str(self.path / file)) as source:
            yield pa.ipc.open_file(source, options=options)

    def _read(self, chosen: BoolArray, names: list[str]) -> Iterator[pa.RecordBatch]:
        """Yield some columns of the chosen rows of `batches`."""
        files, numbers = self._columns["file"][chosen], self._columns["batch"][chosen]
        for file in dict.fromkeys(files):
            with self._open(file, names) as reader:
                yield from map(reader.get_batch, numbers[files == file])

    @cached_property
    def samples(self) -> list[str]:
        """The donors that the columns of dosages belong to."""
        return list(json.loads((self.path / "samples.json").read_text(encoding="utf-8")))

    @cached_property
    def batches(self) -> pd.DataFrame:
        return pd.read_parquet(self.path / "batches.parquet")

    @cached_property
    def _columns(self) -> dict[str, np.ndarray]:
        return {str(name): column.to_numpy() for name, column in self.batches.items()}

    @cached_property
    def _repeated(self) -> IntArray:
        return pd.read_parquet(self.path / "repeated_ids.parquet")["hash"].to_numpy()

    def positions(self, chromosome: str) -> IntArray:
        """Return the sorted positions of a chromosome's variants."""
        batches = self._read(self._columns["chromosome"] == chromosome, ["position"])
        found = [batch["position"].to_numpy() for batch in batches]
        return np.sort(np.concatenate([np.empty(0, np.int64), *found]))

    def read(self, chromosome: str, start: int, end: int) -> Stretch:
        """Return the variants from `start` to `end`, both included."""
        batches = self._columns
        near = (batches["start"] <= end) & (batches["end"] >= start)
        near[near] = batches["chromosome"][near] == chromosome
        described, values = [], []
        for batch in self._read(near, _SCHEMA.names):
            positions = batch["position"].to_numpy()
            inside = (positions >= start) & (positions <= end)
            own, whole = _values_of(batch, len(self.samples)), inside.all()
            described.append(batch.select(_NAMES) if whole else batch.select(_NAMES).filter(inside))
            values.append(own if whole else own[inside])
        variants = pa.Table.from_batches(described, _VARIANTS).combine_chunks()
        keys = [(name, "ascending") for name in ("position", "ref", "alt", "variant")]
        order = pc.sort_indices(variants, sort_keys=keys).to_numpy()
        if len({rows.dtype for rows in values}) > 1:
            values = list(map(as_dosages, values))
        joined = np.concatenate([np.empty((0, len(self.samples)), np.uint8), *values])
        if (np.diff(order.astype(np.int64)) != 1).any():
            variants, joined = variants.take(order), joined[order]
        return Stretch(self._with_unique_ids(variants), variants["position"].to_numpy(), joined)

    def dosages_at(self, sites: pd.DataFrame) -> FloatArray:
        """Return the dosages of some variants, by `chromosome`, `position`, `ref` and `alt`."""
        found = self._by_site(sites)
        return np.array([found[site] for site in sites.itertuples(index=False)])

    def _by_site(self, sites: pd.DataFrame) -> dict[tuple, FloatArray]:
        found = self.further._by_site(sites) if self.further else {}
        batches = self._columns
        for chromosome, own in sites.groupby("chromosome")["position"]:
            wanted = np.sort(own.to_numpy(int))
            near = wanted.searchsorted(batches["start"]) < wanted.searchsorted(
                batches["end"], "right"
            )
            for batch in self._read(near & (batches["chromosome"] == chromosome), _SCHEMA.names):
                rows = np.flatnonzero(np.isin(batch["position"].to_numpy(), wanted))
                keys = zip(*(batch[name].take(rows).to_pylist() for name in sites), strict=True)
                dosages = as_dosages(_values_of(batch, len(self.samples))[rows])
                found |= zip(keys, dosages, strict=True)
        return found

    def _with_unique_ids(self, variants: pa.Table) -> pa.Table:
        if not len(self._repeated) or not len(variants):
            return variants
        frame = variants.to_pandas()
        repeats = np.isin(_hashed(variants["variant"]), self._repeated)
        ids = frame["variant"].copy()
        sites = frame[_NAMES[1]].str.cat(frame[_NAMES[2:]].astype(str), sep="_")
        ids[repeats & (ids != sites)] = ids + "_" + sites
        # Records that agree in id, site and alleles are numbered.
        copy = ids.groupby(ids).cumcount() + 1
        ids[copy > 1] = ids + "_" + copy.astype(str)
        return variants.set_column(0, "variant", pa.array(ids, pa.string()))


def _hashed(ids: pa.Array | pa.ChunkedArray) -> IntArray:
    return pd.util.hash_array(ids.to_numpy(zero_copy_only=False), categorize=False)

"""A scan's copy of the genotypes in its windows, decoded once for all groups and traits."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from varqtl.arrays import FloatArray, IntArray
from varqtl.results.atomic import atomic
from varqtl.results.columns import VARIANT
from varqtl.results.tables import write_frame

SUFFIX = ".arrow"
_NAMES = [column.name for column in VARIANT]
# A variant's dosages are bytes where all are calls, with 3 for missing, and else 32-bit floats.
_SCHEMA = pa.schema([*((c.name, c.type) for c in VARIANT), ("dosages", pa.large_binary())])
_BATCH_DOSAGES = 1 << 19


def write_piece(blocks: Iterable[tuple[pd.DataFrame, FloatArray]], path: Path) -> None:
    """Write blocks of variants, each of one chromosome, with their dosages (variants, samples)."""
    options = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", 1), use_threads=False)
    with (
        atomic(path) as temporary,
        pa.OSFile(str(temporary), "wb") as sink,
        pa.ipc.new_file(sink, _SCHEMA, options=options) as writer,
    ):
        for variants, dosages in blocks:
            columns = [pa.array(variants[c.name], c.type) for c in VARIANT]
            rows = pa.table([*columns, _encode(dosages)], schema=_SCHEMA)
            writer.write_table(rows, max_chunksize=max(1, _BATCH_DOSAGES // dosages.shape[1]))


def _encode(dosages: FloatArray) -> pa.Array:
    values = np.fmin(dosages, np.float32(3))
    calls = values.astype(np.uint8)
    packed = np.ascontiguousarray(calls if np.array_equal(calls, values) else dosages)
    offsets = np.arange(len(packed) + 1) * packed.shape[1] * packed.itemsize
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(packed)]
    return pa.Array.from_buffers(pa.large_binary(), len(packed), buffers)


def _bytes_of(column: pa.Array) -> IntArray:
    """Return one batch's encoded dosages, whose rows all have one width."""
    offsets = np.frombuffer(column.buffers()[1], np.int64)[column.offset :][: len(column) + 1]
    return np.frombuffer(column.buffers()[2], np.uint8)[offsets[0] : offsets[-1]].reshape(
        len(column), -1
    )


@dataclass(frozen=True)
class Stretch:
    """The variants of part of a chromosome in genome order, and their dosages."""

    variants: pa.Table
    positions: IntArray
    dosages: FloatArray

    def describe(self, row: int) -> dict:
        return {name: column[row].as_py() for name, column in self._columns.items()}

    @cached_property
    def _columns(self) -> dict[str, pa.ChunkedArray]:
        return dict(zip(self.variants.column_names, self.variants.columns, strict=True))

    def row_of(self, variant: str) -> int:
        return int(pc.index(self.variants["variant"], variant).as_py())


@dataclass(frozen=True)
class GenotypeCopy:
    path: Path

    def index(self, samples: list[str]) -> None:
        """Note where each batch lies and which ids repeat, once all pieces are written."""
        batches = []
        hashes: list[IntArray] = [np.empty(0, np.uint64)]
        for file, number, batch in self._variant_batches():
            positions = batch["position"].to_numpy()
            chromosome = batch["chromosome"][0].as_py()
            batches.append((file, number, chromosome, positions.min(), positions.max(), len(batch)))
            hashes.append(_hashed(batch["variant"]))
        ordered = np.sort(np.concatenate(hashes))
        repeated = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
        names = ["file", "batch", "chromosome", "start", "end", "n_variants"]
        write_frame(pd.DataFrame(batches, columns=names), self.path / "batches.parquet")
        write_frame(pd.DataFrame({"hash": repeated}), self.path / "repeated_ids.parquet")
        with atomic(self.path / "samples.json") as temporary:
            temporary.write_text(json.dumps(samples), encoding="utf-8")

    def _variant_batches(
        self, files: Iterable[str] | None = None
    ) -> Iterable[tuple[str, int, pa.RecordBatch]]:
        options = pa.ipc.IpcReadOptions(included_fields=[0, 1, 2], use_threads=False)
        for file in sorted(p.name for p in self.path.glob("part-*")) if files is None else files:
            with pa.OSFile(str(self.path / file)) as source:
                reader = pa.ipc.open_file(source, options=options)
                for number in range(reader.num_record_batches):
                    batch = reader.get_batch(number)
                    if len(batch):
                        yield file, number, batch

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
        files = self.batches.loc[self.batches["chromosome"] == chromosome, "file"].unique()
        found = [
            batch["position"].to_numpy()
            for _, _, batch in self._variant_batches(files)
            if batch["chromosome"][0].as_py() == chromosome
        ]
        return np.sort(np.concatenate([np.empty(0, np.int64), *found]))

    def read(self, chromosome: str, start: int, end: int) -> Stretch:
        """Return the variants from `start` to `end`, both included."""
        batches = self._columns
        near = (batches["start"] <= end) & (batches["end"] >= start)
        near[near] = batches["chromosome"][near] == chromosome
        tables = [_SCHEMA.empty_table().select(_NAMES)]
        packed = []
        options = pa.ipc.IpcReadOptions(use_threads=False)
        for file, number in zip(batches["file"][near], batches["batch"][near], strict=True):
            with pa.OSFile(str(self.path / file)) as source:
                batch = pa.ipc.open_file(source, options=options).get_batch(number)
            positions = batch["position"].to_numpy()
            inside = (positions >= start) & (positions <= end)
            tables.append(pa.table(batch.select(_NAMES).filter(inside)))
            packed.append(_bytes_of(batch["dosages"])[inside])
        variants = pa.concat_tables(tables)
        keys = [(name, "ascending") for name in ("position", "ref", "alt", "variant")]
        order = pc.sort_indices(variants, sort_keys=keys).to_numpy()
        variants = self._with_unique_ids(variants.take(order).combine_chunks())
        dosages, start = np.empty((len(order), len(self.samples)), np.float32), 0
        for rows in packed:
            start += len(self._as_floats(rows, dosages[start:]))
        if (np.diff(order.astype(np.int64)) != 1).any():
            dosages = dosages[order]
        return Stretch(variants, variants["position"].to_numpy(), dosages)

    def dosages_at(self, sites: pd.DataFrame) -> FloatArray:
        """Return the dosages of some variants, by `chromosome`, `position`, `ref` and `alt`."""
        found: dict[tuple, FloatArray] = {}
        options = pa.ipc.IpcReadOptions(use_threads=False)
        positions = {
            name: own.to_numpy(int) for name, own in sites.groupby("chromosome")["position"]
        }
        for each in self.batches.itertuples():
            wanted = positions.get(each.chromosome, np.empty(0))
            if ((each.start <= wanted) & (wanted <= each.end)).any():
                with pa.OSFile(str(self.path / each.file)) as source:
                    batch = pa.ipc.open_file(source, options=options).get_batch(each.batch)
                rows = np.flatnonzero(np.isin(batch["position"].to_numpy(), wanted))
                keys = zip(*(batch[name].take(rows).to_pylist() for name in sites), strict=True)
                found |= zip(keys, self._as_floats(_bytes_of(batch["dosages"])[rows]), strict=True)
        return np.array([found[site] for site in sites.itertuples(index=False)])

    def _as_floats(self, packed: IntArray, room: FloatArray | None = None) -> FloatArray:
        shape = len(packed), len(self.samples)
        dosages = np.empty(shape, np.float32) if room is None else room[: len(packed)]
        as_calls = packed.shape == shape
        dosages[:] = packed if as_calls else packed.view(np.float32)
        if as_calls and packed.max(initial=0) == 3:
            dosages[packed == 3] = np.nan
        return dosages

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

"""Summary statistics as a stream of columns, from a text file, a GWAS-VCF or a data frame."""

import io
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from varqtl.arrays import FloatArray, IntArray
from varqtl.errors import InputError
from varqtl.readers.columns import MISSING, as_numbers
from varqtl.readers.files import examples, local_path, open_bytes, open_text, reading
from varqtl.readers.gwas.names import VCF_KEYS
from varqtl.readers.tables import Table, open_table

Batch = dict[str, pa.Array]  # by field

_BLOCK_BYTES, _BLOCK_ROWS = 1 << 22, 100_000
_MISSING = [*MISSING, "#na", "-nan", "inf", "-inf"]
_USUALLY_MISSING = pa.array(["", ".", "NA", "#NA"])
_SPACE, _NEWLINE = b" \n"


@dataclass(frozen=True)
class TextSource:
    table: Table
    # If given, this counts the rows of another width than the header's, which are then no error.
    uneven: Counter[int] | None = None

    @classmethod
    def open(cls, source: str | Path) -> "TextSource":
        path = local_path(source)
        with open_text(path, "a table") as text:
            if not (first := text.readline(100)).startswith("##fileformat=VCF"):
                return cls(open_table(path))
            above = [first]
            for line in takewhile(lambda line: line.startswith("#"), text):
                above.append(line)
        header = above[-1].rstrip().split("\t")
        if "FORMAT" not in header:
            return cls(open_table(path))
        if len(header) != 10:
            raise InputError(
                f"{path}: a GWAS-VCF must hold one study, and this has {len(header) - 9:,} "
                f"({examples(header[9:])}). Choose one with `bcftools view -s NAME`."
            )
        return cls(Table(path, "\t", "".join(above[:-1]), header, len(above)))

    @property
    def header(self) -> list[str]:
        return self.table.header

    def batches(self, columns: Mapping[str, str]) -> Iterator[Batch]:
        """Yield some columns as text, without the headers of files that were joined on."""
        table, skipped = self.table, self.table.lines_above_rows
        used = {field: str(self.header.index(name)) for field, name in columns.items()}
        names = [str(number) for number in range(self._width())]
        texts = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            include_columns=sorted(set(used.values())),
        )
        with reading(table.path, "a table"), io.BufferedReader(open_bytes(table.path)) as stream:
            while block := stream.read(_BLOCK_BYTES) + stream.readline():
                block = _unpadded(block) if table.delimiter == " " else block
                parsing = pyarrow.csv.ParseOptions(
                    delimiter=table.delimiter, invalid_row_handler=partial(self._skip, block)
                )
                options = pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=len(block) + 2,
                    skip_rows=skipped,
                    column_names=names,
                )
                rows = pyarrow.csv.read_csv(pa.py_buffer(block + b"\n"), options, parsing, texts)
                skipped = 0
                batch = {field: rows[column].combine_chunks() for field, column in used.items()}
                yield self._without_headers(batch, columns)

    def _skip(self, block: bytes, row: pyarrow.csv.InvalidRow) -> str:
        if row.text.startswith("#") or not row.text.strip():
            return "skip"
        if self.uneven is None or block.endswith(row.text.encode()):  # The file is cut short.
            return "error"
        self.uneven[row.actual_columns] += 1
        return "skip"

    def _width(self) -> int:
        """Rows may end in empty fields that the header lacks."""
        with open_text(self.table.path, "a table") as text:
            for number, line in enumerate(text):
                if number >= self.table.lines_above_rows and line.strip():
                    fields = line.rstrip("\n").split(self.table.delimiter)
                    spare = fields[len(self.header) :]
                    padded = self.table.delimiter != " " and not any(spare)
                    return len(self.header) + len(spare) * padded
        raise InputError(f"{self.table.path}: has a header but no rows. Download it again.")

    def _without_headers(self, batch: Batch, columns: Mapping[str, str]) -> Batch:
        field = "position" if "position" in columns else "id"
        if not (again := pc.equal(batch[field], columns[field])).true_count:
            return batch
        for field in set(columns) - {"values"}:
            if set(batch[field].filter(again).to_pylist()) != {columns[field]}:
                raise InputError(
                    f"{self.table.path}: it is joined from files whose columns differ. Give those "
                    "files one by one."
                )
        return {field: texts.filter(pc.invert(again)) for field, texts in batch.items()}


@dataclass(frozen=True)
class FrameSource:
    frame: pd.DataFrame

    @property
    def header(self) -> list[str]:
        return [str(name) for name in self.frame.columns]

    def batches(self, columns: Mapping[str, str]) -> Iterator[Batch]:
        for start in range(0, len(self.frame), _BLOCK_ROWS):
            rows = self.frame.iloc[start : start + _BLOCK_ROWS]
            yield {f: _array(rows.iloc[:, self.header.index(name)]) for f, name in columns.items()}


Source = TextSource | FrameSource


def first_texts(source: Source, name: str) -> pa.Array:
    return as_text(next(tolerant(source).batches({"id": name}), {}).get("id", pa.array([])))


def tolerant(source: Source, uneven: Counter[int] | None = None) -> Source:
    """Return the source, set to pass over rows of another width."""
    if isinstance(source, FrameSource):
        return source
    return replace(source, uneven=Counter() if uneven is None else uneven)


def _array(values: pd.Series) -> pa.Array:
    if pd.api.types.is_numeric_dtype(values):
        return pa.array(values, from_pandas=True)
    return pa.array(values.astype(str).mask(values.isna(), "").to_numpy(object), pa.string())


def _unpadded(block: bytes) -> bytes:
    """Leave one space between fields, and none at the ends of a line."""
    codes = np.frombuffer(block, np.uint8)
    if b"\t" in block or b"\r" in block:
        text = block.replace(b"\t", b" ").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        codes = np.frombuffer(text, np.uint8)
    codes = codes[(codes != _SPACE) | (np.append(codes[1:], np.uint8(_NEWLINE)) > _SPACE)]
    return codes[(codes != _SPACE) | (np.insert(codes[:-1], 0, _NEWLINE) != _NEWLINE)].tobytes()


def as_text(values: pa.Array) -> pa.Array:
    return values.cast(pa.string()).fill_null("")


def piece(texts: pa.Array, separator: str, index: int | IntArray) -> pa.Array:
    """Return one part of each text, or an empty text where it has too few."""
    parts = pc.split_pattern(texts, separator)
    offsets = parts.offsets.to_numpy()
    at = offsets[:-1] + index
    return parts.values.take(pa.array(at, mask=at >= offsets[1:])).fill_null("")


def unpack_vcf(batch: Batch) -> tuple[Batch, IntArray]:
    """Give each ALT allele a row and each key a column. Also return the rows' origins."""
    counts = pc.count_substring(batch["alt"], ",").to_numpy() + 1
    rows = np.repeat(np.arange(len(counts)), counts)
    alleles = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    batch = {field: texts.take(rows) for field, texts in batch.items()}
    formats, values = batch.pop("format").dictionary_encode(), batch.pop("values")
    keys = [each.split(":") for each in formats.dictionary.to_pylist()]
    for field, key in VCF_KEYS.items():
        places = np.array([own.index(key) if key in own else 99 for own in keys], int)
        batch[field] = piece(piece(values, ":", places[formats.indices.to_numpy()]), ",", alleles)
    batch["alt"] = batch["effect_allele"] = piece(batch["alt"], ",", alleles)
    return batch, rows


def numbers(
    values: pa.Array, source: str, column: str, rows: IntArray, whole: bool = False
) -> FloatArray:
    """Return the numbers with NaN for missing ones. `rows` names them in an error."""
    try:
        if pa.types.is_string(values.type):
            absent = pc.is_in(values, _USUALLY_MISSING)
            known = pc.if_else(absent, None, values) if absent.true_count else values
            found = known.cast(pa.float64())
        else:
            found = values.cast(pa.float64(), safe=False)
    except pa.ArrowInvalid:
        texts = pd.Series(values.to_pylist(), pd.Index(rows, name="row"), name=column, dtype=object)
        absent = texts.str.strip().str.lower().isin(_MISSING)
        return as_numbers(texts.mask(absent, ""), source, whole=whole)
    array = found.to_numpy(zero_copy_only=False)
    return np.where(np.isinf(array), np.nan, array)


def log_pvalues(values: pa.Array, pvalues: FloatArray) -> FloatArray:
    """Return ln p, from the text where it is too small for a float."""
    with np.errstate(all="ignore"):
        logs = np.log(pvalues)
    if pa.types.is_string(values.type):
        tiny = np.flatnonzero((pvalues >= 0) & (pvalues < 1e-300))
        for row, text in zip(tiny, values.take(tiny).to_pylist(), strict=True):
            digits, _, power = text.lower().replace(",", ".").partition("e")
            if power and float(digits):
                logs[row] = np.log(float(digits)) + int(power) * np.log(10)
    return logs

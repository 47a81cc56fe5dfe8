"""The one reader of delimited tables, as programs write them and as spreadsheets save them.

Tables are UTF-8, plain or gzipped, with tabs, commas, semicolons or spaces. A byte-order mark,
CRLF, blank rows, a title, R's row names and decimal commas are fine. Column names match in any case
and punctuation. Ids are text: `007` and `NA` are names, and only an empty id (or `nan`) is missing.
The header may start with `#`. Each row needs a field for every column, even an empty one. A number
such as `1,248` is refused unless other values show whether the comma marks decimals or thousands,
and so is a column of `1.248` and `674` between semicolons.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from varqtl.errors import InputError
from varqtl.readers.columns import MISSING, with_decimal_points
from varqtl.readers.files import local_path, open_text

_HEAD_LINES = 200
_BATCH_FIELDS = 500_000
_NUMBER = re.compile(r"[+-]?\d*[.,]?\d+([eE][+-]?\d+)?")
_BED_WITH_SPACES = re.compile(r"[\w.]+ +\d+ +\d+ +\S")
_COMMENTS = ("##", "# ", "#!", "track ", "browser ")


@dataclass(frozen=True)
class Table:
    """Where the header and the rows of a file are. All values are read as text."""

    path: Path
    delimiter: str
    preamble: str
    header: list[str]
    lines_above_rows: int

    def without_header(self, names: Sequence[str]) -> "Table":
        """Take the first row as data, under the given column names."""
        return replace(self, header=list(names), lines_above_rows=self.lines_above_rows - 1)

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and the fields of each row that is not blank."""
        width = len(self.header)
        with open_text(self.path, "a table") as text:
            reader = _split(islice(text, self.lines_above_rows, None), self.delimiter, strict=True)
            try:
                for number, row in enumerate(reader, self.lines_above_rows + 1):
                    if not any(map(str.strip, row)):
                        continue
                    if len(row) < width or any(map(str.strip, row[width:])):
                        raise InputError(
                            f"{self.path}: line {number} has {len(row)} fields where {width} are "
                            f"expected (it begins {row[0][:40]!r}). Give each row a field for "
                            "every column of the header, even an empty one, or export the table "
                            "again if it is truncated."
                        )
                    yield number, row[:width]
            except csv.Error as error:
                raise InputError(
                    f"{self.path}: a quotation mark is out of place ({error}). Mend the table, or "
                    "export it again."
                ) from error

    def batches(self) -> Iterator[pd.DataFrame]:
        """Yield the rows a few at a time, indexed by line number."""
        rows = self.rows()
        while True:
            # One flat list, since a list for each row keeps the garbage collector busy.
            lines: list[int] = []
            fields: list[str] = []
            for number, row in islice(rows, max(_BATCH_FIELDS // len(self.header), 1)):
                lines.append(number)
                fields += row
            if not lines:
                return
            values = pc.utf8_trim_whitespace(pa.array(fields, pa.string()))
            grid = values.to_pandas().to_numpy(object).reshape(len(lines), -1)
            yield pd.DataFrame(grid, pd.Index(lines, name="line"), self.header, dtype=object)

    def frame(self) -> pd.DataFrame:
        batches = list(self.batches())
        if not batches:
            raise InputError(f"{self.path}: has a header but no rows. Export the table again.")
        frame = pd.concat(batches)
        # The semicolon is the delimiter of the countries that write decimal commas.
        return with_decimal_points(frame, self.path) if self.delimiter == ";" else frame


def open_table(source: str | Path) -> Table:
    """Find the delimiter and the header, below any title, comments and blank rows."""
    path = local_path(source)
    with open_text(path, "a table") as text:
        head = list(islice(text, _HEAD_LINES))
    lines = {
        number: line
        for number, line in enumerate(head, 1)
        if line.strip(' \t\n,;"') and not line.startswith(_COMMENTS)
    }
    try:
        delimiter, width = _find_delimiter(list(lines.values()))
        rows = {number: _fields(line, delimiter) for number, line in lines.items()}
        rows = _commented_header(head, rows, delimiter) | rows
    except csv.Error:
        width = 0
    found = None
    if width > 1 and "\0" not in "".join(head):
        found = _find_header(rows, width, spaced=delimiter == " ")
    if found is None:
        raise InputError(
            f"{path}: is not a table. Give a text file with a header and two or more columns, "
            "separated by tabs, commas, semicolons or spaces."
        )
    number, header = found
    return Table(path, delimiter, "".join(head[: number - 1]), header, number)


def _split(lines: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    elif strict:  # Spaces after a closing quotation mark are harmless.
        lines = (line.rstrip(" \n") + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _fields(line: str, delimiter: str) -> list[str]:
    return [field.strip() for field in next(_split([line], delimiter))]


def _find_delimiter(lines: list[str]) -> tuple[str, int]:
    """Return the delimiter that splits the most lines alike, and into how many fields."""
    best, most = (" ", 0), 0
    # BED has no header to show that its commas, which list the exons, are within fields.
    for delimiter in "\t " if all(map(_BED_WITH_SPACES.match, lines)) else "\t;, ":
        if not any(delimiter in line for line in lines):
            continue
        widths = Counter(len(_fields(line, delimiter)) for line in reversed(lines))
        width, count = widths.most_common(1)[0]
        if width > 1 and delimiter == "\t":  # Tabs are never part of a value.
            return delimiter, width
        if width > 1 and count > most:
            best, most = (delimiter, width), count
    return best


def _commented_header(
    head: list[str], rows: dict[int, list[str]], delimiter: str
) -> dict[int, list[str]]:
    """Return the last comment above the rows, if it fits them and they have no other header."""
    above = [
        (n, line) for n, line in enumerate(head[: min(rows, default=1) - 1], 1) if line.strip()
    ]
    if not above or not above[-1][1].startswith("# "):
        return {}
    (number, line), (first, *below) = above[-1], rows.values()
    names = _fields("#" + line[1:].lstrip(" "), delimiter)
    return {number: names} if len(names) == len(first) and _is_data(first, below) else {}


def _find_header(
    rows: dict[int, list[str]], width: int, spaced: bool
) -> tuple[int, list[str]] | None:
    full = [row for row in rows.values() if len(row) == width]
    # Spreadsheets pad rows with empty columns.
    used = max((i + 1 for row in full for i, field in enumerate(row) if field), default=0)
    listed = list(rows.values())
    for i, (number, row) in enumerate(rows.items()):
        following = listed[i + 1] if i + 1 < len(listed) else [""]
        below = listed[i + 2 :]
        wide = len(following) == width > 8
        # A title with commas or spaces in it can have as many fields as a header.
        if (spaced or len(row) < width) and _is_header(following, below):
            continue
        # R writes no name above its row names. A lone name differs from a title by what follows.
        if len(row) == width - 1 and all(row) and used == width:
            if len(following) == width and (width > 2 or _is_data(following, below)):
                return number, ["", *row]
        elif len(row) >= used > 1 and not any(row[used:]):
            if sum(map(bool, row[1:used])) >= used / 2:
                return number, row[:used]
        elif len(row) > width and not spaced and (wide or _is_data(following, below)):
            return number, row  # No title: the rows will be reported as short.
    return None


def _is_header(row: list[str], below: list[list[str]]) -> bool:
    """Tell whether a row has distinct names, and no values, above columns of numbers."""
    if len(set(row)) < len(row) or "" in row[1:] or _NUMBER.fullmatch(row[0]):
        return False
    numeric = any(all(map(_NUMBER.fullmatch, column)) for column in _columns(row, below))
    return numeric and not _is_data(row, below)


def _is_data(row: list[str], below: list[list[str]]) -> bool:
    """Tell whether a row holds a number, a missing value, or a value that recurs in its column."""
    if any(_NUMBER.fullmatch(field) or field.lower() in MISSING for field in row[1:] if field):
        return True
    columns = _columns(row, below)
    return any(field and field in column for field, column in zip(row, columns, strict=False))


def _columns(row: list[str], below: list[list[str]]) -> Iterator[tuple[str, ...]]:
    return zip(*(other for other in below[:10] if len(other) == len(row)), strict=True)

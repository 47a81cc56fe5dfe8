"""Numbers as text: telling decimal marks from thousands separators, and refusing a doubt."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from varqtl.arrays import BoolArray, FloatArray
from varqtl.errors import InputError

MISSING = ["", ".", "na", "n/a", "nan", "#n/a", "<na>", "null"]
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$|^[+-]?(?i:inf)$"
_DECIMAL = r"^[+-]?\d+[%s]\d+([eE][+-]?\d+)?$"
_DOUBTFUL = r"^[+-]?[1-9]\d{0,2}([%s]\d{3})+$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}([, \x{a0}\x{202f}']\d{3})+(\.\d+)?$"
_SPACED_COMMA = r"^([+-]?\d{1,3})[ \x{a0}\x{202f}](\d{3},\d+)$"


def parse_numbers(texts: pd.DataFrame, source: object, *, whole: bool = False) -> FloatArray:
    """Read a block of text as numbers, with NaN for missing values.

    `whole` says that only whole numbers are expected, which settles what a comma means.
    """
    numbers, bad = try_numbers(texts.to_numpy(object).ravel(), str(source), whole)
    bad = bad | np.isinf(numbers)
    if bad.any():
        row, column = divmod(int(bad.argmax()), texts.shape[1])
        raise InputError(
            f"{source}: {texts.iat[row, column][:40]!r} ({texts.index.name or 'row'} "
            f"{texts.index[row]}, column {texts.columns[column]!r}) is not a finite number. "
            "Correct that value, or check that it is the right file."
        )
    return numbers.reshape(texts.shape)


def try_numbers(texts: np.ndarray, where: str, whole: bool) -> tuple[FloatArray, BoolArray]:
    """Return the numbers, with NaN for the rest, and which texts are neither number nor missing."""
    array = pa.array(texts, pa.string())
    try:
        return array.cast(pa.float64()).to_numpy(), np.zeros(len(texts), bool)
    except pa.ArrowInvalid:
        array = pc.replace_substring(array, "−", "-")
    array = _with_points(pc.replace_substring_regex(array, _SPACED_COMMA, r"\1\2"))
    # Beside a point, or twice in a number, a comma cannot be decimal.
    if not (whole or _like(array, r"\.\d|,\d{3},").any()):
        _refuse_doubt(array.filter(_like(array, _DECIMAL % ",")), where)
    ungrouped = pc.replace_substring_regex(array, r"[^-\d.]", "")
    array = pc.if_else(_like(array, _THOUSANDS), ungrouped, array)
    valid = _like(array, _NUMBER)
    numbers = pc.if_else(valid, array, "nan").cast(pa.float64())
    return numbers.to_numpy(), ~(valid | _is_missing(array))


def with_decimal_points(frame: pd.DataFrame, source: object) -> pd.DataFrame:
    """Let one column settle the marks of another, where the table is known to have one locale."""
    texts = pa.array(frame.to_numpy().ravel(), pa.string())
    columns = [pa.array(values.unique(), pa.string()) for _, values in frame.items()]
    for name, values in zip(frame.columns, columns, strict=True):
        if _groups_thousands(values, ".") and not _marks_decimals(texts, "."):
            _refuse_doubt(values.filter(_like(values, r"\.\d")), f"{source}, column {name!r}")
    if any(_groups_thousands(values, ",") for values in columns):
        return frame
    grid = _with_points(texts).to_numpy(zero_copy_only=False).reshape(frame.shape)
    return pd.DataFrame(grid, frame.index, frame.columns, dtype=object)


def _with_points(texts: pa.Array) -> pa.Array:
    if not _marks_decimals(texts, ","):
        return texts
    return pc.if_else(_like(texts, _DECIMAL % ","), pc.replace_substring(texts, ",", "."), texts)


def _marks_decimals(texts: pa.Array, mark: str) -> bool:
    """Tell whether some number, such as 0,125 or 1,5, can only be read as a decimal."""
    return bool((_like(texts, _DECIMAL % mark) & ~_like(texts, _DOUBTFUL % mark)).any())


def _groups_thousands(texts: pa.Array, mark: str) -> bool:
    """Tell whether a column is like 674 and 1,248: whole below a thousand, and marked above."""
    marked, small = _like(texts, _DOUBTFUL % mark), _like(texts, r"^[+-]?\d{1,3}$")
    return bool(marked.any() and small.any() and (marked | small | _is_missing(texts)).all())


def _refuse_doubt(doubtful: pa.Array, where: str) -> None:
    if len(doubtful):
        raise InputError(
            f"{where}: the separator in {doubtful[0].as_py()!r} could mark decimals or thousands. "
            "Save the table with tabs or commas, a decimal point and no thousands separator."
        )


def _like(texts: pa.Array, pattern: str) -> BoolArray:
    return np.asarray(pc.match_substring_regex(texts, pattern))


def _is_missing(texts: pa.Array) -> BoolArray:
    return np.asarray(pc.is_in(pc.utf8_lower(texts), pa.array(MISSING)))

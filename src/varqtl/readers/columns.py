"""Finding a column by its name, and reading its values as labels or as numbers.

Text is categorical. So are whole numbers that look like codes: at most 10 values, or 1, 2, 3, … up
to 100, or leading zeros, or a name such as `batch`, `pool_id` or `seq_run`. Other numbers, and
columns such as `age` or `days_since_run`, are numeric.
"""

import difflib
import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.errors import InputError
from varqtl.readers.files import examples

MAX_LEVELS = 5_000
_BATCH_WORDS = {
    "batch", "pool", "chip", "plate", "lane", "run", "site", "center", "centre", "cohort",
    "flowcell", "library", "well", "cluster", "group", "experiment",
}  # fmt: skip
_QUANTITY_WORDS = {
    "age", "count", "counts", "size", "total", "cells", "reads", "genes", "depth", "minutes",
    "hours", "days", "weeks", "months", "years", "distance", "duration",
}  # fmt: skip
_LABEL_WORDS = {"id", "no", "nr", "num", "number", "code", "index", "name", "label", "date"}
_PREPOSITIONS = r" (?:since|per|in|of|to|from|at|on|for|after|before|until|between) "
MISSING = ["", ".", "na", "n/a", "nan", "#n/a", "<na>", "null"]
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$|^[+-]?(?i:inf)$"
_DECIMAL = r"^[+-]?\d+[%s]\d+([eE][+-]?\d+)?$"
_DOUBTFUL = r"^[+-]?[1-9]\d{0,2}([%s]\d{3})+$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}([, \x{a0}\x{202f}']\d{3})+(\.\d+)?$"
_SPACED_COMMA = r"^([+-]?\d{1,3})[ \x{a0}\x{202f}](\d{3},\d+)$"


def plain(name: object) -> str:
    """Reduce a column name to what survives changes of case and punctuation."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


def first_column(columns: Iterable[str], names: Sequence[str]) -> str | None:
    """Return the column that has the earliest of these names, in any case or spelling."""
    spelt = {plain(column): column for column in reversed(list(columns))}
    return next((spelt[plain(name)] for name in names if plain(name) in spelt), None)


def find_column(columns: Iterable[str], name: str, source: str, option: str, hint: str = "") -> str:
    """Return the column that the user means, or raise an error that suggests the nearest."""
    columns = list(columns)
    found = [column for column in columns if column == name]
    found = found or [column for column in columns if plain(column) == plain(name)]
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(
            f"{source}: {option} {name} could mean the columns {examples(found)}. Rename one."
        )
    spelt = {plain(column): column for column in columns}
    nearest = difflib.get_close_matches(plain(name), spelt, n=1)
    advice = f" Did you mean {spelt[nearest[0]]!r}?" if nearest else ""
    listed = f" The columns are {examples(columns, 20)}." if columns else ""
    raise InputError(f"{source}: has no column {name!r} for {option}.{advice}{listed}{hint}")


def total_columns(cells: pd.DataFrame) -> list[str]:
    """Return the columns that are named as each cell's total of molecules is."""
    return [name for name in cells if re.search("total|ncount|umi|tscp", plain(name))]


def count_rows(names: pd.Index) -> bool:
    """Tell whether names are the row numbers that pandas or R writes for want of any."""
    return any(all(name == str(i) for i, name in enumerate(names, first)) for first in (0, 1))


def refuse_repeats(names: Iterable[str], source: object, what: str, remedy: str) -> None:
    index = pd.Index(list(names))
    if not index.is_unique:
        repeated = examples(index[index.duplicated()].unique())
        raise InputError(f"{source}: has duplicate {what}: {repeated}. {remedy}")


def as_labels(
    values: pd.Series | pd.Index, missing: Collection[str] = ("", "nan")
) -> pd.Categorical:
    """Read values as text, with sorted levels that are all in use."""
    codes, texts = _distinct_texts(values)
    levels = pd.Index(sorted({text for text in texts if text.lower() not in missing}), dtype=object)
    recoded = np.append(levels.get_indexer(pd.Index(texts, dtype=object)), -1)
    return pd.Categorical.from_codes(recoded[codes], levels)


def as_ids(values: pd.Series) -> pd.Index:
    """Read values as text, with nulls as empty text."""
    codes, texts = _distinct_texts(values)
    return pd.Index(np.append(texts, "")[codes], dtype=object)


def _distinct_texts(values: pd.Series | pd.Index) -> tuple[IntArray, np.ndarray]:
    """Return a code for each value, -1 if it is null, and the text of each code."""
    codes, uniques = pd.factorize(values)
    texts = [v.strip() if isinstance(v, str) else _label(v) for v in uniques.tolist()]
    return codes, np.array(texts, object)


def _label(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    # A column of whole numbers turns into floats as soon as one is missing.
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value).strip()


def as_numbers(values: pd.Series, source: str, *, whole: bool = False) -> FloatArray:
    """Read a column of any type as numbers, with NaN for missing values."""
    if pd.api.types.is_numeric_dtype(values):
        numbers = values.to_numpy(np.float64, na_value=np.nan)
        if not np.isinf(numbers).any():
            return numbers
    codes, distinct = _distinct_texts(values)
    texts = pd.DataFrame({values.name: np.append(distinct, "")[codes]}, values.index, dtype=object)
    return parse_numbers(texts, source, whole=whole)[:, 0]


def as_predictor(
    values: pd.Series, source: str, categorical: Collection[str], numeric: Collection[str]
) -> pd.Series:
    """Read a confounder or a covariate as a category or as float64."""
    name = str(values.name)
    stated_categorical = plain(name) in map(plain, categorical)
    stated_numeric = plain(name) in map(plain, numeric)
    if stated_categorical and stated_numeric:
        raise InputError(f"{source}: {name!r} is in both --categorical and --numeric. Choose one.")
    if stated_numeric or not (stated_categorical or _looks_categorical(values, source)):
        return pd.Series(as_numbers(values, source), values.index, name=name)
    labels = as_labels(values, MISSING)
    n_levels, n_values = len(labels.categories), int(labels.notna().sum())
    if n_levels > min(MAX_LEVELS, max(n_values // 2, 10)):
        raise InputError(
            f"{source}: {name!r} is read as categorical, and has {n_levels:,} levels among "
            f"{n_values:,} values ({examples(labels.categories)}). The limit is {MAX_LEVELS:,} "
            f"levels, with two values a level on average. Leave it out, or give --numeric {name} "
            "if it is a quantity."
        )
    folded = labels.categories.str.casefold()
    if not stated_categorical and folded.has_duplicates:
        twins = examples(labels.categories[folded.duplicated(keep=False)], 4)
        raise InputError(
            f"{source}: levels of {name!r} differ only in letter case ({twins}). Spell them "
            f"alike, or give --categorical {name} if they are distinct."
        )
    return pd.Series(labels, values.index, name=name)


def check_stated(
    columns: Iterable[str], categorical: Iterable[str], numeric: Iterable[str]
) -> None:
    """Refuse a stated kind that belongs to none of the columns, as it would change nothing."""
    columns = list(dict.fromkeys(columns))
    for option, names in (("--categorical", categorical), ("--numeric", numeric)):
        for name in names:
            find_column(columns, name, "The list of confounders and covariates", option)


def _looks_categorical(values: pd.Series, source: str) -> bool:
    # AnnData saves any text as a category, ages too.
    declared = isinstance(values.dtype, pd.CategoricalDtype)
    if (declared and _telling_word(values) not in _QUANTITY_WORDS) or values.dtype.kind == "b":
        return True
    if pd.api.types.is_numeric_dtype(values):
        return _look_like_codes(np.unique(as_numbers(values, source)), values)
    _, levels = _distinct_texts(values)
    numbers, is_text = try_numbers(levels, f"{source}, column {values.name!r}", False)
    if not is_text.any():
        padded = any(re.fullmatch(r"0\d+", level) for level in levels)
        return padded or _look_like_codes(np.unique(numbers), values)
    if is_text.sum() < np.isfinite(numbers).sum() and not _look_like_codes(
        np.unique(numbers), values
    ):
        raise InputError(
            f"{source}: {values.name!r} holds numbers, but also {examples(levels[is_text])}. "
            f"Write missing values as NA, or give --categorical {values.name}."
        )
    return True


def _look_like_codes(distinct: FloatArray, values: pd.Series) -> bool:
    """Tell numbers that name batches from numbers that measure something."""
    distinct = distinct[~np.isnan(distinct)]
    if len(distinct) == 0 or (distinct != np.round(distinct)).any():
        return False
    if (word := _telling_word(values)) is not None:
        return word in _BATCH_WORDS
    enumerated = distinct[0] in (0, 1) and distinct[-1] - distinct[0] < len(distinct) <= 100
    return bool(enumerated or len(distinct) <= 10) and 2 * len(distinct) <= len(values)


def _telling_word(values: pd.Series) -> str | None:
    """Return what a name is a name of: a group in age_group, and days in days_since_run."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(values.name)).lower())
    if words[1:] and (words[0] in ("n", "num") or words[:2] == ["number", "of"]):
        return "count"
    words = re.split(_PREPOSITIONS, " ".join(words))[0].split()
    nouns = [word.removesuffix("id") for word in words if word[1:] and word not in _LABEL_WORDS]
    return nouns[-1] if nouns and nouns[-1] in _BATCH_WORDS | _QUANTITY_WORDS else None


def describe_predictors(table: pd.DataFrame, role: str) -> list[str]:
    """Say how each confounder or covariate was read, and how to read it the other way."""
    notes, slopes = [], []
    for name, values in table.items():
        if isinstance(values.dtype, pd.CategoricalDtype):
            levels = values.cat.categories
            coded = all(level.isdigit() for level in levels) and len(levels) > 2
            advice = f" (--numeric {name} makes it a slope)" if coded else ""
            size = "1 level" if len(levels) == 1 else f"{len(levels)} levels"
            notes.append(f"{role} {name} is categorical, with {size}{advice}.")
        elif (values.dropna() % 1 == 0).all():
            notes.append(f"{role} {name} is numeric (--categorical {name} makes it a category).")
        else:
            slopes.append(str(name))
    if len(slopes) > 6:
        notes.append(f"The {len(slopes)} {role.lower()}s that hold fractions are numeric.")
    else:
        notes += [f"{role} {name} is numeric." for name in slopes]
    return notes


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

"""`--donor-map`: each donor's genotype sample, from a table or from a column of the cells."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

import pandas as pd

from varqtl.errors import InputError
from varqtl.readers.columns import as_ids, count_rows, find_column, plain
from varqtl.readers.files import examples
from varqtl.readers.numbers import MISSING
from varqtl.readers.tables import open_table

_DONOR_WORDS = ("donor", "individual", "subject", "patient", "participant")
_SAMPLE_WORDS = ("genotype", "vcf", "iid", "sample")


@dataclass(frozen=True)
class DonorMap:
    name: str
    samples: dict[str, str]  # as the user names them; empty for a donor who has none
    notes: list[str]


def names_a_file(source: str | Path | pd.DataFrame, columns: Collection[str]) -> bool:
    if not isinstance(source, str):
        return True
    if plain(source) in map(plain, columns):
        return Path(source).expanduser().is_file() and source not in columns
    return not len(columns) or Path(source).expanduser().is_file() or bool({".", "/"} & {*source})


def map_from_column(columns: pd.DataFrame, name: str, source: str) -> DonorMap:
    """Take the samples from one of the cells' columns, which are indexed by donor."""
    where = f"{source} (in the columns that are constant within donors)"
    hint = " Give a file, or a column that has one value for each donor."
    column = find_column(columns, name, where, "--donor-map", hint)
    samples = dict(zip(columns.index, as_ids(columns[column]), strict=True))
    return DonorMap(f"the column {column!r} of {source}", samples, [])


def read_donor_map(
    source: str | Path | pd.DataFrame, donors: Sequence[str], samples: Collection[str]
) -> DonorMap:
    """Read a table. A donor that it leaves out keeps the sample of their own id."""
    if isinstance(source, pd.DataFrame):
        name, frame = "the donor map", source.rename(columns=str)
        if not isinstance(frame.index, pd.RangeIndex):
            frame = frame.reset_index(allow_duplicates=True)
    else:
        name, table = str(source), open_table(source)
        if set(table.header) & {*donors, *samples}:
            table = table.without_header([f"column {i + 1}" for i in range(len(table.header))])
        frame = table.frame()
    ours, theirs = _two_columns(frame, set(donors), set(samples), name)
    rows = pd.DataFrame({"donor": ours, "sample": theirs}).drop_duplicates()
    # varqtl's own tables put an apostrophe before an id that a spreadsheet would run.
    rows = rows.replace(r"^'(?=[-=+@])", "", regex=True)
    rows = rows[rows["donor"].isin(donors)]
    if len(twice := rows[rows["donor"].duplicated(keep=False)].sort_values("donor")):
        raise InputError(
            f"{name}: gives the donor {twice.iat[0, 0]!r} the samples "
            f"{examples(twice['sample'][:2])}. Give each donor one sample."
        )
    listed = {
        donor: "" if sample.lower() in MISSING and sample not in samples else sample
        for donor, sample in rows.itertuples(index=False)
    }
    unlisted = [donor for donor in donors if donor not in listed]
    notes = []
    # Where most donors are given another's id, as with two numberings, a like id means nothing.
    moved = sum(donor in samples and own not in (donor, "") for donor, own in listed.items())
    if 2 * moved <= len(donors):
        listed |= {donor: donor for donor in unlisted}
        if kept := sum(donor in samples for donor in unlisted):
            notes.append(f"{kept:,} donors that {name} does not list keep the sample of their id.")
    return DonorMap(name, listed, notes)


def _two_columns(
    frame: pd.DataFrame, donors: set[str], samples: set[str], name: str
) -> tuple[pd.Index, pd.Index]:
    """Find the donors and the samples by what the columns hold, then by their names and order."""
    columns = [as_ids(values) for _, values in frame.items()]
    known = [(len(donors & {*ids}), int(ids.isin(samples).sum())) for ids in columns]
    most = max(n for n, _ in known)
    if not most or len(columns) < 2:
        raise InputError(
            f"{name}: names none of the donors, who begin {examples(sorted(donors))}. Its first "
            f"row is {examples(frame.iloc[0] if len(frame) else [])}. Give --donor-map a table "
            "with the columns donor and sample."
        )

    def merit(pair: tuple[int, ...]) -> tuple[int, ...]:
        ours, theirs = pair
        return (
            known[ours][0] > 0,
            known[theirs][1] > 0,
            _rank(frame.columns[ours], _DONOR_WORDS) + _rank(frame.columns[theirs], _SAMPLE_WORDS),
            -sum(not plain(frame.columns[i]) and count_rows(columns[i]) for i in pair),
            known[ours][0] + known[theirs][1],
        )

    ours, theirs = max(permutations(range(len(columns)), 2), key=merit)
    return columns[ours], columns[theirs]


def _rank(column: str, words: Sequence[str]) -> int:
    return max((len(words) - i for i, word in enumerate(words) if word in plain(column)), default=0)

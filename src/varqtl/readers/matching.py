"""Matching across files: donors to samples, by id or by `--donor-map`, and genome builds.

A PLINK sample is its IID, or `FID_IID` where IIDs repeat or do not match. In a donor map, a donor
with an empty sample is left out. One that the table does not list keeps the sample of their own id,
unless the table gives most donors another donor's id, which shows two unrelated numberings.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

import pandas as pd

from varqtl.errors import InputError
from varqtl.readers.columns import MISSING, as_ids, count_rows, find_column, plain
from varqtl.readers.files import examples
from varqtl.readers.genes import GeneLocations
from varqtl.readers.genome import CHROMOSOME_LENGTHS
from varqtl.readers.genotypes import Genotypes
from varqtl.readers.genotypes.blocks import unjoined
from varqtl.readers.phenotypes import Phenotypes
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


def match_donors(
    donors: Sequence[str],
    genotypes: Genotypes,
    *,
    source: str,
    minimum: int,
    donor_map: DonorMap | None = None,
) -> dict[str, str]:
    """Return the sample of each donor that has one."""
    samples = genotypes.samples
    wanted = donor_map.samples if donor_map else {donor: donor for donor in donors}
    matched = _match(wanted, {sample: sample for sample in samples})
    # One rule serves all donors, and PLINK's joined ids only where the plain ones fail.
    for aliases in (genotypes.aliases, unjoined(samples)):
        if len(matched) < minimum and len(other := _match(wanted, aliases)) > len(matched):
            matched = other
            genotypes.notes.append("Donors are matched to samples by way of PLINK's FID_IID.")
    # A factor that has lost its levels would give each donor a neighbour's genotypes.
    codes, numbers = ({str(i + first) for i in range(len(donors))} for first in (0, 1))
    if not donor_map and set(donors) == codes and set(samples) == numbers:
        raise InputError(
            f"{source}: the donors are numbered from 0, and the samples of {genotypes.name} from "
            "1, as when a factor from R has lost its levels. Export the donors as text, or give "
            "each one's sample with --donor-map."
        )
    if len(matched) < minimum:
        unmatched = [name for donor, name in wanted.items() if name and donor not in matched]
        taken = set(matched.values())
        ours, remedy = "Donors", "Give each donor's sample with --donor-map, or make the ids match."
        if donor_map:
            ours, remedy = f"The samples in {donor_map.name}", "Correct the --donor-map."
        if min(len(donors), len(samples)) < minimum and matched:
            remedy = "Give data on more donors."
        raise InputError(
            f"{genotypes.name}: only {len(matched)} of the {len(donors)} donors in {source} have "
            f"genotypes, and a scan needs {minimum}. {ours} begin "
            f"{examples(unmatched or wanted.values())}; the file's samples begin "
            f"{examples([s for s in samples if s not in taken] or samples)}. {remedy}"
        )
    return matched


def _match(wanted: Mapping[str, str], samples: Mapping[str, str]) -> dict[str, str]:
    return {donor: samples[name] for donor, name in wanted.items() if name in samples}


def check_builds(genes: GeneLocations | Phenotypes, genotypes: Genotypes) -> str:
    """Refuse genes and genotypes from different builds, or say what is known of the builds."""
    remedy = "Give gene positions from the build of the genotypes, or lift one of them over."
    if genes.build and genotypes.build and genes.build != genotypes.build:
        raise InputError(
            f"{genes.name}: its header or name says genome build {genes.build}, but "
            f"{genotypes.name} is {genotypes.build}. {remedy}"
        )
    lengths = {**CHROMOSOME_LENGTHS.get(genotypes.build or "", {}), **genotypes.lengths}
    extents = genotypes.numbering.extents(genes.extents)
    extents.pop("MT", None)  # It has versions of its own within one build.
    if chromosome := _overrun(extents, lengths):
        raise InputError(
            f"{genes.name}: has a gene at {chromosome}:{extents[chromosome]:,}, but that "
            f"chromosome ends at {lengths[chromosome]:,} in {genotypes.name}"
            f"{f' ({genotypes.build})' if genotypes.build else ''}, so the genome builds differ. "
            f"{remedy}"
        )
    fitting = [b for b, known in CHROMOSOME_LENGTHS.items() if not _overrun(extents, known)]
    if genotypes.build and (genes.build or fitting == [genotypes.build]):
        return f"Genes and genotypes agree on the genome build, {genotypes.build}."
    silent = [file.name for file in (genes, genotypes) if not file.build]
    return f"The genome build is unchecked: nothing shows it in {' or '.join(silent)}."


def _overrun(extents: Mapping[str, int], lengths: Mapping[str, int]) -> str | None:
    """Return a chromosome that has a gene beyond its end."""
    return next((name for name, end in extents.items() if end > lengths.get(name, end)), None)

"""Gene annotations in GTF, GFF3, BED or a table, reduced to each gene's start of transcription.

In GTF and GFF3, a gene without a line of its own spans its transcripts; if those are over 100 kb
apart it is `ambiguous_in_annotation`.
"""

import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pandas as pd

from varqtl.errors import InputError
from varqtl.readers.columns import MISSING, as_labels, as_numbers, find_column, first_column, plain
from varqtl.readers.files import local_path, open_text
from varqtl.readers.genome import build_of_file, plain_chromosome, rename_chromosomes
from varqtl.readers.tables import open_table

SYMBOL_COLUMNS = [
    "symbol", "gene_symbol", "gene_symbols", "gene_name", "feature_name", "hgnc_symbol",
    "external_gene_name",
]  # fmt: skip
_ID_COLUMNS = [
    "gene_id", "ensembl_gene_id", "gene_stable_id", "ensembl_id", "ensgene", "phenotype_id",
    "feature_id",
]  # fmt: skip
_COLUMNS = {
    "gene_id": [*_ID_COLUMNS, "gene", "id", "name", *SYMBOL_COLUMNS],
    "symbol": [*SYMBOL_COLUMNS, "gene", "name"],
    "chromosome": ["chromosome", "chrom", "chr", "chromosome_name", "seqname", "seqnames",
                   "chromosome/scaffold name"],
    "start": ["start", "gene_start", "start_position", "gene start (bp)", "chrom_start"],
    "end": ["end", "gene_end", "end_position", "gene end (bp)", "chrom_end", "stop"],
    "strand": ["strand"],
}  # fmt: skip
_STRANDS = {"+": "+", "1": "+", "+1": "+", "plus": "+", "forward": "+",
            "-": "-", "-1": "-", "−": "-", "−1": "-", "minus": "-", "reverse": "-"}  # fmt: skip
_FEATURE_LINE = re.compile(r"([^\t]*\t){3}\d+\t\d+\t[^\t]*\t[-+.?]\t[012.]\t")
_GENE_ID = re.compile(r'gene_id[ ="]+([^";]*)')
_TRANSCRIPT_ID = re.compile(r'transcript_id[ ="]+([^";]*)')
_MAX_GAP = 100_000
_ATTRIBUTE = re.compile(r'([\w.-]+)(?:=([^;]*)| +"([^"]*)"| +([^;]*))')


class _Span(NamedTuple):
    gene_id: str | None
    symbol: str | None
    chromosome: str
    start: int
    end: int
    strand: str


@dataclass(frozen=True)
class Annotation:
    """`genes` has gene_id, symbol, chromosome, tss, strand and problem. Ids may repeat."""

    name: str
    build: str | None
    genes: pd.DataFrame
    is_table: bool


def read_annotation(source: str | Path | pd.DataFrame) -> Annotation:
    if isinstance(source, pd.DataFrame):
        name = "the gene table"
        frame = source.rename(columns=str)
        if first_column(frame, _COLUMNS["gene_id"][:7]) is None and frame.index.dtype.kind != "i":
            frame = frame.reset_index(names="gene_id")
        return Annotation(name, None, _from_table(frame, name, bed=False), True)
    path = local_path(source)
    with open_text(path, "a gene annotation") as text:
        head = list(islice(text, 5000))
    if any(_FEATURE_LINE.match(line) for line in head):
        comments = "".join(line for line in head if line.startswith("#"))
        genes = find_tss(_read_features(path), str(path), zero_based=False)
        return Annotation(str(path), build_of_file(path, comments), genes, False)
    table = open_table(path)
    bed = ".bed" in [suffix.lower() for suffix in path.suffixes]
    if len(table.header) >= 4 and table.header[1].isdigit() and table.header[2].isdigit():
        names = ["chromosome", "start", "end", "gene_id", "score", "strand"]
        if len(table.header) == 5 and table.header[4] in ("+", "-"):
            names.remove("score")
        names += [f"column {i + 1}" for i in range(len(names), len(table.header))]
        table, bed = table.without_header(names[: len(table.header)]), True
    bed = bed or "chromstart" in map(plain, table.header) or table.header[0].lower() == "#chr"
    genes = _from_table(table.frame(), str(path), bed=bed)
    return Annotation(str(path), build_of_file(path, table.preamble), genes, True)


def _from_table(frame: pd.DataFrame, name: str, *, bed: bool) -> pd.DataFrame:
    if _has_ids_as_row_names(frame):
        frame = frame.set_axis(["gene_id", *frame.columns[1:]], axis=1)
    found = {role: first_column(frame, names) for role, names in _COLUMNS.items()}
    tss = first_column(frame, ["tss"])
    if tss is not None:
        found["start"] = found["end"] = tss
    if bed and found["gene_id"] is None and frame.shape[1] > 3:
        found["gene_id"] = frame.columns[3]
    hint = " Give GTF, GFF3, BED, or a table with gene_id, chromosome, start, end and strand."
    columns = {
        role: frame[find_column(frame, column or role, name, "--genes", hint)]
        for role, column in found.items()
        if column or role not in ("symbol", "strand")
    }
    return find_tss(pd.DataFrame(columns), name, zero_based=bed and tss is None)


def _has_ids_as_row_names(frame: pd.DataFrame) -> bool:
    if frame.empty or plain(frame.columns[0]) not in ("", "unnamed0"):
        return False
    # Numbers may only count the rows, so even a column of symbols goes before them.
    numbered = frame.iloc[:, 0].astype(str).str.isdigit().all()
    return first_column(frame, _COLUMNS["gene_id"] if numbered else _ID_COLUMNS) is None


def find_tss(
    intervals: pd.DataFrame, source: str, *, zero_based: bool, spans: bool = False
) -> pd.DataFrame:
    """Turn gene_id, chromosome, start, end, and any symbol and strand, into gene locations.

    With `spans`, an interval without a strand counts as a whole: `span` bases on from its `tss`.
    """
    intervals = intervals.reindex(columns=list(_COLUMNS))
    text = {
        role: pd.Series(as_labels(intervals[role], [""]), intervals.index).astype(object)
        for role in ("gene_id", "symbol", "chromosome", "strand")
    }
    start = as_numbers(intervals["start"], source, whole=True) + zero_based
    end = as_numbers(intervals["end"], source, whole=True)
    placed = ~np.isnan(start + end) & as_labels(intervals["chromosome"], MISSING).notna()
    with np.errstate(invalid="ignore"):
        wrong = (start % 1 > 0) | (end % 1 > 0) | (start < 0) | (end >= 2**40)
    # Some BED files give a single base as an empty interval.
    _refuse(intervals, wrong | (start > end + zero_based), source, "start", "end")
    stated = text["strand"].fillna(".").str.lower().str.replace(r"(?<=\d)\.0+$", "", regex=True)
    strand = stated.map(_STRANDS).astype(object)
    unknown = strand.isna() & ~stated.isin(["*", "?", "0", *MISSING])
    _refuse(intervals, unknown.to_numpy(), source, "strand")
    unstranded = placed & (start < end) & strand.isna().to_numpy()
    if unstranded.any() and strand.isna().all() and not spans:
        raise InputError(
            f"{source}: gives no strand, so either end of a gene could be its start of "
            "transcription. Add a strand column (the sixth in BED), or give one-base intervals."
        )
    tss = np.where((strand == "+").to_numpy() | unstranded, np.minimum(start, end), end)
    problem = pd.Series(None, intervals.index, dtype=object)
    problem[unstranded & (not spans)], problem[~placed] = "no_strand", "no_position"
    genes = pd.DataFrame(text).assign(
        chromosome=rename_chromosomes(text["chromosome"], plain_chromosome).where(placed),
        tss=pd.array(np.where(problem.isna(), tss, np.nan), dtype="Int64"),
        strand=strand,
        problem=problem,
    )
    genes = genes[["gene_id", "symbol", "chromosome", "tss", "strand", "problem"]]
    return genes.assign(span=np.where(unstranded, end - start, 0).astype(int)) if spans else genes


def _refuse(intervals: pd.DataFrame, wrong: np.ndarray, source: str, *roles: str) -> None:
    if wrong.any():
        row = intervals.iloc[int(wrong.argmax())]
        values = " and ".join(f"{role} {str(row[role])!r}" for role in roles)
        raise InputError(
            f"{source}: the gene {row['gene_id']} has {values}. Positions must be whole numbers, "
            "with start before end on either strand, and the strand + or -. Correct that row."
        )


def _read_features(path: Path) -> pd.DataFrame:
    """Read the genes of a GTF or GFF3 file. One without a line of its own spans its parts."""
    genes: list[_Span] = []
    spans: dict[tuple[str, str, str, str], _Span] = {}
    listed: set[str | None] = set()
    with open_text(path, "GTF or GFF3") as text:
        for number, line in enumerate(text, 1):
            if line.startswith("##FASTA"):
                break
            if line.startswith(("#", "track ", "browser ")) or line.isspace():
                continue
            fields = line.rstrip("\n").split("\t")
            if len(fields) < 9 or not (fields[3] + fields[4]).isdigit() or _is_cut(line):
                raise InputError(
                    f"{path}: line {number} is not a whole GTF or GFF3 record. The file is "
                    "truncated or corrupt. Download it again."
                )
            # Ensembl's GFF3 gives some genes another type, such as processed_transcript.
            is_gene = fields[2].endswith("gene") or "ID=gene:" in fields[8]
            is_gene = is_gene and "Parent=" not in fields[8]
            if not is_gene and (not (named := _GENE_ID.search(fields[8])) or named[1] in listed):
                continue
            gene, symbol = _gene_names(fields[8], is_gene)
            chromosome, start, end, strand = fields[0], int(fields[3]), int(fields[4]), fields[6]
            if is_gene:
                genes.append(_Span(gene, symbol, chromosome, start, end, strand))
                listed.add(gene)
            elif gene:
                named = _TRANSCRIPT_ID.search(fields[8])
                key = gene, chromosome, strand, named[1] if named else ""
                if known := spans.get(key):
                    start, end = min(start, known.start), max(end, known.end)
                spans[key] = _Span(gene, symbol, chromosome, start, end, strand)
    genes += _loci([span for span in spans.values() if span.gene_id not in listed])
    if not genes:
        raise InputError(f"{path}: has no gene records and no gene_id. Give a gene annotation.")
    return pd.DataFrame(genes, columns=list(_COLUMNS))


def _loci(transcripts: list[_Span]) -> list[_Span]:
    """Join a gene's transcripts, unless they lie so far apart that they are copies of the gene."""
    loci: dict[tuple[str | None, str, str], list[_Span]] = {}
    for span in sorted(transcripts, key=lambda span: span.start):
        own = loci.setdefault((span.gene_id, span.chromosome, span.strand), [span])
        if span.start > own[-1].end + _MAX_GAP:
            own.append(span)
        own[-1] = own[-1]._replace(end=max(own[-1].end, span.end))
    return [locus for own in loci.values() for locus in own]


def _is_cut(line: str) -> bool:
    return not line.endswith("\n") and line.count('"') % 2 == 1


def _gene_names(attributes: str, is_gene: bool) -> tuple[str | None, str | None]:
    values = {key: unquote(a) or b or c for key, a, b, c in _ATTRIBUTE.findall(attributes)}
    gene, symbol = values.get("gene_id"), values.get("gene_name") or values.get("gene")
    if is_gene:
        gene = gene or re.sub(r"^gene[:-]", "", values.get("ID", ""))
        symbol = symbol or values.get("Name")
    return gene, symbol

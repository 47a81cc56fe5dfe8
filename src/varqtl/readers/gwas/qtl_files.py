"""The files in which QTL studies publish the statistics of many genes."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import pandas as pd
import pyarrow.parquet as pq

from varqtl.errors import InputError
from varqtl.readers.files import examples, local_path, open_text, read_bytes, reading
from varqtl.readers.genome import build_of_file
from varqtl.readers.gwas.names import Columns
from varqtl.readers.gwas.sources import Batch, FrameSource, TextSource
from varqtl.readers.tables import Table
from varqtl.stats.traits.kinds import KINDS, MEAN

# These come before the names that a GWAS has for the same field.
_NAMES = {
    "chromosome": "snp_chromosome snp_chr var_chr variant_chr",
    "position": "snp_position snp_pos var_from variant_pos",
    "id": "variant_id var_id snp_id variant",
    "effect_allele": "assessed_allele",
    "beta": "beta slope spearmans_rho",
    "se": "beta_se",
    "p": "nom_pval",
    "n": "nr_samples n_samples",
    "frequency": "a2_freq_onek1k",
    "gene": "gene_id ensembl_gene_id phenotype_id phe_id feature_id molecular_trait_id gene",
    "symbol": "gene_symbol gene_name symbol gene feature_id",
    "group": "group cell_type qtl_group tissue",
    "alias": "cell_id",
    "trait": "trait",
    "round": "round",
    "low": "beta_low",
    "high": "beta_high",
}
_OF_A_GWAS = ("ratio", "lower", "upper", "cases", "controls", "test", "doubtful", "minor_allele")
# QTLtools writes a header only in its chunk 0, so its passes are told by their number of columns.
_FIRST = "phe_id phe_chr phe_from phe_to phe_strd n_var_in_cis dist var_id var_chr var_from var_to"
_QTLTOOLS = {
    14: "nom_pval slope best_hit",
    15: "nom_pval r_squared slope best_hit",
    16: "nom_pval r_squared slope slope_se best_hit",
    19: "dof1 dof2 bml1 bml2 nom_pval slope adj_emp_pval adj_beta_pval",
    20: "dof1 dof2 bml1 bml2 nom_pval r_squared slope adj_emp_pval adj_beta_pval",
    21: "dof1 dof2 bml1 bml2 nom_pval r_squared slope slope_se adj_emp_pval adj_beta_pval",
}
_OF_QTLTOOLS = r"\S+ \S+ \d+ \d+ [+-] "
_UNGROUPED = _OF_QTLTOOLS + r"\d+ (NA|-?\d+) \S+ \S+ (NA|\d+) (NA|\d+) (?!\d \S+ \S+ [01] [01] )"
_BATCH_ROWS = 100_000


class QtlColumns(Columns):
    def __init__(self, header: Sequence[str]) -> None:
        super().__init__(header)
        self |= {field: name for field, own in _NAMES.items() if (name := self._find(own))}
        unused = [*_OF_A_GWAS, *["frequency"] * self.named("frequency", "maf minor_af")]
        unused += ["trait"] * (self._find("neg_log_pvalue") is None)  # Only ours are traits.
        unused += ["alias"] * ("group" not in self)
        for field in unused:
            self.pop(field, None)
        if self.are_correlations and {"effect_allele", "other_allele"} <= set(self):
            self.exchange_alleles()  # OneK1K counts A2.

    @property
    def are_correlations(self) -> bool:
        return self.named("beta", "spearmans_rho")

    def check(self, source: str, header: Sequence[str]) -> None:
        needs = {
            "of genes, such as gene_id": "gene" in self,
            "of variants, such as variant_id": "id" in self
            or {"chromosome", "position"} <= {*self},
            "of effects, such as beta": "beta" in self or {"z", "n"} <= {*self},
            "of errors or p-values, such as se": bool({"se", "p", "log_p", "z"} & {*self}),
        }
        for what in (what for what, met in needs.items() if not met):
            raise InputError(
                f"{source}: has no column {what}; its columns are {examples(header, 20)}. Give a "
                "study's nominal statistics as they were written, or rename the column."
            )


class Source(Protocol):
    @property
    def header(self) -> list[str]: ...
    def batches(self, columns: Mapping[str, str]) -> Iterator[Batch]: ...


@dataclass(frozen=True)
class ParquetSource:
    path: Path

    @property
    def header(self) -> list[str]:
        with reading(self.path, "Parquet"):
            return list(pq.read_schema(self.path).names)

    def batches(self, columns: Mapping[str, str]) -> Iterator[Batch]:
        names = list(dict.fromkeys(columns.values()))
        with (
            reading(self.path, "Parquet"),
            pq.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file,
        ):
            for rows in file.iter_batches(_BATCH_ROWS, columns=names, use_threads=False):
                yield {field: rows[name] for field, name in columns.items()}


@dataclass(frozen=True)
class QtlFile:
    name: str  # for messages
    source: Source
    # What its rows are of, unless its columns say.
    group: str = ""
    trait: str = MEAN.name
    build: str | None = None
    is_selected: bool = False  # its name says that it holds only significant genes

    @property
    def columns(self) -> QtlColumns:
        columns = QtlColumns(header := self.source.header)
        columns.check(self.name, header)
        return columns


def open_frame(frame: pd.DataFrame, name: str) -> QtlFile:
    return QtlFile(name, FrameSource(frame.reset_index() if any(frame.index.names) else frame))


def open_files(paths: Sequence[Path]) -> list[QtlFile]:
    """Open the files of one study. Their names give their groups and traits."""
    names = [_words(path) for path in paths]
    telling = (place for place, own in enumerate(zip(*names, strict=False)) if len({*own}) > 1)
    place = next(telling, 0)
    return [
        QtlFile(
            str(path),
            _source(local_path(path)),
            words[place],
            next((word for word in path.name.split(".") if word in KINDS), MEAN.name),
            build_of_file(path),
            ".cc." in path.name,
        )
        for path, words in zip(paths, names, strict=True)
    ]


def without_chromosome(name: str) -> str:
    marked = r"(?i)(^|[._-])chr(om)?[._]?(\d+|X|Y)(?![a-z0-9])"
    return re.sub(rf"{marked}|\.(\d\d?|X)(?=\.parquet$)", "", name).strip("._-")


def _words(path: Path) -> list[str]:
    return [word for word in without_chromosome(path.name).split(".") if word not in KINDS] or [""]


def _source(path: Path) -> Source:
    if read_bytes(path, 4) == b"PAR1":
        return ParquetSource(path)
    with open_text(path, "a table") as text:
        first = text.readline(2000)
    if not re.match(_OF_QTLTOOLS, first):
        return TextSource.open(path)
    if (width := len(first.split())) not in _QTLTOOLS or not re.match(_UNGROUPED, first):
        raise InputError(
            f"{path}: it is from QTLtools, but not from a plain nominal or permutation pass, and "
            "has no header. Put the header of chunk 0 before it, or give the nominal pass."
        )
    return TextSource(Table(path, " ", "", f"{_FIRST} {_QTLTOOLS[width]}".split(), 0))

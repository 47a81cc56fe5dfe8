"""How an output table is declared, and the columns that several share. Tables are in `steps`."""

from dataclasses import dataclass

import pyarrow as pa

TEXT, FLOAT, INT = pa.string(), pa.float64(), pa.int64()


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType
    meaning: str


@dataclass(frozen=True)
class Table:
    file: str
    row: str
    columns: tuple[Column, ...]

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(column.name, column.type) for column in self.columns])


GROUP = Column("group", TEXT, "The level of `--by`, or `all`.")
GENE = Column("gene_id", TEXT, "The gene, as the input names it.")
SYMBOL = Column("symbol", TEXT, "The gene's symbol, where the counts or the annotation give one.")
TRAIT = Column("trait", TEXT, "`mean`, `variance` or `dispersion`; `phenotype` for a bulk file.")
METHOD = Column("method", TEXT, "How the trait was made: the `--method`, or `bulk`.")
VARIANT = (
    Column("variant", TEXT, "The variant's id. A missing or repeated id gets its site added."),
    Column("chromosome", TEXT, "Without `chr`."),
    Column("position", INT, "1-based."),
    Column("ref", TEXT, "The other allele."),
    Column("alt", TEXT, "The effect allele."),
)
ASSOCIATION = (
    Column("af", FLOAT, "The frequency of ALT among the donors used."),
    Column("ma_samples", INT, "The donors used that carry the minor allele."),
    Column("n", INT, "The donors used."),
    Column(
        "beta",
        FLOAT,
        "The effect per copy of ALT: in ln mean, in variance over the gene's squared average mean, "
        "or in dispersion. It is the plain estimate. Methods other than `weighted` keep their own "
        "units.",
    ),
    Column(
        "se",
        FLOAT,
        "The standard error of `beta`, widened where `beta / se` would claim more than `pvalue`.",
    ),
    Column(
        "beta_low",
        FLOAT,
        "The lower end of a 95% interval, widened by what foreign RNA and leakage could do.",
    ),
    Column("beta_high", FLOAT, "The upper end of that interval."),
    Column("pvalue", FLOAT, "The nominal, two-sided p-value. It stops at 2.2e-308."),
    Column("neg_log_pvalue", FLOAT, "−log10 of the nominal p-value, with no such limit."),
)
GENE_LEVEL = (
    Column("p_perm", FLOAT, "The gene-level p-value, counted from the permutations."),
    Column(
        "p_beta", FLOAT, "The gene-level p-value, from a curve fitted to them. At least `pvalue`."
    ),
)

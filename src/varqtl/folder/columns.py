"""How an output table is declared, and the columns that several share."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

TEXT, FLOAT, INT, BOOL, FLOATS = "string", "float64", "int64", "bool", "floats"


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    meaning: str


@dataclass(frozen=True)
class Shown:
    """How a small table appears in the view of a gene. Columns are named with spaces between."""

    title: str = ""
    columns: str = ""  # by default all
    by: str = ""  # These split its rows into blocks, and head them.
    only: str = ""  # a query for the rows that say more than other tables do
    best: str = "qvalue"  # This ranks its rows, with a minus if the largest is best.
    found: str = ""  # a query for the rows that are findings; by default, `qvalue` passes --fdr
    effect: str = ""  # an estimate and its standard error, to be drawn as a forest plot
    brief: str = ""  # What a weak row keeps where the report has no room. Without any, it goes.
    genes: str = "gene_id"  # A row is in the view of each gene that these name.


@dataclass(frozen=True)
class Table:
    """A `.tsv` is small. A `.parquet` is large, and is written in parts."""

    file: str
    row: str
    columns: tuple[Column, ...]
    when: str = ""  # the option that asks for it, if its step can be without it
    lacking: str = ""  # if only some studies have it, what to tell the others
    shown: Shown = Shown()

    @property
    def name(self) -> str:
        """Its attribute of `Results`."""
        return self.file.partition(".")[0]

    @property
    def twin(self) -> str:
        """The file in its step's directory that holds a small table with exact ids and types."""
        return f"{self.name}.parquet"

    @property
    def title(self) -> str:
        return self.shown.title or self.name.replace("_", " ").capitalize()

    @property
    def gene_columns(self) -> list[str]:
        return [each.name for each in self.columns if each.name in self.shown.genes.split()]

    @property
    def shown_columns(self) -> list[str]:
        """The columns in the view of a gene, beginning with those that head its blocks."""
        usual = [each.name for each in self.columns if each.name not in ("gene_id", "symbol")]
        return list(dict.fromkeys(self.shown.by.split() + (self.shown.columns.split() or usual)))

    @cached_property
    def schema(self) -> "pa.Schema":
        import pyarrow as pa  # Too heavy for --help.

        floats = pa.list_(pa.float64())
        return pa.schema((c.name, floats if c.type == FLOATS else c.type) for c in self.columns)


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
        "or in dispersion. Methods other than `weighted` keep their own units.",
    ),
    Column(
        "se",
        FLOAT,
        "The standard error of `beta`, widened where `beta / se` would claim more than `pvalue`.",
    ),
    Column(
        "beta_low",
        FLOAT,
        "The lower end of a 95% interval, widened to allow for RNA of other cells.",
    ),
    Column("beta_high", FLOAT, "The upper end of that interval."),
    Column("pvalue", FLOAT, "The nominal, two-sided p-value. It stops at 2.2e-308."),
    Column("neg_log_pvalue", FLOAT, "−log10 of the nominal p-value, with no such limit."),
)
GENE_LEVEL = (
    Column("p_perm", FLOAT, "The gene-level p-value, counted from the permutations."),
    Column(
        "p_beta", FLOAT, "The gene-level p-value to use, from a curve fitted to the permutations."
    ),
)

DROPPED_VARIANTS = Table(
    "dropped_variants.parquet",
    "variant in a window that was not tested, and reason",
    (
        Column("group", TEXT, "The group; null if the reason holds for all groups."),
        Column("gene_id", TEXT, "The gene; null if the reason holds for all genes."),
        Column("trait", TEXT, "The trait; null if the reason holds for all traits."),
        *VARIANT,
        Column(
            "reason",
            TEXT,
            "`below_maf`, `one_genotype`, `mostly_missing` (over half), `collinear` (with the "
            "covariates, among the donors used), `failed_filter`, `below_min_r2`, "
            "`spanning_deletion` (ALT is `*`), or why the record could not be read as a variant.",
        ),
    ),
)
KEY = ["group", "gene_id", "trait"]

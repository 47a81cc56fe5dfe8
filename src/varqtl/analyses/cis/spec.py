"""The step `map`."""

from dataclasses import dataclass

from varqtl.analyses.fit.spec import FIT
from varqtl.folder.analysis import Analysis
from varqtl.folder.columns import (
    ASSOCIATION,
    BOOL,
    DROPPED_VARIANTS,
    FLOAT,
    GENE,
    GENE_LEVEL,
    GROUP,
    INT,
    METHOD,
    SYMBOL,
    TEXT,
    TRAIT,
    VARIANT,
    Column,
    Shown,
    Table,
)
from varqtl.options import Names, ScanOptions, fdr_option, switch, traits_of, traits_option, within


@dataclass
class MapOptions(ScanOptions):
    late = ("fdr", "conditional")

    traits: Names = traits_option()
    fdr: float = fdr_option()
    conditional: bool = switch("Also find each hit's independent signals.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.traits = traits_of(self.traits)
        within("fdr", self.fdr, 0, 1)


# Fine-mapping finds it, and `Results.qtls` shows it beside the columns of the scan.
SHARED_WITH_MEAN = Column(
    "pp_shared_with_mean",
    FLOAT,
    "On dispersion hits, the highest probability that one of their credible sets "
    "has the causal variant of one of the mean's; null unless both have a set.",
)
# A variance hit's driver, by whether its lead variant reaches this p for mean and for dispersion.
DRIVER_LEVEL = 0.01
DRIVERS = {(True, True): "both", (True, False): "mean", (False, True): "dispersion"}
# What the follow-up adds to a hit.
ANSWERS = (
    Column(
        "driver",
        TEXT,
        "On variance hits, which other trait the lead variant changes (nominal p ≤ 0.01): "
        "`mean`, `dispersion`, `both` or `unclear`. On dispersion hits, `state` where cell states "
        "explain the hit, and otherwise `dispersion`.",
    ),
    Column("p_mean", FLOAT, "On dispersion hits, the lead variant's nominal p-value for the mean."),
    Column(
        "p_given_state",
        FLOAT,
        "On dispersion hits, the lead variant's nominal p-value once the cell states, and their "
        "products with its dosage, are confounders.",
    ),
    Column(
        "state_follows",
        TEXT,
        "Where `driver` is `state`, the column of the cells that this state follows, if one does.",
    ),
    Column(
        "p_mean_matched",
        FLOAT,
        "On dispersion hits, the lead variant's nominal p-value once the counts are thinned to "
        "one mean for all its genotypes.",
    ),
    Column("mean_variant", TEXT, "On dispersion hits of `--conditional`, the mean's lead variant."),
    Column(
        "p_given_mean_variant",
        FLOAT,
        "The lead variant's nominal p-value with `mean_variant` as a covariate; null if the "
        "two cannot be told apart.",
    ),
)
QTLS = Table(
    "qtls.tsv",
    "group, gene and trait, with the gene's lead variant",
    (
        GROUP,
        GENE,
        SYMBOL,
        TRAIT,
        METHOD,
        Column("status", TEXT, "`tested`, or the reason why not."),
        Column("n_variants", INT, "The variants tested."),
        *VARIANT,
        Column("tss_distance", INT, "Position − TSS, positive downstream on the gene's strand."),
        *ASSOCIATION,
        Column(
            "sd_y", FLOAT, "The trait's standard deviation over donors, in the units of `beta`."
        ),
        Column("n_permutations", INT, "The permutations used; a clearly null gene stops early."),
        *GENE_LEVEL,
        Column(
            "qvalue",
            FLOAT,
            "Storey's q-value of `p_beta`, within the group and trait; with under 200 genes, "
            "Benjamini-Hochberg.",
        ),
        Column(
            "possible_artefact",
            TEXT,
            "Set where the window's strongest effect has |t| ≥ 3.3, but RNA of other cells "
            "could explain half of it or more: `leakage` of another group's QTL, "
            "or else `foreign_rna`. The p-values allow for it already.",
        ),
        *ANSWERS,
    ),
    shown=Shown(
        "Cis QTLs",
        "group status qvalue variant beta beta_low beta_high pvalue driver possible_artefact",
        by="trait",
        brief="group status qvalue",
    ),
)
NOMINAL = Table(
    "nominal.parquet",
    "group, gene, trait and variant",
    (GROUP, GENE, TRAIT, *VARIANT, *ASSOCIATION),
)
SIGNALS = Table(
    "signals.tsv",
    "independent signal of a hit (`--conditional`), tested given the gene's other signals",
    (
        GROUP,
        GENE,
        SYMBOL,
        TRAIT,
        Column("rank", INT, "The order in which the signal was found, from 1."),
        *VARIANT,
        *ASSOCIATION,
        *GENE_LEVEL,
    ),
    when="conditional",
    shown=Shown(
        "Further independent signals",
        "group rank variant beta se pvalue",
        by="trait",
        best="p_beta",
        only="rank > 1",
        found="rank > 1",
    ),
)
DONORS = Table(
    "donors.tsv",
    "donor; it is about individuals, so share it as you would their genotypes",
    (
        Column("donor", TEXT, "The donor, as the cells or the bulk file name them."),
        Column("sample", TEXT, "Their genotype sample; null if they have none."),
        Column("used", BOOL, "Whether any group scanned them."),
        Column("reason", TEXT, "Why none did."),
        Column("left_out_of", TEXT, "For a donor who was used, each group that did not, and why."),
        Column("family", INT, "A number that close relatives share; null for a donor with none."),
        Column(
            "better_match", TEXT, "A sample that fits their cells clearly better than their own."
        ),
        Column("doubt", TEXT, "Whether their cells fit no genotype, or show the other sex."),
    ),
)

MAP = Analysis(
    "map",
    __package__,
    MapOptions,
    "scan",
    (QTLS, NOMINAL, SIGNALS, DROPPED_VARIANTS, DONORS),
    command="map",
    needs=(FIT,),
    edition=3,
    oldest=2,
)

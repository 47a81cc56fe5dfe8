"""The step `map`."""

from varqtl.analyses.cis.methods import methods
from varqtl.analyses.cis.relatives import DONORS
from varqtl.analyses.cis.show import summary
from varqtl.folder.analysis import (
    ASSOCIATION,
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
    Table,
)
from varqtl.options import MapOptions
from varqtl.results.steps.kind import StepKind

KEY = ["group", "gene_id", "trait"]
SHARED_WITH_MEAN = Column(
    "pp_shared_with_mean",
    FLOAT,
    "On dispersion hits of `--finemap`, the highest probability that one of their credible sets "
    "has the causal variant of one of the mean's; null unless both have a set.",
)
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
    SHARED_WITH_MEAN,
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
        Column("n_permutations", INT, "Fewer than asked for where the gene was clearly null."),
        *GENE_LEVEL,
        Column("qvalue", FLOAT, "Benjamini-Hochberg on `p_beta`, within the group and trait."),
        Column(
            "possible_artefact",
            TEXT,
            "Set where the window's strongest plain effect has |t| ≥ 3.3, but RNA of other cells "
            "could explain half of it or more: `leakage` of another group's eQTL into the mean, "
            "or `foreign_rna` otherwise. The p-values allow for it already.",
        ),
        *ANSWERS,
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

_TABLES = (QTLS, NOMINAL, SIGNALS, DROPPED_VARIANTS, DONORS)
_INNER = (
    "plan.json",
    "genes.parquet",
    "group-###.npz",
    "batches.parquet",
    "repeated_ids.parquet",
    "samples.json",
    "relatives.parquet",
)
MAP = StepKind(
    "map",
    MapOptions,
    _TABLES,
    ("scan",),
    summary,
    methods,
    ("fit",),
    links=True,
    edition=3,
    inner=_INNER,
    optional={SIGNALS.file: "conditional"},
)

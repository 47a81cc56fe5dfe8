"""The step `joint`, which `map` and `run` take wherever they scan two groups."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from varqtl.analyses.cis.spec import MAP
from varqtl.folder.analysis import Analysis
from varqtl.folder.columns import (
    FLOAT,
    FLOATS,
    GENE,
    GROUP,
    INT,
    SYMBOL,
    TEXT,
    TRAIT,
    VARIANT,
    Column,
    Shown,
    Table,
)
from varqtl.options import DEFAULT_FDR, Options

if TYPE_CHECKING:
    from varqtl.folder.folder import Folder


@dataclass
class JointOptions(Options):
    late = ("fdr",)

    fdr: float = DEFAULT_FDR


GENE_AND_TRAIT = (GENE, SYMBOL, TRAIT)
SIGNAL = Column(
    "signal", INT, "The signal's number within its gene and trait, the strongest first."
)
_LABELS = (
    "`all` groups that express and tested it, `some`, or `one`, with a probability of 80%; "
    "otherwise `undecided`"
)
_NEEDS = "It needs a scan of at least two groups"
JOINT_GENES = Table(
    "joint_genes.tsv",
    "gene and trait, over all groups (with two groups or more)",
    (
        *GENE_AND_TRAIT,
        Column("n_groups", INT, "The groups that tested it. With none, `qtls.tsv` says why."),
        Column("lfdr", FLOAT, "The probability that it has no QTL, or next to none, in any group."),
        Column("qvalue", FLOAT, "The study-wide q-value, within the trait."),
        Column("signals", INT, "Its signals in `joint.tsv`; 0 unless `qvalue` passes `--fdr`."),
        Column("sharing", TEXT, f"Where the strongest signal acts: in {_LABELS}."),
        Column("n_present", INT, "The groups in which one of its signals is `present`."),
        Column("variant", TEXT, "The lead variant of the strongest signal."),
    ),
    lacking=f"{_NEEDS}. Run `varqtl map` on one.",
    shown=Shown("All groups together", "trait variant qvalue signals sharing n_present n_groups"),
)
JOINT_EFFECTS = Table(
    "joint.tsv",
    "signal and group, for the genes that pass the study-wide false discovery rate",
    (
        *GENE_AND_TRAIT,
        SIGNAL,
        GROUP,
        *VARIANT,
        Column(
            "beta",
            FLOAT,
            "The group's own estimate, given the gene's other signals; null if it did not test "
            "the gene or the variant.",
        ),
        Column("se", FLOAT, "Its standard error, as in `qtls.tsv`."),
        Column(
            "posterior_beta",
            FLOAT,
            "The effect with the other groups' help, less what foreign RNA or leakage could give.",
        ),
        Column(
            "posterior_sd",
            FLOAT,
            "Its posterior standard deviation, which is generous for large effects.",
        ),
        Column("lfsr", FLOAT, "The probability that the effect is absent or has the other sign."),
        Column("qvalue", FLOAT, "From `lfsr`, within the group and trait."),
        Column(
            "effect",
            TEXT,
            "`present` if `qvalue` passes `--fdr`; `absent` if that has a probability of 90%; "
            "otherwise `undecided`.",
        ),
        Column("sharing", TEXT, f"Where the signal acts: in {_LABELS}."),
    ),
    lacking=JOINT_GENES.lacking,
    shown=Shown(
        "Where each signal acts",
        "group effect posterior_beta posterior_sd lfsr beta se",
        by="trait signal variant sharing",
        best="lfsr",
        found="effect == 'present'",
        effect="posterior_beta posterior_sd",
        brief="group effect",
    ),
)

# Fine-mapping writes these two.
_PIP = Column("pip", FLOAT, "The posterior probability that the variant is causal.")
JOINT_SETS = Table(
    "joint_sets.tsv",
    "variant of a joint signal's 95% credible set (`--finemap`), the likeliest first",
    (
        *GENE_AND_TRAIT,
        SIGNAL,
        *VARIANT,
        _PIP,
        Column("set_size", INT, "The variants in the set."),
        Column("purity", FLOAT, "The smallest absolute correlation between two of them."),
        Column("groups", TEXT, "The groups in which the signal is `present`, joined by commas."),
    ),
    lacking=f"{_NEEDS}. Run `varqtl map` on one, with --finemap.",
    shown=Shown(
        "Credible sets of all groups",
        "variant pip",
        by="trait signal set_size",
        best="-pip",
        found="pip >= 0",
    ),
)
JOINT_PIPS = Table(
    "joint_pips.parquet",
    "gene and trait of `joint.tsv`, and variant of its window (`--finemap`)",
    (
        *GENE_AND_TRAIT,
        *VARIANT,
        Column("af", FLOAT, "The frequency of ALT among the genotyped donors."),
        _PIP,
        Column(
            "log_bfs",
            FLOATS,
            "The ln Bayes factor that the variant makes signal 1, signal 2, and so on; −∞ where it "
            "cannot be told from another signal's lead.",
        ),
    ),
    lacking=JOINT_SETS.lacking,
)


def _has_two_groups(folder: "Folder") -> bool:
    groups = (folder.finished(MAP.name) or {}).get("groups", ())
    return sum(group["status"] is None for group in groups) > 1


JOINT = Analysis(
    "joint",
    __package__,
    JointOptions,
    "joint",
    (JOINT_GENES, JOINT_EFFECTS),
    command="map",
    needs=(MAP,),
    follows=MAP,
    applies=_has_two_groups,
)

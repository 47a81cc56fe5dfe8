"""The step `replicate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from varqtl.analyses.cis.spec import MAP
from varqtl.folder.analysis import Analysis
from varqtl.folder.columns import FLOAT, GENE, GROUP, INT, SYMBOL, TEXT, TRAIT, Column, Shown, Table
from varqtl.options import DEFAULT_FDR, REQUIRED, Options, TableSource, option

# A proxy has at least this r² with the lead variant, and a hit replicates at this rate.
PROXY_R2, REPLICATION_FDR = 0.8, 0.05
STATUSES = ("replicated", "opposite", "not_replicated", "not_listed", "not_tested")


@dataclass
class StudyFiles(Options):
    study: Any = option(
        REQUIRED,
        "FILE|DIR",
        "A results folder, or a study's statistics: a file, a folder or a quoted pattern. Repeat "
        "it for several.",
        repeated=True,
    )
    groups: "TableSource | None" = option(
        None, "FILE", "A table that pairs each group with a study_group.", "by name"
    )
    chain: str | Path | None = option(
        None, "FILE", "A liftOver chain from the study's genome build to the scan's."
    )


@dataclass
class ReplicateOptions(Options):
    fdr: float = DEFAULT_FDR  # of the scan's hits
    studies: Any = None  # by name: each one's files and their digest, and what was given with it


_STUDY = Column("study", TEXT, "The study, by the name of its file or folder.")
_STUDY_GROUP = Column("study_group", TEXT, "Its group that was set against ours.")
REPLICATION = Table(
    "replication.tsv",
    "hit, study and group of that study (`varqtl replicate`)",
    (
        GROUP,
        GENE,
        SYMBOL,
        TRAIT,
        Column("variant", TEXT, "The hit's lead variant."),
        Column("beta", FLOAT, "Its effect per copy of ALT, as in `qtls.tsv`."),
        Column("se", FLOAT, "Its standard error, as in `qtls.tsv`."),
        _STUDY,
        _STUDY_GROUP,
        Column("study_beta", FLOAT, "The study's effect for the same allele, in its own units."),
        Column("study_se", FLOAT, "The standard error of `study_beta`."),
        Column("study_pvalue", FLOAT, "The study's nominal, two-sided p-value."),
        Column(
            "study_qvalue", FLOAT, "Benjamini-Hochberg over the hits, within the study and trait."
        ),
        Column(
            "status",
            TEXT,
            f"With `study_qvalue` ≤ {REPLICATION_FDR}, `replicated` or `opposite` by the sign; "
            "otherwise `not_replicated`. A hit that the study lacks is `not_tested`, or "
            "`not_listed` if the file has only significant rows.",
        ),
        Column(
            "reason",
            TEXT,
            "The study lacks the `trait`, `group`, `gene` or `variant`; its `alleles` differ; "
            "its row has `no_value` or is `repeated`; or its file has gone, and was `not_read`.",
        ),
        Column("proxy", TEXT, "The variant that was looked up, if the study lacks the lead."),
        Column("proxy_r2", FLOAT, "Its r² with the lead variant in our donors."),
    ),
    shown=Shown(
        "Replication",
        "trait group study_group status variant beta study_beta study_se study_pvalue reason proxy",
        by="study",
        best="study_pvalue",
        found="status == 'replicated'",
    ),
)
REPLICATION_RATES = Table(
    "replication_rates.tsv",
    "study and trait, over all groups and then for each pair of groups (`varqtl replicate`)",
    (
        _STUDY,
        TRAIT,
        Column("group", TEXT, "Our group; null in the row of all pairs together."),
        _STUDY_GROUP,
        Column("n_hits", INT, "The rows of `replication.tsv`."),
        Column("n_found", INT, "Those that the study has, itself or by proxy."),
        Column("n_replicated", INT, "Those that replicated."),
        Column("same_sign", FLOAT, "The share of those found whose signs agree."),
        Column("same_sign_se", FLOAT, "The standard error of `same_sign`."),
        Column("pi1", FLOAT, "Storey's π₁: the share that the study shows to be true effects."),
        Column("pi1_se", FLOAT, "The standard error of `pi1`."),
        Column("rb", FLOAT, "The correlation of the true effects, free of both studies' noise."),
        Column("rb_se", FLOAT, "The standard error of `rb`."),
    ),
    shown=Shown("Rates of replication"),
)

REPLICATE = Analysis(
    "replicate",
    __package__,
    ReplicateOptions,
    "replicate",
    (REPLICATION, REPLICATION_RATES),
    command="replicate",
    needs=(MAP,),
    follows=MAP,
)

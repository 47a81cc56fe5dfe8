"""The step `coexpression`, which `map` and `run` take with --coexpression or --pairs."""

from dataclasses import dataclass, replace

from varqtl.analyses.cis.spec import MAP
from varqtl.folder.analysis import Analysis
from varqtl.folder.columns import (
    ASSOCIATION,
    FLOAT,
    GENE,
    GROUP,
    INT,
    SYMBOL,
    TEXT,
    VARIANT,
    Column,
    Shown,
    Table,
)
from varqtl.options import DEFAULT_FDR, Options, TableSource, option, switch
from varqtl.stats.traits.kinds import Trait

PAIR = Trait("coexpression", "covariance / both means", of_spread=True, clipped=True, guarded=True)


@dataclass
class CoexpressionOptions(Options):
    coexpression: bool = switch(
        "Also test each hit's lead variant against the gene's covariance with all others."
    )
    # In a record it is only a mark, as the file is among the step's inputs.
    pairs: "TableSource | bool | None" = option(
        None, "FILE", "In place of that, scan both windows of each pair of genes in this table."
    )
    fdr: float = DEFAULT_FDR  # with the scan, it decides the hits

    def __post_init__(self) -> None:
        self.coexpression = self.coexpression or not (self.pairs is None or self.pairs is False)


PARTNER = Column("partner_id", TEXT, "The other gene of the pair.")
_BETA = "The effect per copy of ALT on the two genes' covariance, over both their means."
_EFFECT = tuple(replace(c, meaning=_BETA) if c.name == "beta" else c for c in ASSOCIATION)
_STATUS = Column("status", TEXT, "`tested`, or the reason why not.")
ANSWERS = (
    Column("driver", TEXT, "What explains a hit: `partner_eqtl`, `state`, or else `coexpression`."),
    Column("p_partner_mean", FLOAT, "On hits, the variant's p-value for the partner's mean."),
    Column("p_given_partner_qtl", FLOAT, "On hits, `pvalue` given the partner's own cis leads."),
    Column("p_given_state", FLOAT, "On hits, `pvalue` once the gene is freed of the cell states."),
    Column("state_follows", TEXT, "The column of the cells that such a state follows."),
)
PAIRS = Table(
    "coexpression.tsv",
    "group, gene, variant and partner under the summary's threshold (`--coexpression`), or window "
    "of a listed pair (`--pairs`)",
    (
        GROUP,
        GENE,
        SYMBOL,
        PARTNER,
        Column("partner_symbol", TEXT, "Its symbol."),
        _STATUS,
        *VARIANT,
        *_EFFECT,
        Column("p_window", FLOAT, "With `--pairs`, the p-value of the whole window, as `p_beta`."),
        Column("qvalue", FLOAT, "The rate at which both the gene and this partner of it pass."),
        *ANSWERS,
    ),
    shown=Shown(
        "Co-expression QTLs",
        "symbol partner_symbol gene_id partner_id group variant beta se pvalue qvalue driver",
        genes="gene_id partner_id",
    ),
)
GENES = Table(
    "coexpression_genes.tsv",
    "group, gene and lead variant of `--coexpression`, or group and gene of `--pairs`",
    (
        GROUP,
        GENE,
        SYMBOL,
        Column("lead_of", TEXT, "The traits whose lead the variant is; null with `--pairs`."),
        *VARIANT,
        _STATUS,
        Column("n_partners", INT, "The partners tested."),
        Column("p_best", FLOAT, "Simes' p-value of the partners, which finds a few strong ones."),
        Column("p_summed", FLOAT, "The p-value of all partners together, which finds many weak."),
        Column("pvalue", FLOAT, "Twice the smaller of those two, or `p_best` where it is alone."),
        Column("qvalue", FLOAT, "Benjamini-Hochberg on `pvalue`, within the group."),
        Column("n_hits", INT, "The partners that pass the false discovery rate."),
    ),
    shown=Shown(
        "Co-expression, over all partners", "group variant n_partners n_hits pvalue qvalue"
    ),
)
PAIR_NOMINAL = Table(
    "coexpression_nominal.parquet",
    "group, listed pair and variant of `gene_id`'s window (`--pairs`)",
    (GROUP, GENE, PARTNER, *VARIANT, *_EFFECT),
    when="pairs",
)

COEXPRESSION = Analysis(
    "coexpression",
    __package__,
    CoexpressionOptions,
    "coexpression",
    (PAIRS, GENES, PAIR_NOMINAL),
    command="map",
    asked_by="coexpression",
    needs=(MAP,),
    follows=MAP,
)

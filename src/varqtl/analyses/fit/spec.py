"""The step `fit`."""

from varqtl.folder.analysis import Analysis
from varqtl.folder.columns import FLOAT, GENE, GROUP, INT, TEXT, Column, Table
from varqtl.options import FitOptions

FITS = Table(
    "fits.parquet",
    "group, gene and donor",
    (
        GROUP,
        GENE,
        Column("donor", TEXT, "The donor."),
        Column("condition", TEXT, "Only from `compare`, which fits each condition of a donor."),
        Column("n_cells", INT, "The donor's cells in the group."),
        Column("n_molecules", INT, "Their molecules of the gene."),
        Column("mu", FLOAT, "μ, the mean of the gamma part, per unit of size factor."),
        Column("phi", FLOAT, "φ, the gamma part's variance over μ²."),
        Column("pi", FLOAT, "π, the share of cells with no expression."),
        Column("mean", FLOAT, "The mean of true expression, (1 − π) μ."),
        Column("variance", FLOAT, "The variance of true expression."),
        Column("dispersion", FLOAT, "That variance over the squared mean."),
        Column("mean_se", FLOAT, "The standard error of `mean`."),
        Column("variance_se", FLOAT, "The standard error of `variance`."),
        Column("dispersion_se", FLOAT, "The standard error of `dispersion`."),
        Column("loglik", FLOAT, "The full log likelihood of the donor's cells, with no penalty."),
        Column(
            "status",
            TEXT,
            "`converged`, `boundary` (converged at φ = 0 or π = 0), `all_zero`, `too_few_cells` or "
            "`not_converged`.",
        ),
        Column("gof_pvalue", FLOAT, "Only with `--diagnostics`: the goodness-of-fit test."),
        Column("zero_inflation_pvalue", FLOAT, "Only with `--diagnostics`: the test of π = 0."),
    ),
)
CONFOUNDERS = Table(
    "confounders.parquet",
    "group, gene and term",
    (
        GROUP,
        GENE,
        Column("confounder", TEXT, "The column of the cells."),
        Column("level", TEXT, "The category; null for a numeric confounder."),
        Column("beta", FLOAT, "The effect on ln expression; null if it cannot be told from donor."),
    ),
)


FIT = Analysis("fit", __package__, FitOptions, "store", (FITS, CONFOUNDERS), command="fit")

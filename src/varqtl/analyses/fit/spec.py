"""The step `fit`."""

from collections.abc import Iterator

from varqtl.folder.analysis import FLOAT, GENE, GROUP, INT, TEXT, Column, Table
from varqtl.options import FitOptions
from varqtl.results.steps.kind import Record, StepKind, dropped_donors, notes, tally
from varqtl.wording import counted, joined

_MODELS = {"zinb": "zero-inflated negative binomial", "nb": "negative binomial"}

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
        Column("mean", FLOAT, "The latent mean, (1 − π) μ."),
        Column("variance", FLOAT, "The latent variance."),
        Column("dispersion", FLOAT, "The latent variance over the squared mean."),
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
        Column("zero_inflation_pvalue", FLOAT, "Only with `--diagnostics`: ZINB against NB."),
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


def _summary(step: Record) -> Iterator[str]:
    used = step["used"]
    groups = f", in {counted(len(used['groups']), 'group')} of {step['by']}" if step["by"] else ""
    yield (
        f"Fitted {step['options']['model'].upper()} to {counted(used['genes'], 'gene')} in "
        f"{counted(used['cells'], 'cell')} of {counted(used['donors'], 'donor')}{groups}."
    )
    yield from notes(step)
    for reason, n in step["dropped"]["cells"].items():
        yield f"  Left out {counted(n, 'cell')}, {reason}"
    yield from dropped_donors(step["dropped"]["donors"])
    yield f"  Fits: {tally(step['statuses'])}"


def _methods(step: Record) -> Iterator[str]:
    options, used = step["options"], step["used"]
    groups = f" in each of {counted(len(used['groups']), 'group')} of {step['by']}"
    yield (
        f"UMI counts of {counted(used['genes'], 'gene')} in {counted(used['cells'], 'cell')} from "
        f"{counted(used['donors'], 'donor')} were modelled as Poisson samples of a latent "
        f"expression level (Sarkar et al. 2019, PLoS Genet 15:e1008045). A "
        f"{_MODELS[options['model']]} model was fitted by maximum likelihood to each gene and "
        f"donor{groups if step['by'] else ''}, for donors with at least "
        f"{counted(options['min_cells'], 'cell')}."
    )
    size = options["size_factor"]
    yield f"The size factor was each cell's {'summed counts' if size in (None, 'sum') else size}."
    if step["sizes_are_totals"]:
        yield "Weighted moments left each gene out of its own size factor."
    if "estimated" not in step:  # A record of format 1 may not say which were.
        names = [f"{name}, if it varied within donors," for name in options["confounders"]]
    else:
        some = {
            n: f" (in {counted(k, 'group')})" * (k < len(used["groups"]))
            for n, k in step["estimated"].items()
            if k
        }
        names = [name + where for name, where in some.items()]
        if lost := [name for name in options["confounders"] if name not in some]:
            yield f"No effect of {joined(lost)} was estimated, as it could not be told from donor."
    if names:
        yield f"Effects of {joined(names)} were estimated for each gene, and shared by all donors."


_STORED = ("cells", "cell_columns", "donor_columns", "dropped_cells", "genes", "units")
_INNER = (*(f"{name}.parquet" for name in _STORED), "embedding-###.parquet", "components-###.npz")
FIT = StepKind(
    "fit",
    FitOptions,
    (FITS, CONFOUNDERS),
    ("store",),
    _summary,
    _methods,
    inner=_INNER,
    caches=("traits",),
)

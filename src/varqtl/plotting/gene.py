"""Plots of one gene.

Each takes the `gene` by id or symbol, and sorts donors by the lead variant of the trait `lead` in
`group`. The default is the gene's best result, with a dispersion hit before any other. Any
`variant`, by id or as CHR:POS, can take the lead's place. Without a tested variant, donors are
shown together. In a folder from `compare`, the reference and the level of the best result take the
place of genotypes.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy import special

from varqtl.arrays import FloatArray, IntArray
from varqtl.plotting import style
from varqtl.plotting.gene_view import Classes, DonorValues, GeneView, Pool, view_of
from varqtl.plotting.sources import Source, has_fits, opened
from varqtl.stats.regression.prepared import PreparedTrait
from varqtl.stats.regression.single_variant import filled
from varqtl.stats.traits.kinds import BULK, KINDS, TRAITS
from varqtl.stats.traits.methods import METHODS

_FITTED_UNITS = ("molecules per median cell", "molecules² per median cell", "variance / mean²")
_MAX_BINS = 32
# Below this φ the gamma and beta functions lose their digits, and the curves no longer change.
_SMALLEST_PHI = 1e-6
_SPIKE_BELOW = 1e-4


def by_genotype(
    results: Source,
    gene: str,
    trait: str | None = None,
    group: str | None = None,
    lead: str | None = None,
    ax: Axes | None = None,
    variant: str | None = None,
) -> Axes:
    """Plot the donors' `trait` ± 1 SE by genotype, and each genotype's mean with a 95% interval.

    The values are those that were tested, in the units of β. A scan's are adjusted for covariates.
    """
    results = opened(results)
    view = view_of(results, gene, group, lead, variant)
    traits = list(TRAITS) if has_fits(results) else [BULK.name]
    trait = results.choose("trait", trait or (view.lead.trait if view.lead else traits[-1]), traits)
    ax, donors, classes = style.styled(ax, (4.0, 3.6)), view.donor_values(trait), view.classes
    codes = np.where(np.isfinite(donors.values), classes.codes, -1)
    if (codes < 0).all():
        return style.nothing(ax, trait.capitalize(), "Too few molecules to estimate it.")
    names = view.units["donor"] if view.difference else np.arange(len(codes))
    draw_donors(ax, donors, classes, np.unique(names, return_inverse=True)[1])
    ax.text(0.03, 0.99, _test(view, trait), transform=ax.transAxes, va="top", size=style.SMALL)
    method = METHODS.get(results.scan.plan["method"]) if view.lead else None
    units = (method.units if method else ()) if view.lead or view.difference else _FITTED_UNITS
    unit = units[TRAITS.index(trait)] if units else KINDS[trait].unit
    return style.label(ax, trait.capitalize(), classes.kind, unit)


def draw_donors(ax: Axes, donors: DonorValues, classes: Classes, people: IntArray) -> None:
    """Draw the donors of each class with their average. Those of one of the `people` are joined."""
    codes = np.where(np.isfinite(donors.values), classes.codes, -1)
    members = {
        code: DonorValues(*(each[codes == code] for each in donors))
        for code in np.unique(codes[codes >= 0])
    }
    low, high = _value_range(list(members.values()))
    size = 3.2 if np.sum(codes >= 0) > 40 else 4.5
    x = codes + np.random.default_rng(0).uniform(-0.3, 0.3, len(codes))[people]
    for person in np.flatnonzero(np.bincount(people[codes >= 0]) > 1):
        pair = np.flatnonzero((people == person) & (codes >= 0))
        pair = pair[np.argsort(codes[pair])]
        ax.plot(x[pair], donors.values[pair], color=style.PALE, lw=0.8, zorder=0, gid="donor")
    for code, own in members.items():
        _draw_class(ax, code, x[codes == code], own, classes.colours[code], size, (low, high))
    ticks = [f"{name}\nn = {np.sum(codes == code):,}" for code, name in enumerate(classes.names)]
    ax.set_xticks(range(len(ticks)), ticks)
    ax.set(xlim=(-0.55, len(ticks) - 0.45), ylim=(low, high + 0.1 * (high - low)))


def draw_tested(ax: Axes, tested: PreparedTrait, dosage: FloatArray, row: Any) -> None:
    """Draw any phenotype as it was tested against the variant of a table's `row`."""
    values, roots = tested.as_tested(filled(dosage)), tested.null.whitening.roots
    classes = Classes.of_genotypes(row.ref, row.alt, dosage[tested.used])
    draw_donors(ax, DonorValues(values, 1 / roots, roots**2), classes, np.arange(len(values)))
    ax.text(0.03, 0.99, style.estimate(row), transform=ax.transAxes, va="top", size=style.SMALL)


def _value_range(classes: list[DonorValues]) -> tuple[float, float]:
    """Return limits that hold all donors but the wild ones, who have very few molecules."""
    values, errors, _ = np.concatenate(classes, axis=1)
    # A rare genotype with a large effect lies beyond the quantiles, and must stay in view.
    averages = [np.average(each.values, weights=each.weights) for each in classes]
    landmarks = [*np.quantile(values, [0.05, 0.95]), *averages]
    reach = np.ptp(landmarks) or np.ptp(values) or 1.0
    margin = max(0.1 * reach, np.median(np.nan_to_num(errors)))
    low, high = max(values.min(), min(landmarks) - reach), min(values.max(), max(landmarks) + reach)
    return float(low - margin), float(high + margin)


def _draw_class(
    ax: Axes,
    at: int,
    x: FloatArray,
    donors: DonorValues,
    colour: str,
    size: float,
    limits: tuple[float, float],
) -> None:
    values, errors, weights = donors
    n, shown = len(values), np.clip(values, *limits)
    inside, fade = shown == values, min(1.0, (100 / n) ** 0.5)
    below, above = np.clip([values - errors, values + errors], *limits)
    ax.vlines(x, below, above, color=colour, lw=0.6, alpha=0.3 * fade)
    ax.plot(x[inside], shown[inside], "o", ms=size, mew=0, c=colour, alpha=0.8 * fade, gid="donors")
    for beyond, marker in ((values > shown, "^"), (values < shown, "v")):
        if beyond.any():
            ax.plot(x[beyond], shown[beyond], marker, ms=4, mfc="none", c=colour, clip_on=False)
    shares = weights / weights.sum()
    mean = shares @ values
    if n > 2:
        se = np.sqrt(np.sum((shares * (values - mean)) ** 2) * n / (n - 1))
        reach = special.stdtrit(n - 1, 0.975) * se
        ax.plot([at, at], np.clip([mean - reach, mean + reach], *limits), color=style.INK, lw=1.6)
    ax.plot(at, mean, "_", ms=22, mew=2, color=style.INK, gid="average")


def _test(view: GeneView, trait: str) -> str:
    if view.lead is not None:
        rows = view.statistics(trait)
    elif view.difference is not None:
        rows = view.comparisons
    else:
        return ""
    for row in rows[rows["trait"] == trait].dropna(subset="pvalue").itertuples():
        return style.estimate(row)
    return "not tested"


def latent_distributions(
    results: Source,
    gene: str,
    group: str | None = None,
    lead: str | None = None,
    ax: Axes | None = None,
    variant: str | None = None,
) -> Axes:
    """Plot the distribution of true expression that the model fits to each genotype's cells.

    The cells of a genotype are fitted together, so differences between its donors add to the
    spread. The share π of cells with no expression is given in the legend.
    """
    pools = [p for p in view_of(opened(results), gene, group, lead, variant).pools if p.mu > 0]
    ax, title = style.styled(ax), "Fitted latent expression"
    if not pools:
        return style.nothing(ax, title, "No molecule was seen.")
    shapes = [1 / max(pool.phi, _SMALLEST_PHI) for pool in pools]
    ends = [p.mu / k * special.gammaincinv(k, 0.98) for p, k in zip(pools, shapes, strict=True)]
    edges = np.linspace(0, max(*ends, *(1.5 * pool.mu for pool in pools)), 301)
    # Averages over bins stay finite where the density has a pole or is a spike.
    densities = [
        (1 - pool.pi) * np.diff(special.gammainc(shape, edges * shape / pool.mu)) / edges[1]
        for pool, shape in zip(pools, shapes, strict=True)
    ]
    height = max(np.sort(densities)[:, -6].max(), 1 / edges[-1])
    x, lines = (edges[1:] + edges[:-1]) / 2, []
    for pool, density in zip(pools, densities, strict=True):
        if pool.phi < _SPIKE_BELOW:  # It stops short of the legend.
            density = np.minimum(density, height)
        ax.fill_between(x, density, color=pool.colour, alpha=0.07, lw=0)
        lines += ax.plot(x, density, color=pool.colour, lw=1.8)
    ax.set(xlim=(0, edges[-1]), ylim=(0, 1.4 * height))
    style.legend(ax, lines, [_moments(pool) for pool in pools], fontsize=style.SMALL - 0.5)
    return style.label(ax, title, "Expected molecules in a cell of median depth", "Density")


def _moments(pool: Pool) -> str:
    mean, dispersion = (1 - pool.pi) * pool.mu, (pool.phi + pool.pi) / (1 - pool.pi)
    silent = f", {pool.pi:.0%} at 0" if pool.pi >= 0.01 else ""
    return f"{pool.name}: mean {float(f'{mean:.2g}'):g}, dispersion {dispersion:.2f}{silent}"


def observed_counts(
    results: Source,
    gene: str,
    group: str | None = None,
    lead: str | None = None,
    ax: Axes | None = None,
    variant: str | None = None,
) -> Axes:
    """Plot the counts of each genotype's cells (dots), and what its latent fit predicts (lines)."""
    pools = view_of(opened(results), gene, group, lead, variant).pools
    ax, title = style.styled(ax), "Observed counts"
    if not any(pool.counts.any() for pool in pools):
        return style.nothing(ax, title, "No molecule was seen.")
    top = max(3, *(int(np.quantile(pool.counts, 0.985)) for pool in pools))
    width = top // _MAX_BINS + 1
    starts = np.arange(0, top + 1, width)
    x = starts + (width - 1) / 2
    for pool in pools:
        seen = np.bincount(np.minimum(pool.counts // width, len(x)), minlength=len(x))[: len(x)]
        expected = np.diff(_count_cdf(pool, starts + width - 1), prepend=0)
        ax.plot(x, expected, color=pool.colour, lw=1.3, gid="fitted")
        shares = seen / len(pool.counts)
        ax.plot(x, shares, "o", ms=5, mec="white", mew=0.5, color=pool.colour, gid="observed")
    keys = [Line2D([], [], marker="o", ms=4, ls="", color=pool.colour) for pool in pools]
    names = [f"{pool.name}: {len(pool.counts):,} cells" for pool in pools]
    keys.append(Line2D([], [], color=style.GREY, lw=1.3))
    style.legend(ax, keys, [*names, "fit, with sampling noise"], fontsize=style.SMALL - 0.5)
    ax.set_ylim(0, 1.2 * ax.get_ylim()[1])
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    binned = f" (bins of {width:,})" if width > 1 else ""
    return style.label(ax, title, f"Molecules counted in a cell{binned}", "Share of cells")


def _count_cdf(pool: Pool, counts: IntArray) -> FloatArray:
    """Return the fitted share of cells with at most these counts, over the cells' depths."""
    phi = max(pool.phi, _SMALLEST_PHI)
    means = pool.mu * np.quantile(pool.sizes, (np.arange(100) + 0.5) / 100)[:, None]
    cdf = special.betainc(1 / phi, counts + 1, 1 / (1 + means * phi))
    return pool.pi + (1 - pool.pi) * cdf.mean(axis=0)

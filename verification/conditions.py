"""`compare` is calibrated from few donors to many, and finds the differences that are planted."""

import itertools
import tempfile
from functools import partial

import anndata
import numpy as np
import pandas as pd
import scipy.sparse

import varqtl
from varqtl.seeds import generator
from varqtl.simulation.expression import draw_counts, sparse_column
from verification.findings import Finding, share

TRAITS = ["mean", "variance", "dispersion"]
# The kinds of gene, by their fold in mean and in dispersion in the second condition.
FOLDS = {"same": (1, 1), "third": (1 / 3, 1), "higher": (1.5, 1), "noisier": (1, 2)}
# Each column of the table: the depth of the second condition, the kind of gene, and the trait.
NULLS = {
    **{f"no difference: {trait}": (1, "same", trait) for trait in TRAITS},
    "mean ÷ 3: dispersion": (1, "third", "dispersion"),
    "depth ÷ 2: dispersion": (0.5, "same", "dispersion"),
    "depth ÷ 2: mean": (0.5, "same", "mean"),
}
PLANTED = {
    "found: mean × 1.5": (1, "higher", "mean"),
    "found: dispersion × 2": (1, "noisier", "dispersion"),
}


def units_of(design, donors):
    """Return each unit's donor and condition. In a mixed design half of the donors have both."""
    paired = {"paired": donors, "unpaired": 0, "mixed": donors // 2}[design]
    both = [(donor, condition) for donor in range(paired) for condition in (0, 1)]
    return np.array(both + [(donor, donor % 2) for donor in range(paired, donors)]).T


def simulated(
    design,
    donors,
    kinds,
    rng,
    depth=1.0,
    cells=(30, 150),
    molecules=(0.2, 10),
    folds=FOLDS,
    effects=lambda: 1,
):
    """Return cells with one gene for each of `kinds`. Genes differ in depth, tails and spread.

    `effects` draws further factors for the units, of a mean or of a dispersion.
    """

    def draw(bounds, size=None):
        return np.exp(rng.uniform(*np.log(bounds), size))

    donor, treated = units_of(design, donors)
    unit = np.repeat(np.arange(len(donor)), draw(cells, len(donor)).astype(int))
    sizes = rng.lognormal(0, 0.4, len(unit)) * depth ** treated[unit]
    columns = []
    for kind in kinds:
        mean, dispersion = (
            draw(bounds)
            * fold**treated
            * rng.lognormal(0, draw((0.08, 0.4)), donors)[donor]
            * rng.lognormal(0, draw((0.03, 0.2)), len(donor))
            * effects()
            for bounds, fold in zip((molecules, (0.2, 1.5)), folds[kind], strict=True)
        )
        family = rng.choice(["gamma", "point-gamma", "lognormal"])
        columns.append(sparse_column(draw_counts(sizes, unit, mean, dispersion, family, rng)))
    return _cells(scipy.sparse.hstack(columns), donor[unit], treated[unit], 5000 * sizes, kinds)


def thinned(real, design, donors, kinds, rng, depth=1.0):
    """Deal real cells into units, and thin the second condition: whole cells, then some genes."""
    donor, treated = units_of(design, donors)
    real = real[rng.permutation(real.n_obs)[: 100 * len(donor)]]
    unit = np.arange(real.n_obs) % len(donor)
    counts = real.X.tocoo(copy=True)
    counts.data = rng.binomial(counts.data, depth ** treated[unit][counts.row])
    sizes = np.ravel(counts.sum(axis=1))
    counts = counts.tocsr()[:, rng.choice(real.n_vars, len(kinds), replace=False)].tocoo()
    folds = np.array([FOLDS[kind][0] for kind in kinds])
    counts.data = rng.binomial(counts.data, folds[counts.col] ** treated[unit][counts.row])
    return _cells(counts, donor[unit], treated[unit], sizes, kinds)


def _cells(counts, donors, treated, sizes, kinds):
    obs = {"donor": donors.astype(str), "condition": np.where(treated, "b", "a"), "total": sizes}
    return anndata.AnnData(
        scipy.sparse.csc_array(counts),
        obs=pd.DataFrame(obs, index=np.arange(len(sizes)).astype(str)),
        var=pd.DataFrame(index=[f"{kind}_{number}" for number, kind in enumerate(kinds)]),
    )


def compared(cells, **options):
    """Return the tests, with each gene's `kind`."""
    defaults = {"size_factor": "total", "model": "nb", "reference": "a", "threads": 1}
    defaults["no_report"] = True
    with tempfile.TemporaryDirectory() as out:
        tests = varqtl.compare(
            cells, donor="donor", condition="condition", out=out, **defaults | options
        ).comparison
    return tests.assign(kind=tests["gene_id"].str.partition("_")[0])


def _pvalues(make, columns, needed, rng, settings):
    """Return each column's p-values, from as many studies as it takes.

    Real genes move together, so that the rate in one study strays from the average. Many small
    studies therefore make a rate.
    """
    found = {name: [] for name in columns}
    for depth in (1, 0.5):
        own = {name: key[1:] for name, key in columns.items() if key[0] == depth}
        while short := sorted({own[name][0] for name in own if len(found[name]) < needed}):
            kinds = short * (30 if settings.tiny else 400 // len(short))
            tests = compared(make(kinds, rng, depth), threads=settings.threads).dropna(
                subset="pvalue"
            )
            for name, (kind, trait) in own.items():
                found[name] += list(tests["pvalue"][(tests.kind == kind) & (tests.trait == trait)])
    return found


def check(settings):
    sources = {"simulated": simulated}
    if settings.data.is_dir():
        real = anndata.read_h5ad(settings.data / "kang2018" / "ctrl_8donors.h5ad")
        sources["Kang, thinned"] = partial(thinned, real)
    studies = [*itertools.product(["paired", "unpaired"], [4, 8, 40]), ("paired", 3), ("mixed", 8)]
    rows, holds = [], True
    for source, (design, donors) in itertools.product(sources, settings.grid(*studies)):
        make = partial(sources[source], design, donors)
        rng = generator(0, source, design, donors)
        row = {"cells": source, "design": design, "donors": donors}
        for name, pvalues in _pvalues(make, NULLS, settings.tests, rng, settings).items():
            # Chance alone puts some of many rates over the limit. Four times the tests decide.
            again = share(pvalues) > 0.07 and not settings.tiny
            if again:
                pvalues = _pvalues(make, {name: NULLS[name]}, 4 * settings.tests, rng, settings)[
                    name
                ]
            row[name] = f"{100 * share(pvalues):.1f}" + " *" * again
            holds &= share(pvalues) <= 0.07
        row |= dict.fromkeys(PLANTED, "")
        if source == "simulated":
            found = _pvalues(make, PLANTED, settings.tests // 3, rng, settings)
            row |= {name: f"{100 * share(pvalues):.0f}" for name, pvalues in found.items()}
            holds &= all(share(pvalues) >= 0.1 for pvalues in found.values())
        rows.append(row)
    return Finding(rows, holds)

"""Learn how closely a study's eQTLs keep to the TSS, for each gene from distant genes alone."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from varqtl.arrays import BoolArray, FloatArray
from varqtl.folder.atomic import Parts, read_array, write_array
from varqtl.folder.steps import Workspace
from varqtl.scan.adjustments import folds_of
from varqtl.scan.opened import PRIORS, Scan
from varqtl.scan.walk import MainTraits, walk
from varqtl.stats.distance_prior import DistancePrior
from varqtl.stats.permutation.evidence import FLAT_SHARE, SIGNAL_SHARE
from varqtl.stats.regression.prepared import PreparedTrait
from varqtl.stats.regression.variants import Panel
from varqtl.stats.traits.kinds import BULK, KINDS

_FEWEST_GENES, _ENOUGH_GENES = 200, 600
_DECAYS = np.linspace(0, 2, 9)
_ANYWHERE = np.linspace(0, 0.6, 7)
# (anywhere, 1, decays), with its peak at the fixed prior.
_LOG_PRIOR = -2 * (_DECAYS - 1) ** 2 - _ANYWHERE[:, None, None]
_SHARES = np.geomspace(0.02, 0.8, 9)[:, None, None, None]  # of genes that have an eQTL


def learn_priors(scan: Scan, trait: str, work: Workspace) -> dict[str, float] | None:
    """Save each fold's prior, from some genes of the largest group. Return their average."""
    n_genes = sum(map(len, scan.parts))
    sizes = {each.name: len(each.units) for each in scan.groups if each.status is None}
    if n_genes < _FEWEST_GENES or KINDS[trait].of_spread or not sizes:
        return None
    if trait != BULK.name:
        cells = scan.store.units["n_cells"].to_numpy()
        sizes = {name: cells[scan.group(name).units].sum() for name in sizes}
    parts, evenly = work.scratch("distances"), n_genes / min(n_genes, _ENOUGH_GENES)
    chosen = np.arange(0, len(scan.parts), evenly).astype(int).tolist()
    work.executor.complete(
        partial(_write_evidence, scan, trait, max(sizes, key=sizes.__getitem__), parts),
        chosen,
        partial(parts.part, suffix=".npy"),
        "Learning where eQTLs lie",
    )
    log_bfs = np.vstack([read_array(parts.part(part, ".npy")) for part in chosen])
    folds, near = folds_of(scan.genes, scan.plan["window"])
    places = pd.Index(scan.genes["gene_id"][folds.index])
    genes = [gene.gene_id for part in chosen for gene in scan.parts[part]]
    priors = fitted_priors(log_bfs, ~near[:, places.get_indexer(genes)])
    write_array(priors, scan.path / PRIORS)
    return DistancePrior(*priors.mean(axis=0).round(1).tolist())._asdict()


def _write_evidence(scan: Scan, trait: str, group: str, parts: Parts, part: int) -> None:
    traits = MainTraits(scan, (trait,))
    rows = [
        log_bayes_factors(null, window)
        for some in walk(scan, traits, scan.parts[part], [group])
        for null, window in zip(traits.prepare(some, {"trait": trait}), some.windows, strict=True)
    ]
    write_array(np.array(rows), parts.part(part, ".npy"))


def log_bayes_factors(trait: PreparedTrait | str, window: Panel) -> FloatArray:
    """Return a gene's evidence under each decay, from plain correlations with its score's terms."""
    if isinstance(trait, str) or window.distances is None or not len(window.rows):
        return np.zeros(len(_DECAYS))
    terms, dosages = np.zeros(len(trait.used), np.float32), window.dosages
    terms[trait.used] = trait.null.whitening.transposed(trait.null.residuals)
    squares = np.vecdot(dosages, dosages) - dosages.sum(axis=1) ** 2 / len(terms)
    r2 = (dosages @ (terms / np.linalg.norm(terms))) ** 2 / np.maximum(squares, 1e-3)
    logs = -SIGNAL_SHARE * trait.null.dof / 2 * np.log1p(-np.minimum(r2, 0.999, dtype=float))
    factors = np.exp(logs - logs.max())[window.patterns]
    nearness = np.array([DistancePrior(decay).nearness(window.distances) for decay in _DECAYS])
    means = (1 - FLAT_SHARE) * nearness @ factors / nearness.sum(axis=1)
    return np.log((means + FLAT_SHARE * factors.mean()) * (1 - SIGNAL_SHARE) ** 0.5) + logs.max()


def fitted_priors(log_bfs: FloatArray, distant: BoolArray) -> FloatArray:
    """Return each fold's `DistancePrior`, given evidence (genes, decays) and its distant genes.

    A steep decay alone would starve the window's edge, even where many eQTLs lie there. So the
    likeliest share is taken to lie anywhere, and the decay is its posterior mean given that.
    """
    tops, shares = log_bfs.max(axis=1, keepdims=True), _ANYWHERE[:, None, None]
    factors = np.exp(log_bfs - tops)
    even = factors[:, :1]  # A decay of 0 weighs all variants alike.
    mixed = np.log((1 - shares) * factors + shares * even) + tops
    likelihoods = np.logaddexp(np.log1p(-_SHARES), np.log(_SHARES) + mixed)
    logs = special.logsumexp(distant @ likelihoods, axis=0) + _LOG_PRIOR
    likeliest = special.logsumexp(logs, axis=2).argmax(axis=0)
    decays = special.softmax(logs[likeliest, np.arange(len(distant))], axis=1) @ _DECAYS
    return np.column_stack([decays, _ANYWHERE[likeliest]]).round(1)

"""Joint credible sets hold the causal variant, and are smaller than the best single type's."""

import numpy as np

from varqtl.analyses.joint.stats.sets import joint_sets
from varqtl.analyses.joint.stats.signals import find_signals, log_priors
from varqtl.stats.colocalisation import approximate_log_bfs, probabilities
from varqtl.stats.susie import SingleEffects, credible_sets
from verification.cell_types import MEDIAN_EFFECT, SCATTERED, Design, cohort_of
from verification.donor_values import analyse, windows
from verification.findings import Finding

DESIGNS = {
    "mostly shared or by lineage": Design(),
    "a third scattered": SCATTERED,
    "two variants in half": Design(two_variants=0.5),
}


def _best_type_size(window):
    """Return the size of the set of the type with the most evidence, under the same prior."""
    priors = log_priors(window.distances, np.ones(len(window.distances), bool))
    logs = approximate_log_bfs(window.scores.beta, window.scores.se, 1.5 * MEDIAN_EFFECT)
    logs = np.nan_to_num(logs)  # A variant may have one genotype in a type.
    best = logs[np.logaddexp.reduce(logs + priors, axis=1).argmax()]
    fit = SingleEffects(probabilities(best + priors)[None], best[None], True)
    units = window.centred / np.sqrt(window.squares)[:, None]
    sets = credible_sets(fit, units, np.arange(len(units)))
    return len(sets[0].members) if sets else np.nan


def check(settings):
    if not (settings.data / "geuvadis_chr22").is_dir():
        return None
    rows, verdicts = [], []
    for name, design in settings.grid(*DESIGNS.items()):
        cohort = cohort_of(design, settings)
        every = list(windows(cohort))
        prior, _, effects = analyse(cohort, [find_signals(window) for window in every])
        covered, sizes, alone = [], [], []
        for index, leads in effects.groupby("gene_id")["row"].unique().items():
            gene, window = cohort.genes[index], every[index]
            sets = joint_sets(window, list(leads - gene.window.start), prior)[1]
            covered += [
                np.isin(each.members + gene.window.start, gene.causal).any() for each in sets
            ]
            alone.append(own := _best_type_size(window))
            if len(sets) == len(leads) == 1 and np.isfinite(own):
                sizes.append((len(sets[0].members), own))
        together, apart = np.mean(sizes or [(np.nan, np.nan)], axis=0)
        verdicts += [np.mean(covered) >= 0.9, together < apart]
        rows.append(
            {"cohort": name, "joint sets": len(covered), "best type's": np.isfinite(alone).sum()}
            | {"hold a causal variant": f"{np.mean(covered):.1%}"}
            | {"mean size, joint": f"{together:.1f}", "best type": f"{apart:.1f}"}
        )
    return Finding(rows, all(verdicts))

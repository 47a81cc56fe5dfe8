"""Credible sets from all groups at once."""

import numpy as np

from varqtl.analyses.joint.stats.posterior import variant_log_bfs
from varqtl.analyses.joint.stats.prior import Prior
from varqtl.analyses.joint.stats.signals import Window, isolate
from varqtl.stats.colocalisation import probabilities
from varqtl.stats.susie import CredibleSet, SingleEffects, credible_sets


def joint_sets(
    window: Window, leads: list[int], prior: Prior
) -> tuple[SingleEffects, list[CredibleSet]]:
    """Weigh the window for each of a gene's signals, given the others' `leads`.

    A variant that a signal cannot have has a ln BF of −∞. A set that is not pure is left out.
    """
    log_bfs, chances = np.full((2, len(leads), len(window.distances)), -np.inf)
    for index, lead in enumerate(leads):
        signal = isolate(window, [other for other in leads if other != lead], whole=True)
        assert signal is not None, "its lead has been tested"
        log_bfs[index, signal.variants] = own = variant_log_bfs(signal, prior)
        chances[index, signal.variants] = own + signal.log_weights
    fit = SingleEffects(np.array([probabilities(each) for each in chances]), log_bfs, True)
    units = window.centred / np.sqrt(window.squares)[:, None]
    return fit, credible_sets(fit, units, np.arange(len(units)))

"""Each group's abundance as a trait, and the groups that a variant changes.

The formulas are in docs/methods/abundance.md. Arrays are (groups, donors).
"""

from collections.abc import Callable, Sequence

import numpy as np

from varqtl.analyses.abundance.spec import CELLS
from varqtl.arrays import FloatArray, IntArray
from varqtl.stats.regression.null_model import estimate_effects
from varqtl.stats.regression.prepared import PreparedTrait
from varqtl.stats.regression.single_variant import effect_of
from varqtl.stats.regression.variants import centre
from varqtl.stats.traits.flattening import levels
from varqtl.stats.traits.records import Records, pack

_ROUNDS = 3
_LEAST_SPREAD = 1e-3
# A group leaves the reference at this |z|, and a rival leaves an effect this p-value.
_CHANGED, _UNCLEAR = 3.3, 0.01

Groups = tuple[int, ...]
# Returns all groups' null models, when some are out of the reference.
Nulls = Callable[[Groups], Sequence[PreparedTrait | str]]


def abundances(cells: IntArray, changed: Groups = ()) -> Records:
    """Return each group's ln cells, relative to the other groups that have not `changed`."""
    counts, reference = cells.astype(float), np.ones((len(cells), 1))
    reference[list(changed)] = 0
    scale = (counts * reference).sum(axis=0) + 0.5
    for _ in range(_ROUNDS):
        noise = scale.sum() / np.outer(counts.sum(axis=1), scale)
        values, _ = levels(counts * noise, noise, counts, 2 * np.median(noise, 1, keepdims=True))
        spreads = np.average(values**2 - noise, axis=1, weights=(noise + 0.1) ** -2)
        # A group seems steady beside a scale that it sets itself, and would end up as all of it.
        spreads = np.maximum(spreads, max(np.median(spreads), _LEAST_SPREAD))
        weights = reference / (noise + spreads[:, None])
        total, sums = weights.sum(axis=0), (weights * values).sum(axis=0)
        scale *= np.exp(np.clip(sums / total, -1, 1))
    others = np.where(total > weights, total - weights, np.nan)
    relative = values - (sums - weights * values) / others
    return pack({CELLS.name: relative, f"{CELLS.name}_noise": noise + 1 / others})


def changed_groups(nulls: Nulls, dosage: FloatArray) -> Groups:
    """Take the groups that a variant moves out of the reference, until the rest agree.

    Most groups stay in it. A group that only mirrors others has the median effect.
    """
    changed: Groups = ()
    while True:
        beta, se = _effects(nulls(changed), dosage)
        beta[list(changed)] = np.nan
        if 2 * (len(changed) + 1) >= len(beta) or np.isnan(beta).all():
            return changed
        z = np.minimum(np.abs(beta), np.abs(beta - np.nanmedian(beta))) / se
        if np.nanmax(z) < _CHANGED:
            return changed
        changed = tuple(sorted((*changed, int(np.nanargmax(z)))))


def rival_of(
    nulls: Nulls,
    own: Callable[[Groups], PreparedTrait | str],
    group: int,
    changed: Groups,
    dosage: FloatArray,
) -> int | None:
    """Return the group that moves most against this one, if its `own` effect is lost without it."""
    beta, se = _effects(nulls(changed), dosage)
    against = np.nan_to_num(-np.sign(beta[group]) * beta / se, nan=-np.inf)
    against[[group, *changed]] = -np.inf
    left = effect_of(own((*changed, rival := int(against.argmax()))), dosage)
    return None if left and left.pvalue <= _UNCLEAR else rival


def _effects(nulls: Sequence[PreparedTrait | str], dosage: FloatArray) -> FloatArray:
    """Return the groups' plain estimates and standard errors, with NaN where there is none."""
    found = np.full((2, len(nulls)), np.nan)
    for group, each in enumerate(nulls):
        if not isinstance(each, str):
            regressors = each.null.regressors(centre(dosage[None], each.used))
            if regressors.testable[0]:
                effects = estimate_effects(each.null, regressors)
                found[:, group] = effects.beta[0], effects.plain_se[0]
    return found

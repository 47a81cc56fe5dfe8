"""The algebra of one signal under each mask, size and shape of its effects.

In the groups of a mask, the effects are a common part of variance b plus own parts of variance a.
With J the information on the effects and u the scores, all follows from A = J + I / a.
"""

import math

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.jit import kernel, subroutine

_ROUNDS = 12
# Of the systematic sample. A simple fraction would give masks with repeating digits.
_OFFSET = (5**0.5 - 1) / 2
# The proposal is flatter than the approximation behind it, which is too sure of itself.
_TEMPER, _SUREST = 0.75, 7.0


@subroutine
def _members(mask: BoolArray, members: IntArray) -> int:
    m = 0
    for group in range(len(mask)):
        members[m] = group
        m += mask[group]
    return m


@subroutine
def _whiten(
    information: FloatArray,
    sides: FloatArray,
    members: IntArray,
    m: int,
    a: float,
    root: FloatArray,
    solved: FloatArray,
) -> float:
    """Set `root` to A's Cholesky factor L, with its diagonal inverted, and `solved` to L⁻¹ sides.

    Return ln |aA| / 2.
    """
    log_root = 0.0
    for i in range(m):
        for j in range(i + 1):
            rest = information[members[i], members[j]]
            for k in range(j):
                rest -= root[i, k] * root[j, k]
            root[i, j] = rest * root[j, j] if j < i else 1 / math.sqrt(rest + 1 / a)
        log_root -= math.log(root[i, i])
        row = members[i]
        for t in range(sides.shape[1]):
            solved[i, t] = sides[row, t]
        for k in range(i):
            factor = root[i, k]
            for t in range(sides.shape[1]):
                solved[i, t] -= factor * solved[k, t]
        factor = root[i, i]
        for t in range(sides.shape[1]):
            solved[i, t] *= factor
    return log_root + m * math.log(a) / 2


@subroutine
def _products(solved: FloatArray, m: int, sums: FloatArray) -> None:
    """Set the rows of `sums` to u'A⁻¹u and 1'A⁻¹u, where the ones are the first of the sides."""
    for t in range(solved.shape[1]):
        sums[0, t] = sums[1, t] = 0.0
    for i in range(m):
        one = solved[i, 0]
        for t in range(solved.shape[1]):
            sums[0, t] += solved[i, t] * solved[i, t]
            sums[1, t] += solved[i, t] * one


@kernel
def log_bayes_factors(
    information: FloatArray,
    sides: FloatArray,
    masks: BoolArray,
    own: FloatArray,
    common: FloatArray,
    room: tuple[IntArray, FloatArray, FloatArray, FloatArray],
    logs: FloatArray,
) -> None:
    """Fill `logs` (masks, shapes, variants). `sides` is a column of ones, then each variant's u.

    A shape is a pair of `own` and `common`, and those with the same `own` are neighbours.
    """
    members, root, solved, sums = room
    log_root = 0.0
    for index in range(len(masks)):
        m = _members(masks[index], members)
        for shape in range(len(own)):
            a, b = own[shape], common[shape]
            if shape == 0 or a != own[shape - 1]:
                log_root = _whiten(information, sides, members, m, a, root, solved)
                _products(solved, m, sums)
            growth = 1 + b * (m - sums[1, 0] / a) / a
            cost, gain = log_root + math.log(growth) / 2, b / (growth * a * a)
            for t in range(logs.shape[2]):
                logs[index, shape, t] = (sums[0, t + 1] + gain * sums[1, t + 1] ** 2) / 2 - cost


@kernel
def add_moments(
    information: FloatArray,
    sides: FloatArray,
    masks: BoolArray,
    own: FloatArray,
    common: FloatArray,
    room: tuple[IntArray, FloatArray, FloatArray, FloatArray],
    weights: FloatArray,
    moments: FloatArray,
) -> None:
    """Add up each group's 1, effect, squared effect and chance of a positive one, where it is on.

    `weights` (masks, shapes, variants) is the posterior, and `moments` is (4, groups).
    """
    members, root, solved, sums = room
    for index in range(len(masks)):
        m, done = _members(masks[index], members), 0.0
        for shape in range(len(own)):
            a, b = own[shape], common[shape]
            for t in range(weights.shape[2]):
                weight = weights[index, shape, t]
                if weight == 0:
                    continue
                if a != done:
                    done = a
                    _whiten(information, sides, members, m, a, root, solved)
                    _products(solved, m, sums)
                    _finish(root, solved, m)
                spread = b / (1 + b * (m - sums[1, 0] / a) / a) / (a * a)
                for i in range(m):
                    mean = solved[i, t + 1] + solved[i, 0] * spread * sums[1, t + 1]
                    variance = root[i, i] + solved[i, 0] ** 2 * spread
                    group = members[i]
                    moments[0, group] += weight
                    moments[1, group] += weight * mean
                    moments[2, group] += weight * (mean * mean + variance)
                    moments[3, group] += weight * math.erfc(-mean / math.sqrt(2 * variance)) / 2


@subroutine
def _finish(root: FloatArray, solved: FloatArray, m: int) -> None:
    """Turn `solved` into A⁻¹ sides, and the diagonal of `root` into that of A⁻¹."""
    for i in range(m - 1, -1, -1):
        for k in range(i + 1, m):
            for t in range(solved.shape[1]):
                solved[i, t] -= root[k, i] * solved[k, t]
        for t in range(solved.shape[1]):
            solved[i, t] *= root[i, i]
    for j in range(m):
        # Column j of L⁻¹ goes into row j, right of the diagonal.
        squares = root[j, j] ** 2
        for i in range(j + 1, m):
            rest = 0.0
            for k in range(j, i):
                rest -= root[i, k] * root[j, k]
            root[j, i] = rest * root[i, i]
            squares += root[j, i] ** 2
        root[j, j] = squares


@kernel
def propose(
    information: FloatArray, scores: FloatArray, effects: FloatArray, b: float, chances: FloatArray
) -> None:
    """Set each group's chance of being on, by a mean-field fit that starts from `effects` and b."""
    a, rate, k = b * b / 8, 0.5, len(scores)
    for _ in range(_ROUNDS):
        count = first = second = 1e-9
        for group in range(k):
            score = scores[group] + information[group, group] * effects[group]
            for other in range(k):
                score -= information[group, other] * effects[other]
            variance = 1 / (information[group, group] + 1 / a)
            mean = variance * (score + b / a)
            odds = (math.log(variance / a) + mean * mean / variance - b * b / a) / 2
            odds += math.log(rate / (1 - rate))
            chances[group] = 1 / (1 + math.exp(-min(max(_TEMPER * odds, -_SUREST), _SUREST)))
            on = 1 / (1 + math.exp(-max(odds, -50.0)))
            effects[group] = on * mean
            count, first = count + on, first + on * mean
            second += on * (mean * mean + variance)
        b, rate = first / count, min(max(count / k, 0.25), 0.75)
        a = max(second / count - b * b, b * b / 16) + 1e-12


@kernel
def draw_masks(chances: FloatArray, masks: BoolArray, stand_for: FloatArray) -> int:
    """Fill the first rows with a systematic sample of distinct masks, and return their number.

    The sample is made finer until it fills half of the rows, so that a few groups get every mask.
    """
    draws = len(masks)
    while True:
        n, draw = 0, 0
        while draw < draws and n < len(masks):
            point, chance = (draw + _OFFSET) / draws, 1.0
            for group in range(len(chances)):
                on = point < chances[group]
                step = chances[group] if on else 1 - chances[group]
                point, chance = (point if on else point - chances[group]) / step, chance * step
                masks[n, group] = on
            stand_for[n], n = max(1 / (draws * chance), 1.0), n + 1
            # The next draws that fall on this same mask are skipped.
            draw += 1 + int(np.floor(max((1 - point) * chance * draws - 1e-9, 0.0)))
        if 2 * n > len(masks) or draws > 1 << 16:
            return n
        draws *= 2

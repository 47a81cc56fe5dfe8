"""Each variant's evidence under a fixed, broad prior."""

import numpy as np

from varqtl.arrays import BoolArray, FloatArray

# The prior variances of an effect's z score, in the best-measured of its groups.
_VARIANCES = np.array([9.0, 100.0])
_CORRELATIONS = np.array([0.98, 0.3])
_STEPS = 0.75 ** np.arange(8)


class Screen:
    """A prior that needs no learning: one effect in a branch, or in all groups a varying one."""

    def __init__(self, correlation: FloatArray, errors: FloatArray, branches: BoolArray) -> None:
        """Take the noise's correlation, the groups' standard errors, and (branches, groups)."""
        k, reach = len(errors), errors.min() / errors
        shapes = _CORRELATIONS[:, None, None] * (1 - np.eye(k)) + np.eye(k)
        effects = np.multiply.outer(_VARIANCES, shapes * reach * reach[:, None]).reshape(-1, k, k)
        covariances = np.concatenate([correlation[None], correlation + effects])
        precisions, logs = np.linalg.inv(covariances), np.linalg.slogdet(covariances)[1]
        self._gains = (precisions[0] - precisions[1:]).astype(np.float32)
        directions = branches[branches.any(axis=1)] * reach
        directions /= directions.max(axis=1, keepdims=True)
        self._blends = (directions @ precisions[0]).astype(np.float32)
        information = np.vecdot(self._blends, directions) * _VARIANCES[:, None]
        gains = _VARIANCES[:, None] / (1 + information) / 2
        self._branch_gains = gains[..., None].astype(np.float32)
        costs = (logs[1:] - logs[0]) / 2, np.log1p(information).ravel() / 2
        self._costs = np.concatenate([c + np.log(2 * len(c)) for c in costs], dtype="f")[:, None]

    def _terms(self, z: FloatArray) -> FloatArray:
        z, (n_shapes, k, _) = z.astype(np.float32), self._gains.shape
        terms = np.empty((len(self._costs), z.shape[1]), np.float32)
        products = (self._gains.reshape(-1, k) @ z).reshape(n_shapes, k, -1)
        terms[:n_shapes] = np.einsum("skv,kv->sv", products, z) / 2
        equal = terms[n_shapes:].reshape(len(_VARIANCES), -1, z.shape[1])
        np.multiply(self._branch_gains, np.square(self._blends @ z), out=equal)
        terms -= self._costs
        return terms

    def log_bfs(self, z: FloatArray) -> FloatArray:
        """Return each variant's ln Bayes factor, from its scores (groups, variants)."""
        terms = self._terms(z)
        tops = terms.max(axis=0)
        # Terms that would underflow are slow to compute, and count for nothing.
        terms -= tops
        return tops + np.log(np.exp(np.maximum(terms, -50, out=terms)).sum(axis=0), dtype=float)

    def overstatement(self, z: FloatArray, parts: FloatArray, dosage: FloatArray) -> float:
        """Return how far normal theory overstates one variant's ln BF, as a few donors make it.

        The groups' parts are blended as its evidence blends them. That sum's tail is found again
        from the genotypes' own distribution, as in a saddlepoint approximation.
        """
        best = int(self._terms(z[:, None]).argmax()) - len(self._gains)
        blend = self._gains[best] @ z if best < 0 else self._blends[best % len(self._blends)]
        donors = blend / np.linalg.norm(parts, axis=1) @ parts
        length, centred = np.linalg.norm(donors), dosage - dosage.mean()
        if not length:
            return 0.0
        donors, centred = donors / length, centred / centred.std()
        score = float(donors @ centred)
        classes = np.rint(dosage).astype(int)
        counts = np.bincount(classes)
        levels = np.bincount(classes, centred)[counts > 0] / counts[counts > 0]
        exponents = np.multiply.outer(score * _STEPS[:, None] * donors, levels)
        cumulants = np.log(np.exp(np.minimum(exponents, 500)) @ (counts[counts > 0] / len(dosage)))
        supported = float((score**2 * _STEPS - cumulants.sum(axis=1)).max())
        claimed = min(score**2, float(blend @ z / length) ** 2) / 2
        return max(claimed - max(supported, 0), 0)

"""At the same true share of false calls, the joint model finds more than mashr."""

import numpy as np
from scipy import stats

from varqtl.analyses.joint.stats.signals import find_signals
from verification.cell_types import SCATTERED, Design, cohort_of
from verification.donor_values import alone, analyse, windows
from verification.findings import Finding
from verification.peers import has_package, in_r

LEVELS = (0.01, 0.05)
RANDOM_TESTS_PER_GENE = 8

# The steps of mashr's vignette on eQTLs.
_MASH = """
library(mashr); set.seed(1); k <- number()
tests <- function() {
  n <- number(); list(beta = matrix(number(n * k), n), se = matrix(number(n * k), n))
}
random <- tests(); strong <- tests()
noise <- estimate_null_correlation_simple(mash_set_data(random$beta, random$se))
random <- mash_set_data(random$beta, random$se, V = noise)
strong <- mash_set_data(strong$beta, strong$se, V = noise)
shapes <- c(cov_ed(strong, cov_pca(strong, 5)), cov_canonical(random))
fit <- mash(random, Ulist = shapes, outputlevel = 1)
writeBin(as.vector(t(get_lfsr(mash(strong, g = get_fitted_g(fit), fixg = TRUE)))), out)
"""


def _mash(scores):
    """Return mashr's lfsr (genes, types), at each gene's variant with the largest |z|."""
    rng, numbers = np.random.default_rng(0), [len(scores[0].z)]
    random = [rng.integers(each.z.shape[1], size=RANDOM_TESTS_PER_GENE) for each in scores]
    for chosen in (random, [[np.abs(each.z).max(axis=0).argmax()] for each in scores]):
        beta, z = (
            np.hstack([getattr(each, name)[:, at] for each, at in zip(scores, chosen, strict=True)])
            for name in ("beta", "z")
        )
        numbers += [beta.shape[1], beta, beta / z]
    return in_r(_MASH, numbers).reshape(len(scores), -1)


def _true_calls(lfsr, truth, level):
    """Return the most true calls that any threshold gives with at most this false share."""
    ranked = truth.ravel()[np.argsort(lfsr, axis=None)[: np.isfinite(lfsr).sum()]].cumsum()
    return int(ranked[ranked >= (1 - level) * np.arange(1, len(ranked) + 1)].max(initial=0))


def check(settings):
    if not (settings.data / "geuvadis_chr22").is_dir() or not has_package("mashr"):
        return None
    rows, verdicts = [], []
    for name, design in settings.grid(
        ("mostly shared", Design()), ("a third scattered", SCATTERED)
    ):
        cohort = cohort_of(design, settings)
        truth, every = cohort.truth(), list(windows(cohort))
        mash, joint = _mash([window.scores for window in every]), np.full(truth.shape, np.inf)
        hits = stats.false_discovery_control([alone(window) for window in every]) <= 0.05
        found = analyse(cohort, [find_signals(window) for window in every])[2]
        np.minimum.at(joint, (found["gene_id"], found["group"]), found["lfsr"])
        methods = {
            "varqtl": joint,
            "mashr": mash,
            "mashr, in genes with a hit": np.where(hits.any(axis=1)[:, None], mash, np.inf),
        }
        counts = [[_true_calls(lfsr, truth, at) for at in LEVELS] for lfsr in methods.values()]
        verdicts.append((np.array(counts[1:]) < counts[0]).all())
        rows += [
            {"eQTLs": name, "method": method}
            | {f"true pairs at {at:.0%} false": f"{n:,}" for at, n in zip(LEVELS, own, strict=True)}
            | {"false at lfsr < 0.05": f"{np.mean(~truth[lfsr < 0.05]):.1%}"}
            for (method, lfsr), own in zip(methods.items(), counts, strict=True)
        ]
    return Finding(rows, all(verdicts))

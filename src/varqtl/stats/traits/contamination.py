"""Measure the share of foreign RNA by the genes that some donors lack, or else assume one.

A gene's rate in the donors who lack it, over the cohort's, is the share that the cells show. The
share that is allowed for, ρ, follows from that:

- 1% or more: 1.25 × (that + 2 standard errors), rounded up. Of several genes, the upper median
  counts. It is at most 90%, and at least 3%, or 8% without XIST or the Y genes.
- Under 1%: 8%. Donors who share no pool, or only with their own sex, hide their ambient RNA from
  this measure.
- No such gene: 8%.

A gene needs 5 molecules per donor, and must split the donors into two classes that differ threefold
and explain 80% of its variance. XIST and the Y genes also count if they are clearly opposed, which
shows a share of any size. Other strong eQTLs and markers are not used: the level of their low class
may be its own expression, and so is only an upper bound.

Ambient RNA scatters a gene's molecules, but a second cell brings them in pairs. So where XIST or
the Y genes give the share, Σy(y − 1) / Σs² in the donors who lack them, over the cohort's, limits
the doublets. Their curve takes twice (that + 2 standard errors), at least 2% and at most ρ. The
span still starts at 0: ambient RNA may hold next to none of a gene, and a lower limit would then
make a false hit of every strong eQTL.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from varqtl.arrays import BoolArray, FloatArray

ASSUMED = 0.08
# A donor's own loose RNA and second cells are not seen, so a measured share is kept within these.
LEAST, MOST = 0.03, 0.9
# Under this, donors do not share droplets' soup with others, and their own may be any amount.
UNPOOLED = 0.01
# Soup is richer in some genes than in others.
MARGIN = 1.25
# A cell of another donor alone in its droplet counts twice, and a donor's own are not seen.
DOUBLET_MARGIN, LEAST_DOUBLETS = 2, 0.02
Y_GENES = "Y genes"
# By symbol in upper case, as the mouse has most of them too, and by human Ensembl id.
WITNESSES = {
    Y_GENES: {
        *("RPS4Y1", "DDX3Y", "EIF1AY", "KDM5D", "UTY", "USP9Y", "ZFY", "EIF2S3Y"),
        *("ENSG00000129824", "ENSG00000067048", "ENSG00000198692", "ENSG00000012817"),
        *("ENSG00000183878", "ENSG00000114374", "ENSG00000067646"),
    },
    "XIST": {"XIST", "ENSG00000229807"},
    "GSTM1": {"GSTM1", "ENSG00000134184"},
    "GSTT1": {"GSTT1", "ENSG00000184674"},
    "HLA-DRB5": {"HLA-DRB5", "ENSG00000198502"},
    "UGT2B17": {"UGT2B17", "ENSG00000197888"},
}
_FEWEST_MOLECULES = 5  # in the average donor
_CLEAN_SPLIT, _LEAST_FOLD, _OPPOSED_T = 0.8, 3, 5


class Contamination(NamedTuple):
    """The share that the tests allow for, and where it is from."""

    share: float
    source: str  # "given", "measured" or "assumed"
    seen: float | None = None  # the share that the witnesses show
    witnesses: tuple[str, ...] = ()
    doublets: float | None = None  # the most of the share that can be second cells, if measured

    @property
    def own(self) -> float:
        """The share of ambient RNA that may be the donor's own. In pools, most is of others."""
        return max(self.share / (4 if self.source == "measured" else 2), min(self.share, LEAST))


CLEAN = Contamination(0.0, "given")


def measure(
    molecules: Mapping[str, FloatArray],
    exposures: FloatArray,
    pairs: tuple[Mapping[str, FloatArray], FloatArray] | None = None,
) -> Contamination:
    """Take each witness's molecules by donor, and the donors' sums of size factors.

    `pairs` are the same sums of y (y − 1) and of squared size factors.
    """
    expected = {
        name: exposures * each.sum() / exposures.sum()
        for name, each in molecules.items()
        if each.mean() >= _FEWEST_MOLECULES
    }
    ratios = {name: molecules[name] / each for name, each in expected.items()}
    # The offset keeps noise among the donors who lack a gene from looking like classes of its own.
    logs = {n: np.log(r + 0.05 + np.median(1 / expected[n])) for n, r in ratios.items()}
    lacking = _by_sex(logs) if {Y_GENES, "XIST"} <= logs.keys() else {}
    for name in logs.keys() - lacking.keys():
        low, explained = _split(logs[name])
        fold = ratios[name][~low].mean() / max(ratios[name][low].mean(), 1e-9) if explained else 0
        if explained >= _CLEAN_SPLIT and fold >= _LEAST_FOLD:
            lacking[name] = low
    if not lacking:
        return Contamination(ASSUMED, "assumed")
    levels = [_level(molecules[name][low], expected[name][low]) for name, low in lacking.items()]
    # Of two in the middle the higher counts, as soup is poor in nuclear RNA such as XIST.
    seen, upper = np.quantile(levels, 0.5, axis=0, method="higher")
    evidence = round(float(seen), 4), tuple(sorted(lacking))
    if seen < UNPOOLED:
        return Contamination(ASSUMED, "assumed", *evidence)
    # The other witnesses differ between cell types, and the input may hold only the richest.
    of_sex = {name: low for name, low in lacking.items() if name in (Y_GENES, "XIST")}
    share = _rounded_up(np.clip(MARGIN * upper, LEAST if of_sex else ASSUMED, MOST))
    doublets = min(_doublets(of_sex, *pairs), share) if pairs and of_sex else None
    return Contamination(share, "measured", *evidence, doublets)


def _rounded_up(share: float) -> float:
    return float(np.ceil(200 * share - 1e-9) / 200)


def _doublets(
    lacking: Mapping[str, BoolArray], pairs: Mapping[str, FloatArray], squares: FloatArray
) -> float:
    """Soup scatters a witness's molecules, but a second cell brings them in pairs."""
    uppers = [
        _level(pairs[name][low], squares[low] * max(pairs[name].sum(), 1) / squares.sum())[1]
        for name, low in lacking.items()
    ]
    return _rounded_up(max(DOUBLET_MARGIN * min(uppers), LEAST_DOUBLETS))


def _by_sex(logs: Mapping[str, FloatArray]) -> dict[str, BoolArray]:
    """Split donors by both witnesses of sex, which show even where soup is most of the RNA."""
    y, x = logs[Y_GENES], logs["XIST"]
    women, explained = _split(y - x)
    if not explained or min(np.ptp(y), np.ptp(x)) == 0:
        return {}
    r = np.corrcoef(y, x)[0, 1]
    opposed = r < -0.5 and (len(y) - 2) * r**2 >= _OPPOSED_T**2 * (1 - r**2)
    return {Y_GENES: women, "XIST": ~women} if opposed else {}


def _split(values: FloatArray) -> tuple[BoolArray, float]:
    """Return the lower of the two classes that explain most variance, and the part explained."""
    n, centred = len(values), np.sort(values) - values.mean()
    sizes = np.arange(max(2, n // 20), n - max(2, n // 20) + 1)
    if not len(sizes) or np.ptp(values) == 0:
        return np.zeros(n, bool), 0.0
    explained = np.cumsum(centred)[sizes - 1] ** 2 * n / (sizes * (n - sizes) * (centred @ centred))
    ranks = np.argsort(np.argsort(values, kind="stable"))
    return ranks < sizes[explained.argmax()], float(explained.max())


def _level(molecules: FloatArray, expected: FloatArray) -> tuple[float, float]:
    """Return some donors' molecules over those expected, and that plus two standard errors."""
    level = molecules.sum() / expected.sum()
    variance = max(((molecules - level * expected) ** 2).sum(), molecules.sum(), 1)
    return level, level + 2 * np.sqrt(variance) / expected.sum()

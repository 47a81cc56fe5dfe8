"""The verdict on calibration.

True QTLs make small p-values too, so an excess of those proves nothing. Only the negative control
and the large p-values can tell.
"""

import shlex
from dataclasses import dataclass
from typing import Any, NamedTuple

from varqtl.plotting.genome import proportion_interval
from varqtl.plotting.sources import leads, scanned_traits
from varqtl.results import Results
from varqtl.stats.traits.kinds import KINDS

NOMINAL_RATE = 0.05
# A large control detects any excess, however slight. Up to this rate it is only remarked on.
SLIGHT_RATE = 0.075
# A control that cannot rule out twice the nominal rate has not shown calibration.
TOLERATED_RATE = 0.10
MIN_LARGE_PVALUES = 25
# A share must be this far from a half, and clearly so, to count against a scan.
MARGIN, CLEARLY = 0.05, 0.999

_NAIVE = (
    "is naive. It takes sampling noise for biology, so a variant that changes only the mean passes "
    "for a variance or dispersion QTL."
)
_WARNINGS = {
    "counts": _NAIVE,
    "log-counts": _NAIVE,
    "two-stage": "tests maximum-likelihood estimates whose bias depends on the count level. With "
    "shallow counts or many donors, a variant that changes only the mean can pass for a dispersion "
    "QTL.",
}


class Share(NamedTuple):
    part: int
    total: int

    @property
    def rate(self) -> float:
        return self.part / self.total

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        return proportion_interval(self.part, self.total, level)

    def __str__(self) -> str:
        if not self.total:
            return "no tests"
        low, high = self.interval()
        return f"{self.rate:.1%} ({low:.1%} to {high:.1%})"


class UpperHalf(NamedTuple):
    """A trait's gene-level p-values above 0.5, and of those the ones above 0.75."""

    trait: str
    above_half: Share
    top_quarter: Share
    allowance: bool = False  # for foreign RNA, which gives genes with an eQTL p-values near 1

    @property
    def reading(self) -> str:
        large = "large, by design" if self.allowance else "conservative"
        if self.above_half.total and self.above_half.interval(CLEARLY)[0] > 0.5 + MARGIN:
            return large
        if self.top_quarter.total < MIN_LARGE_PVALUES:
            return "too few to tell"
        low, high = self.top_quarter.interval(CLEARLY)
        if high < 0.5 and self.top_quarter.rate < 0.5 - MARGIN:
            return "leans small"
        return large if low > 0.5 + MARGIN else "even"


@dataclass(frozen=True)
class Verdict:
    level: str  # good, open, caution or bad
    headline: str
    reasons: list[str]
    command: str | None = None  # what to run for a firmer answer


def upper_halves(results: Results) -> list[UpperHalf]:
    halves, foreign = [], results.folder.require("map").get("contamination") or {}
    for trait in scanned_traits(results):
        pvalues = leads(results, ["p_beta"], trait=trait)["p_beta"]
        large, largest = int((pvalues > 0.5).sum()), int((pvalues > 0.75).sum())
        allowance = bool(foreign.get("share")) and KINDS[trait].of_spread
        halves.append(
            UpperHalf(trait, Share(large, len(pvalues)), Share(largest, large), allowance)
        )
    return halves


def control_shares(control: dict[str, Any]) -> dict[str, dict[str, Share]]:
    """Return the control's false positives, by method and then by group."""
    shares: dict[str, dict[str, Share]] = {}
    for row in control["rates"]:
        false = round((row["false_positive_rate"] or 0) * row["n_tests"])
        shares.setdefault(row["method"], {})[row["group"]] = Share(false, row["n_tests"])
    return shares


def judge(
    scan: dict[str, Any] | None, control: dict[str, Any] | None, halves: list[UpperHalf], name: str
) -> Verdict:
    """Weigh the records of the scan and the control, either of which may be missing."""
    method = scan["method"] if scan else (control or {})["options"]["method"]
    command = f"varqtl control {shlex.quote(name)}"
    if scan and not any(half.above_half.total for half in halves):
        return Verdict("caution", "No gene was tested", ["“What went in” gives the reasons."])
    if control:
        # A control without a scan beside it cannot be repeated from its folder alone.
        shuffles = 10 * control["options"]["shuffles"]
        again = f"{command} --shuffles {shuffles}" if scan else None
        verdict = _by_control(control_shares(control)[method], again)
        verdict.reasons.extend(_other_settings(scan, control) + _departures(halves))
        if verdict.level == "good" and any(half.reading == "leans small" for half in halves):
            headline = "The negative control passed, but some p-values lean small"
            verdict = Verdict("caution", headline, verdict.reasons)
    else:
        verdict = _by_upper_half(halves, None if method in ("bulk", "meta") else command)
    if method not in _WARNINGS:
        return verdict
    level = "caution" if method == "two-stage" and verdict.level != "bad" else "bad"
    warning = f"The method “{method}” {_WARNINGS[method]} Use the default, “weighted”."
    headline = "Variance and dispersion hits of this method may be false"
    return Verdict(level, headline, [warning, *verdict.reasons], verdict.command)


def _by_control(groups: dict[str, Share], again: str | None) -> Verdict:
    tested = {name: share for name, share in groups.items() if share.total}
    if not tested:
        reason = "No gene had both variants and enough molecules for a test of dispersion."
        return Verdict("open", "The negative control made no test", [reason])
    pooled = Share(*map(sum, zip(*tested.values(), strict=True)))
    low, high = pooled.interval()
    reasons = [
        f"With genotypes shuffled and a mean effect planted in these cells, {pooled.rate:.1%} "
        f"of {pooled.total:,} dispersion tests gave p ≤ 0.05 (95% interval {low:.1%} to "
        f"{high:.1%}). It should be 5% or less. The control does not cover relatedness, ancestry "
        "or mixed cell states."
    ]
    inflated = [
        f"{name} ({share.rate:.1%})"
        for name, share in tested.items()
        if share.rate > SLIGHT_RATE and share.interval(1 - 0.05 / len(tested))[0] > NOMINAL_RATE
    ]
    if low > NOMINAL_RATE and pooled.rate > SLIGHT_RATE:
        return Verdict("bad", "The negative control found too many false positives", reasons)
    if inflated:
        reasons.append(f"The rate is above 5% by more than chance in {', '.join(inflated)}.")
        return Verdict("caution", "The negative control failed in some groups", reasons)
    if low > NOMINAL_RATE:
        return Verdict("caution", "The negative control found a slight excess", reasons)
    if high > TOLERATED_RATE:
        reasons.append("That interval is too wide for a verdict. More shuffles narrow it.")
        return Verdict("open", "The negative control is too small to tell", reasons, again)
    return Verdict("good", "The negative control passed", reasons)


def _other_settings(scan: dict[str, Any] | None, control: dict[str, Any]) -> list[str]:
    if scan is None:
        return []
    harmless = ("permutations", "seed", "fdr", "traits", "conditional", "method")
    other = [
        name
        for name, value in scan["options"].items()
        if name not in harmless and control["options"].get(name) != value
    ]
    other += [
        name
        for name in sorted({*scan["inputs"], *control["inputs"]})
        if len({step["inputs"].get(name, {}).get("digest") for step in (scan, control)}) > 1
    ]
    listed = ", ".join(other).replace("_", " ")
    return [f"The control differs from the scan in: {listed}."] if other else []


def _departures(halves: list[UpperHalf]) -> list[str]:
    meanings = {
        "leans small": "even the large p-values lean toward small ones. Many weak QTLs do that, "
        "but so does a missing covariate, or kinship that was not allowed for.",
        "conservative": "there are more large p-values than chance gives. That costs power, and "
        "makes no false hits.",
        "large, by design": "many p-values are near 1, as the allowance for foreign RNA intends.",
    }
    return [f"For {h.trait}, {meanings[h.reading]}" for h in halves if h.reading in meanings]


def _by_upper_half(halves: list[UpperHalf], command: str | None) -> Verdict:
    readings = {half.reading for half in halves}
    reasons = _departures(halves)
    if even := [half.trait for half in halves if half.reading == "even"]:
        reasons.append(
            "The p-values above 0.5, where true QTLs are rare, are spread evenly "
            f"({', '.join(even)}). That is a weak check: it cannot show errors among the smallest."
        )
    if few := [half.trait for half in halves if half.reading == "too few to tell"]:
        reasons.append(f"Too few p-values are above 0.5 to judge {', '.join(few)}.")
    if command:
        reasons.append(
            "Only the negative control shows whether mean effects pass for dispersion QTLs in "
            "these cells. It has not been run:"
        )
    if "leans small" in readings:
        return Verdict("caution", "The p-values may be inflated", reasons, command)
    if readings == {"too few to tell"}:
        return Verdict("open", "Too few tests to judge calibration", reasons, command)
    return Verdict("open", "No sign of inflation, on a weak check", reasons, command)

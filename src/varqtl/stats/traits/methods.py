"""Every way to make traits from cells. `--help` reads this file, so the functions load on use."""

import pkgutil
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from varqtl.stats.traits.expression import Expression
    from varqtl.stats.traits.records import Records

_NAIVE = "is naive: it is for showing how mean effects pass for variance and dispersion QTLs"


@dataclass(frozen=True)
class Method:
    function: str
    units: tuple[str, ...] = ()  # of its traits, where they are not the traits' own
    caveat: str | None = None

    def __call__(self, expression: "Expression") -> "Records":
        """Return the traits (genes, units)."""
        return pkgutil.resolve_name(f"varqtl.stats.traits.{self.function}")(expression)


METHODS = {
    "weighted": Method("weighted:from_moments"),
    "two-stage": Method(
        "others:from_fits",
        ("mean (normal score)", "variance (normal score)", "φ (normal score)"),
        "is for comparison with Sarkar et al. 2019; mean effects can pass for dispersion QTLs",
    ),
    "counts": Method(
        "others:from_counts",
        ("molecules per cell", "molecules² per cell", "variance / mean² of counts"),
        _NAIVE,
    ),
    "log-counts": Method(
        "others:from_log_counts",
        ("ln (count + 1)", "variance of ln (count + 1)", "variance / mean² of logs"),
        _NAIVE,
    ),
}
DEFAULT_METHOD = "weighted"

"""Walk through a part of a scan: its groups, and in each the windows of its genes."""

from collections.abc import Collection, Iterator

import numpy as np

from varqtl.association.variants import Panel
from varqtl.association.windows import cis_windows
from varqtl.results.genotypes import Stretch
from varqtl.results.scan import Gene, Scan, ScanGroup

# The genes that are tested together hold up to so many donors and variants between them.
_DONORS_AT_ONCE, _VARIANTS_AT_ONCE = 16_000, 500_000
_SMALL_WINDOW = 200_000  # dosages
# So many tests of a run hold Python's lock for as long as one test on its own does.
TESTS_AS_ONE = 8


def panels(
    scan: Scan, stretch: Stretch, only: Collection[str] | None = None
) -> Iterator[tuple[ScanGroup, Panel]]:
    """Yield each scanned group, or `only` some, with the variants that it can test."""
    for group in scan.groups:
        if group.status is None and (only is None or group.name in only):
            yield group, Panel.of(stretch.values, group.columns, scan.plan["maf"])


def window_of(scan: Scan, stretch: Stretch, panel: Panel, gene: Gene) -> Panel:
    """Return the part of a stretch's panel that is in a gene's window."""
    start, stop = cis_windows(stretch.positions, gene.tss, scan.plan["window"], gene.span)
    offsets = stretch.positions[start:stop] - gene.tss
    return panel.window(start, stop, np.maximum(np.maximum(-offsets, offsets - gene.span), 0))


def genes_at_once(group: ScanGroup, n_variants: int = 1) -> int:
    """Return how many genes to test together, if each has at most `n_variants`."""
    # With relatives, each whitening can be as large as a matrix of donors by donors.
    if any(each.covariance.is_large for each in group.adjustments.values()):
        return 1
    return max(min(_DONORS_AT_ONCE // len(group.units), _VARIANTS_AT_ONCE // max(n_variants, 1)), 1)


def small_windows(scan: Scan) -> int:
    """Count the windows of an average part in all groups, if they are small; else return 0."""
    n_genes = sum(map(len, scan.parts))
    dosages = scan.genotypes.batches["n_variants"].sum() * len(scan.genotypes.samples)
    if dosages >= _SMALL_WINDOW * n_genes:
        return 0
    return n_genes * sum(group.status is None for group in scan.groups) // len(scan.parts)

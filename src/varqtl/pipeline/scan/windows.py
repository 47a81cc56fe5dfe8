"""Walk through a part of a scan: its groups, and in each the windows of its genes."""

from collections.abc import Collection, Iterator

import numpy as np

from varqtl.association.variants import Panel
from varqtl.association.windows import cis_windows
from varqtl.results.genotypes import Stretch
from varqtl.results.scan import Gene, Scan, ScanGroup

# With fewer dosages than this for each gene, a test spends much of its time in Python.
_SMALL_WINDOW = 200_000


def panels(
    scan: Scan, stretch: Stretch, only: Collection[str] | None = None
) -> Iterator[tuple[ScanGroup, Panel]]:
    """Yield each scanned group, or `only` some, with the variants that it can test."""
    for group in scan.groups:
        if group.status is None and (only is None or group.name in only):
            yield group, Panel.of(stretch.dosages, group.columns, scan.plan["maf"])


def window_of(scan: Scan, stretch: Stretch, panel: Panel, gene: Gene) -> Panel:
    """Return the part of a stretch's panel that is in a gene's window."""
    starts, stops = cis_windows(
        stretch.positions, np.array([gene.tss]), scan.plan["window"], gene.span
    )
    offsets = stretch.positions[starts[0] : stops[0]] - gene.tss
    distances = np.maximum(np.maximum(-offsets, offsets - gene.span), 0)
    return panel.window(starts[0], stops[0], distances)


def small_windows(scan: Scan) -> int:
    """Count the windows of an average part in all groups, if they are small; else return 0."""
    n_genes = sum(map(len, scan.parts))
    dosages = scan.genotypes.batches["n_variants"].sum() * len(scan.genotypes.samples)
    if dosages >= _SMALL_WINDOW * n_genes:
        return 0
    return n_genes * sum(group.status is None for group in scan.groups) // len(scan.parts)

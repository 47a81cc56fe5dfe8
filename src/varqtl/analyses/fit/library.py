"""Write the cells' totals with each group's most abundant genes capped."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from varqtl.folder.atomic import Parts
from varqtl.folder.tables import write_frame
from varqtl.scan.store import Store
from varqtl.stats.traits.library import Library, weights_in_totals


def write_library(store: Store, fits: Parts) -> int:
    """Return how many genes are capped. `compare` scales for composition, and needs none of it."""
    if not store.sizes_are_totals or store.options["condition"] is not None:
        return 0
    totals, capped = store.size_factors.copy(), set()
    libraries = [store.size_factors[group.cells].sum() for group in store.groups]
    for partition in range(store.n_partitions):
        n_genes = len(store.gene_ids(partition))
        molecules = pq.ParquetFile(fits.part(partition)).read(["n_molecules"])[0].to_numpy()
        for group, library in zip(store.groups, libraries, strict=True):
            block = molecules[n_genes * group.units.start : n_genes * group.units.stop]
            weights = weights_in_totals(block.reshape(n_genes, -1).sum(axis=1), library)
            for row in np.flatnonzero(weights < 1).tolist():
                _, cells, counts = group.select(store.counts(partition, row))
                totals[group.cells][cells] -= (1 - weights[row]) * counts
                capped.add((partition, row))
    if capped:
        found = [Library.of(store.designs[g.name], totals[g.cells]) for g in store.groups]
        write_frame(pd.concat(pd.DataFrame(each._asdict()) for each in found), store.library_file)
    return len(capped)

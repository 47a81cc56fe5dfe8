"""Settle how much foreign RNA a step allows for."""

from typing import Any

import numpy as np
import pandas as pd

from varqtl.scan.store import Store
from varqtl.stats.traits.contamination import WITNESSES, Y_GENES, Contamination, measure
from varqtl.stats.traits.leakage import leak_fields
from varqtl.stats.traits.records import Records, pack


def settle(store: Store, given: float | None, placed: pd.DataFrame | None = None) -> Contamination:
    """Return the share that is given, or else what the cells show. `placed` has `chromosome`."""
    if given is not None:
        return Contamination(given, "given")
    ids = store.genes["gene_id"].str.upper().str.replace(r"\.\d+$", "", regex=True)
    symbols = store.genes["symbol"].fillna("").str.upper()
    chosen = {name: ids.isin(known) | symbols.isin(known) for name, known in WITNESSES.items()}
    # Many other genes of Y take reads from their copies elsewhere, so they are a last resort.
    if placed is not None and not chosen[Y_GENES].any():
        chosen[Y_GENES] = store.genes["gene_id"].isin(
            placed["gene_id"][placed["chromosome"] == "Y"]
        )
    donors = np.repeat(pd.factorize(store.units["donor"])[0], store.units["n_cells"])
    exposures = np.bincount(donors, store.size_factors).astype(float)
    molecules, pairs = ({name: np.zeros(len(exposures)) for name in chosen} for _ in range(2))
    for name, rows in chosen.items():
        for gene in store.genes[rows].itertuples():
            _, cells, counts = store.counts(gene.partition, gene.row)
            molecules[name] += np.bincount(donors[cells], counts, len(exposures))
            pairs[name] += np.bincount(donors[cells], counts * (counts - 1.0), len(exposures))
    squares = np.bincount(donors, store.size_factors**2).astype(float)
    return measure(molecules, exposures, (pairs, squares))


def with_leaks(records: Records, store: Store, found: Contamination) -> Records:
    """Add to the traits (genes, all units) what each group could have from the others."""
    if not found.share or len(store.groups) == 1:
        return records
    donors, groups = (pd.factorize(store.units[name])[0] for name in ("donor", "group"))
    n_cells = store.units["n_cells"].to_numpy()
    exposures = np.add.reduceat(store.size_factors, n_cells.cumsum() - n_cells)
    leaks = leak_fields(records["molecules"], exposures, donors, groups, found.own)
    return pack({name: records[name] for name in records.dtype.names or ()} | leaks)


def entry_of(store: Store, found: Contamination) -> dict[str, Any]:
    """Return a step's `contamination` for the record."""
    return found._asdict() | {"one_group": len(store.groups) == 1}

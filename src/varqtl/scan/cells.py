"""Open and check the cells, before any long step begins."""

import dataclasses
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from varqtl.arrays import FloatArray, IntArray
from varqtl.errors import InputError
from varqtl.folder.fingerprints import Fingerprint, describe_files, describe_objects
from varqtl.options import STATED, FitOptions, paths_of
from varqtl.readers.cells import CellTable, describe_cells, donor_columns
from varqtl.readers.columns import plain
from varqtl.readers.counts import Counts, open_counts
from varqtl.readers.counts.embeddings import embedding_blocks, embedding_columns

Stating = TypeVar("Stating")


def with_own_stated(options: Stating, columns: Iterable[str]) -> Stating:
    """Keep of --categorical and --numeric the names among a step's own columns."""
    own = set(map(plain, columns))
    kept = {kind: [n for n in getattr(options, kind) if plain(n) in own] for kind in STATED}
    return dataclasses.replace(options, **kept)  # type: ignore[type-var]


def entries_per_task(total: int, tasks: int = 16) -> int:
    """Return a share that feeds all threads on small data, and bounds memory on large data."""
    # Every partition reads from every block, so their number has to stop growing at some point.
    return int(np.clip(total // tasks, 200_000, max(4_000_000, total // 600)))


@dataclass(frozen=True)
class Layout:
    """The kept cells in the store's order, and the units that they form."""

    order: IntArray  # rows of the input
    unit_codes: IntArray  # for each row of the input; −1 if it is dropped
    units: pd.DataFrame

    @classmethod
    def of(cls, counts: Counts, table: CellTable, sizes: FloatArray, min_cells: int) -> "Layout":
        kept = np.flatnonzero(table.dropped.isna() & (sizes > 0))
        if not len(kept):
            raise InputError(
                f"{counts.name}: no cell has both a donor and molecules. Check --donor."
            )
        labels = {"group": table.group, "donor": table.donor, "condition": table.condition}
        keys = {
            name: each.reorder_categories(sorted(each.categories))[kept]
            for name, each in labels.items()
            if each is not None
        }
        columns = {name: each.codes for name, each in keys.items()}
        columns |= {"size": sizes[kept], "barcode": pa.array(counts.cells.index[kept], pa.string())}
        ascending = [(name, "ascending") for name in columns]
        order = pc.sort_indices(pa.table(columns), sort_keys=ascending).to_numpy()
        cells = pd.DataFrame({name: each[order] for name, each in keys.items()})
        by_unit = cells.assign(size=sizes[kept][order]).groupby(list(keys), observed=True)
        units = by_unit["size"].agg(n_cells="size", median_depth="median").reset_index()
        units = units.astype(dict.fromkeys(keys, object)).assign(
            usable=units["n_cells"] >= min_cells
        )
        if not units["usable"].any():
            raise InputError(
                f"{counts.name}: no donor has {min_cells:,} cells"
                + (f" in a group of {table.by}" if table.by else "")
                + f"; the most is {units['n_cells'].max():,}. Check --donor and --by, or lower "
                "--min-cells."
            )
        codes = np.full(len(sizes), -1)
        codes[kept[order]] = np.repeat(np.arange(len(units)), units["n_cells"])
        return cls(kept[order], codes, units)

    def donor_columns(self, counts: Counts) -> pd.DataFrame:
        """Return the cells' columns that are constant within donors, one row per sorted donor."""
        donors = pd.factorize(self.units["donor"], sort=True)[0]
        return donor_columns(counts.cells, np.append(donors, -1)[self.unit_codes])


@dataclass(frozen=True)
class Cells:
    """The user's cells, opened and checked but not yet read."""

    counts: Counts
    table: CellTable
    options: FitOptions
    in_memory: bool
    named: dict[str, Any]  # the paths as they were given, for repeating the command
    files: Fingerprint  # taken as they are opened, so that any later change shows

    @classmethod
    def open(cls, cells: Any, metadata: str | Path | None, options: FitOptions) -> "Cells":
        sources, options = paths_of(cells), with_own_stated(options, options.confounders)
        counts = open_counts(sources, layer=options.layer, cell_metadata=metadata)
        files = describe_files(counts.files)
        table = describe_cells(
            counts,
            donor=options.donor,
            by=cast(str | None, options.by),
            size_factor=options.size_factor,
            confounders=options.confounders,
            condition=options.condition,
            categorical=options.categorical,
            numeric=options.numeric,
        )
        paths = [str(Path(each).absolute()) for each in sources if isinstance(each, str | Path)]
        named = {"given": paths, "cell_metadata": metadata and str(metadata)}
        return cls(counts, table, options, len(paths) < len(sources), named, files)

    @cached_property
    def expected_layout(self) -> Layout:
        """Return the store's layout, as far as it is known before the counts are read."""
        sizes = np.ones(len(self.counts.cells))
        return Layout.of(self.counts, self.table, sizes, self.options.enough_cells)

    def fingerprint(self) -> dict[str, Any]:
        if self.in_memory:
            return describe_objects(self._contents(), self.counts.files) | self.named
        return self.files | self.named

    def _contents(self) -> Iterator[Any]:
        yield self.counts.genes
        yield self.counts.cells
        for name, columns in embedding_columns(self.counts.pools).items():
            yield from embedding_blocks(self.counts.pools, name, len(columns))
        for read in self.counts.pieces(entries_per_task(self.counts.n_entries)):
            matrix = read().matrix
            yield from (matrix.indptr, matrix.indices, matrix.data)

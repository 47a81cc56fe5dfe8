"""Open and check the cells, before any long step begins."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from varqtl.analyses.fit.store import Layout, entries_per_task
from varqtl.folder.fingerprints import Fingerprint, describe_files, describe_objects
from varqtl.options import Arguments, FitOptions, paths_of
from varqtl.readers.cells import CellTable, describe_cells
from varqtl.readers.counts import Counts, open_counts
from varqtl.readers.counts.embeddings import embedding_blocks, embedding_columns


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
    def open(cls, given: Arguments) -> "Cells":
        sources, options = paths_of(given["cells"]), FitOptions.of(given)
        counts = open_counts(sources, layer=options.layer, cell_metadata=given["cell_metadata"])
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
        named = {
            "given": paths,
            "cell_metadata": given["cell_metadata"] and str(given["cell_metadata"]),
        }
        return cls(counts, table, options, len(paths) < len(sources), named, files)

    def expected_layout(self) -> Layout:
        """Return the store's layout, as far as it is known before the counts are read."""
        sizes = np.ones(len(self.counts.cells))
        return Layout.of(self.counts, self.table, sizes, self.options.min_cells)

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

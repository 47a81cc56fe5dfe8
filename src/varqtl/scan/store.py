"""The store: a run's sparse counts in partitions of genes, with what is known of each cell.

Genes are sorted by id, and cells by group, donor, condition, size factor and barcode, so that
nothing downstream depends on the order of the input.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.folder.atomic import part_name
from varqtl.folder.folder import Folder, FolderView
from varqtl.options import FitOptions
from varqtl.scan.count_files import read_counts
from varqtl.sparse import GeneCounts
from varqtl.stats.model import Confounder, Design, build_design
from varqtl.stats.traits.expression import Expression
from varqtl.stats.traits.foreign import Foreign
from varqtl.stats.traits.library import Library

CONFOUNDER_PREFIX = "confounder:"
EFFECTS = "confounders.parquet"


@dataclass(frozen=True)
class Group:
    """One group's share of the store's units and cells. A unit is a donor in one condition."""

    name: str
    units: slice
    cells: slice
    offsets: IntArray  # unit i holds the group's cells offsets[i] up to offsets[i + 1]
    usable: BoolArray  # which units have enough cells
    alone: bool  # whether the store has no other cells

    def select(self, counts: GeneCounts) -> GeneCounts:
        return counts if self.alone else counts.between(self.cells.start, self.cells.stop)


class Store(FolderView):
    """Reads the store of a folder that holds fits."""

    def __init__(self, folder: Folder) -> None:
        super().__init__(folder)
        self.folder, self.path = folder, folder.home("fit")

    @cached_property
    def options(self) -> dict:
        """The options of the fit."""
        return dict(self.folder.record()["fit"]["options"])

    @property
    def enough_cells(self) -> int:
        return FitOptions.of(self.options).enough_cells

    @property
    def every_donor(self) -> bool:
        """Whether a donor with fewer cells than that still has a mean to scan."""
        return self.options["min_cells"] is None

    def table(self, name: str, columns: list[str] | None = None) -> pd.DataFrame:
        return pq.read_table(self.path / "store" / f"{name}.parquet", columns=columns).to_pandas()

    @cached_property
    def genes(self) -> pd.DataFrame:
        """`gene_id`, `symbol`, and the gene's `partition` and its `row` there."""
        return self.table("genes")

    @cached_property
    def units(self) -> pd.DataFrame:
        """`group`, `donor`, `condition` (from `compare`), `n_cells`, `usable`, `median_depth`."""
        return self.table("units")

    @cached_property
    def n_partitions(self) -> int:
        return int(self.genes["partition"].max()) + 1

    @cached_property
    def groups(self) -> list[Group]:
        starts = np.append(0, np.cumsum(self.units["n_cells"].to_numpy()))
        usable = self.units["usable"].to_numpy()
        groups = []
        for name, rows in self.units.groupby("group", sort=False).indices.items():
            units = slice(int(rows[0]), int(rows[-1]) + 1)
            bounds = starts[units.start : units.stop + 1]
            cells = slice(int(bounds[0]), int(bounds[-1]))
            own = bounds - bounds[0], usable[units].copy(), len(rows) == len(usable)
            groups.append(Group(str(name), units, cells, *own))
        return sorted(groups, key=lambda group: group.units.start)

    @cached_property
    def designs(self) -> dict[str, Design]:
        """Each group's size factors and confounders."""
        names = self.options["confounders"]
        cells = self.table("cells", ["size_factor", *(CONFOUNDER_PREFIX + n for n in names)])
        return {
            group.name: build_design(
                group.offsets,
                cells["size_factor"].to_numpy()[group.cells].copy(),
                [confounder(n, cells[CONFOUNDER_PREFIX + n].iloc[group.cells]) for n in names],
                min_cells=self.enough_cells,
            )
            for group in self.groups
        }

    @cached_property
    def size_factors(self) -> FloatArray:
        """Those of all cells."""
        return self.table("cells", ["size_factor"])["size_factor"].to_numpy(float)

    def gene_ids(self, partition: int) -> list[str]:
        rows = slice(
            *np.searchsorted(self.genes["partition"].to_numpy(), [partition, partition + 1])
        )
        return list(self.genes["gene_id"].to_numpy()[rows])

    def counts(self, partition: int, rows: int | IntArray | None = None) -> GeneCounts:
        """Return a partition's counts in all groups, or those of some of its genes."""
        path = self.path / "store" / part_name(partition, ".arrow")
        return read_counts(path, slice(None) if rows is None else np.atleast_1d(rows))

    def betas(self, partition: int) -> dict[str, FloatArray]:
        """Return each group's confounder effects, (genes, terms)."""
        n_genes = len(self.gene_ids(partition))
        widths = [len(design.terms) for design in self.designs.values()]
        flat = np.empty(0)
        if any(widths):
            file = self.path / EFFECTS / part_name(partition)
            flat = pq.ParquetFile(file).read(["beta"])["beta"].to_numpy()
        blocks = np.split(flat, n_genes * np.cumsum(widths)[:-1])
        return {
            name: block.reshape(n_genes, width)
            for name, block, width in zip(self.designs, blocks, widths, strict=True)
        }

    @cached_property
    def sizes_are_totals(self) -> bool:
        """Whether each size factor counts its cell's molecules, those of the stored genes too."""
        return bool(self.table("cells", ["is_total"])["is_total"].all())

    @property
    def library_file(self) -> Path:
        return self.path / "store" / "library.parquet"

    @cached_property
    def libraries(self) -> dict[str, Library]:
        """Each group's totals with its most abundant genes capped, if any group has such genes."""
        if not self.library_file.exists():
            return {}
        columns = pq.read_table(self.library_file, columns=list(Library._fields)).columns
        return {g.name: Library(*(c.to_numpy()[g.cells] for c in columns)) for g in self.groups}

    def expression(
        self,
        partition: int,
        row: int | IntArray | None = None,
        groups: Sequence[Group] | None = None,
        contamination: float = 0.0,
        doublets: float | None = None,
    ) -> Iterator[Expression]:
        """Yield a partition's genes, or some of them, in each group or in some."""
        counts, betas = self.counts(partition, row), self.betas(partition)
        rows = slice(None) if row is None else np.atleast_1d(row)
        pool = Foreign.of(contamination, counts, self.size_factors) if contamination else None
        for group in groups or self.groups:
            own, effects = group.select(counts), betas[group.name][rows]
            in_totals = own if self.sizes_are_totals else None
            design, model = self.designs[group.name], self.options["model"]
            foreign = pool.within(group.cells)._replace(doublets=doublets) if pool else None
            known = effects, model, in_totals, foreign, self.libraries.get(group.name)
            yield Expression(own, design, group.usable, *known, every_donor=self.every_donor)

    def group(self, name: str) -> Group:
        return next(group for group in self.groups if group.name == name)


def confounder(name: str, values: pd.Series) -> Confounder:
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.cat.reorder_categories(sorted(values.cat.categories))
        return Confounder(name, values.cat.codes.to_numpy(np.int64), tuple(values.cat.categories))
    return Confounder(name, values.to_numpy(float), None)

"""Everything that a scan is run from: its genes, donors, covariates, traits and genotypes."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from varqtl.arrays import FloatArray, IntArray
from varqtl.errors import InputError
from varqtl.folder.atomic import atomic, part_name
from varqtl.folder.folder import Folder
from varqtl.results.portable import FolderView
from varqtl.scan.genotypes import GenotypeCopy, Stretch
from varqtl.scan.store import Group, Store
from varqtl.stats.kinship.families import Families
from varqtl.stats.regression.covariance import DonorCovariance
from varqtl.stats.regression.prepared import Adjustment
from varqtl.stats.traits.expression import Expression
from varqtl.stats.traits.records import Records

TRAIT_SUFFIX = ".npy"


class Gene(NamedTuple):
    """A row of the scan's gene table."""

    gene_id: str
    symbol: str | None
    chromosome: str
    tss: int
    strand: str | None
    problem: str | None  # why it cannot be scanned
    partition: int  # where its counts, fits and traits are
    row: int
    part: int  # the part of the scan that holds it, or −1
    span: int = 0  # for a phenotype that is an interval, how far it goes on from `tss`


@dataclass(frozen=True)
class ScanGroup:
    """A group's scanned donors, in the order of their ids."""

    name: str
    status: str | None  # why the group is not scanned
    units: IntArray  # each donor's column in the trait records
    columns: IntArray  # each donor's column in the genotypes
    adjustments: dict[str, Adjustment]  # by trait

    @property
    def covariates(self) -> FloatArray:
        """The basis that all traits share. A scan that did not keep it gives its first trait's."""
        first = next(iter(self.adjustments.values()))
        return first.basis if first.without_components is None else first.without_components


def write_group(group: ScanGroup, folder: Path, index: int) -> dict[str, Any]:
    """Save a group's arrays, and return its entry for the plan."""
    arrays: dict[str, Any] = {"units": group.units, "columns": group.columns}
    for trait, adjustment in group.adjustments.items():
        arrays["covariates"] = group.covariates
        fields = {"basis": adjustment.basis} | vars(adjustment.covariance) | {"families": None}
        if families := adjustment.covariance.families:  # All traits have the same.
            arrays |= {f"families.{name}": each for name, each in families.arrays().items()}
        arrays |= {f"{trait}.{name}": each for name, each in fields.items() if each is not None}
    with atomic(folder / f"group-{index:03d}.npz") as temporary, temporary.open("wb") as file:
        np.savez(file, **arrays)
    return {"name": group.name, "status": group.status, "traits": list(group.adjustments)}


def gathered(genes: list[Gene], partition: Callable[[int], Records]) -> Records:
    """Return some genes' records (genes, units), opening each partition once."""
    files = {index: np.asarray(partition(index)) for index in {gene.partition for gene in genes}}
    # As bytes they are copied whole, and not field by field.
    rows = [files[gene.partition][gene.row].view(np.uint8) for gene in genes]
    return np.array(rows).view(files[genes[0].partition].dtype)


def _under(prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    return {k.split(".")[1]: v for k, v in arrays.items() if k.startswith(f"{prefix}.")}


class Scan(FolderView):
    """Reads the scan folder at `path`."""

    @cached_property
    def plan(self) -> dict[str, Any]:
        """`method`, `window`, `maf`, `groups`, and where the fits and traits are."""
        return dict(json.loads((self.path / "plan.json").read_text(encoding="utf-8")))

    @cached_property
    def _folder(self) -> Folder:
        return Folder((self.path / self.plan["results_folder"]).resolve())

    @cached_property
    def store(self) -> Store:
        return Store(self._folder.fits_folder().path)

    @cached_property
    def genotypes(self) -> GenotypeCopy:
        return GenotypeCopy(self.path / "genotypes")

    @cached_property
    def genes(self) -> pd.DataFrame:
        """The columns of `Gene`, in genome order."""
        return pd.read_parquet(self.path / "genes.parquet")

    @cached_property
    def donors(self) -> pd.DataFrame:
        """Each genotyped donor's `family` (0 for none) and `x_sex`, in the genotypes' order."""
        return pd.read_parquet(self.path / "relatives.parquet").set_index("donor")

    @cached_property
    def parts(self) -> list[list[Gene]]:
        """Runs of neighbouring genes: the units of work."""
        parts: list[list[Gene]] = [[] for _ in range(int(self.genes["part"].max()) + 1)]
        for row in self.genes[self.genes["part"] >= 0].itertuples(index=False):
            parts[row.part].append(Gene(*row))
        return parts

    @cached_property
    def groups(self) -> list[ScanGroup]:
        groups = []
        for index, entry in enumerate(self.plan["groups"]):
            with np.load(self.path / f"group-{index:03d}.npz") as file:
                arrays = dict(file)
            adjustments, related = {}, _under("families", arrays)
            families = Families(**related) if related else None
            for trait in entry["traits"]:
                own = _under(trait, arrays)
                own["families"] = families
                adjustments[trait] = Adjustment(
                    own.pop("basis"), DonorCovariance(**own), arrays.get("covariates")
                )
            donors = arrays["units"], arrays["columns"]
            groups.append(ScanGroup(entry["name"], entry["status"], *donors, adjustments))
        return groups

    @cached_property
    def _traits(self) -> Path:
        if self.plan["traits_with_fits"]:
            return self.store.path / "traits" / self.plan.get("traits_key", self.plan["method"])
        return self.path / "traits"

    def group(self, name: str) -> ScanGroup:
        return next(group for group in self.groups if group.name == name)

    def cells(self, gene: Gene, group: ScanGroup) -> tuple[Expression, IntArray]:
        """Return a gene in a group's cells, and the scanned donors among that group's units."""
        own = self.store.group(group.name)
        share = self.plan.get("contamination", 0.0)
        expression = next(self.store.expression(gene.partition, gene.row, [own], share))
        return expression, group.units - own.units.start

    def expression(self, partition: int, groups: list[Group]) -> Iterator[Expression]:
        """Yield a partition's genes in some groups' cells, as this scan's traits took them."""
        return self.store.expression(partition, None, groups, self.plan.get("contamination", 0.0))

    def records(self, gene: Gene) -> Records:
        """Return a gene's traits for every unit of every group."""
        return self.records_of([gene])[0]

    def records_of(self, genes: list[Gene]) -> Records:
        return gathered(genes, self.partition)

    def partition(self, index: int) -> Records:
        """Return the traits (genes, units) of a partition of the store, without reading them."""
        file = self._traits / part_name(index, TRAIT_SUFFIX)
        if not file.is_file():
            raise InputError(
                f"{self._folder.name}: its scan used the traits in {self._traits}, which are gone; "
                "`fit --overwrite` removes them. Run the `varqtl map` command that wrote this "
                "folder again, with --overwrite."
            )
        return np.load(file, mmap_mode="r")

    def stretch(self, genes: list[Gene]) -> Stretch:
        """Return the variants in the windows of neighbouring genes."""
        window, end = self.plan["window"], max(gene.tss + gene.span for gene in genes)
        return self.genotypes.read(genes[0].chromosome, genes[0].tss - window, end + window)

"""Everything that a scan is run from: its genes, donors, covariates, traits and genotypes."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from varqtl.arrays import FloatArray, IntArray
from varqtl.errors import InputError
from varqtl.folder.atomic import part_name, read_array, read_arrays, write_array, write_arrays
from varqtl.folder.folder import Folder, FolderView
from varqtl.folder.migration import scan_plan
from varqtl.scan.genotypes import GenotypeCopy, Stretch
from varqtl.scan.store import Group, Store
from varqtl.stats.kinship.families import Families
from varqtl.stats.regression.covariance import DonorCovariance
from varqtl.stats.regression.prepared import Adjustment
from varqtl.stats.traits.expression import Expression
from varqtl.stats.traits.kinds import KINDS
from varqtl.stats.traits.records import Records

TRAIT_SUFFIX = ".npy"
LOCI = "abundance"  # The step, and its directory, whose windows are not those of genes.
PRIORS = "priors.npy"
_STORED = ("basis", "without_components", "components")


# The columns that name a phenotype, or one of its tests.
Key = Mapping[str, str | None]


class Phenotype(Protocol):
    """Whatever has a value per donor: a gene, a pair of genes, a group's abundance.

    Its window reaches from `tss` to `tss + span`, and the scan's window beyond both. One with two
    windows is walked once for each.
    """

    @property
    def labels(self) -> Key: ...
    @property
    def chromosome(self) -> str | None:
        """None if it has no window, and so is tested against the whole genome."""

    @property
    def tss(self) -> int: ...
    @property
    def span(self) -> int: ...
    @property
    def strand(self) -> str | None: ...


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
    fold: int = 0  # of the genome, whose genes share their factors of expression

    @property
    def labels(self) -> Key:
        return {"gene_id": self.gene_id}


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
        """The basis of the intercept and the covariates, in all the group's donors."""
        return self.covariates_of(next(iter(self.adjustments)))

    def covariates_of(self, trait: str) -> FloatArray:
        """Return a trait's basis without components, or failing that the first trait's whole."""
        own = self.adjustments[trait].without_components
        return next(iter(self.adjustments.values())).basis if own is None else own

    def in_fold(self, fold: int | None) -> "ScanGroup":
        """Return the group as a fold's genes are tested in it. None leaves the factors out."""
        if fold is None:
            return self
        return replace(self, adjustments={t: a.in_fold(fold) for t, a in self.adjustments.items()})


def write_group(group: ScanGroup, folder: Path, index: int) -> dict[str, Any]:
    """Save a group's arrays, and return its entry for the plan."""
    arrays: dict[str, Any] = {"units": group.units, "columns": group.columns}
    for trait, adjustment in group.adjustments.items():
        if adjustment.by_fold is not None:
            write_array(adjustment.by_fold, folder / _factors_file(index, trait))
        fields = {name: getattr(adjustment, name) for name in _STORED}
        fields |= vars(adjustment.covariance) | {"families": None}
        if families := adjustment.covariance.families:  # All traits have the same.
            arrays |= {f"families.{name}": each for name, each in families.arrays().items()}
        arrays |= {f"{trait}.{name}": each for name, each in fields.items() if each is not None}
    write_arrays(arrays, folder / f"group-{index:03d}.npz")
    return {"name": group.name, "status": group.status, "traits": list(group.adjustments)}


def _factors_file(group: int, trait: str) -> str:
    return f"factors-{group:03d}-{trait}.npy"


def gathered(genes: Sequence[Gene], partition: Callable[[int], Records]) -> Records:
    """Return some genes' records (genes, units), opening each partition once."""
    files = {index: np.asarray(partition(index)) for index in {gene.partition for gene in genes}}
    # As bytes they are copied whole, and not field by field.
    rows = [files[gene.partition][gene.row].view(np.uint8) for gene in genes]
    return np.array(rows).view(files[genes[0].partition].dtype)


def _under(prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    return {k.split(".")[1]: v for k, v in arrays.items() if k.startswith(f"{prefix}.")}


class Scan(FolderView):
    """Reads the directory of a scan, which belongs to the results in `folder`."""

    def __init__(self, folder: Folder, path: Path) -> None:
        super().__init__(folder, path)
        self.folder, self.path = folder, path

    @classmethod
    def of(cls, folder: Folder) -> "Scan":
        folder.require("map")
        return cls(folder, folder.home("map") / "scan")

    @cached_property
    def plan(self) -> dict[str, Any]:
        """`method`, `window`, `maf`, `contamination` and `groups`."""
        return scan_plan(json.loads((self.path / "plan.json").read_text(encoding="utf-8")))

    @cached_property
    def store(self) -> Store:
        return Store(self.folder.fits_folder())

    def qtls(self, columns: list[str] | None = None) -> pd.DataFrame:
        return pd.read_parquet(self.path / "qtls.parquet", columns=columns)

    @cached_property
    def genotypes(self) -> GenotypeCopy:
        self.folder.require_donors()
        return GenotypeCopy(self.path / "genotypes", self.loci.genotypes if self.loci else None)

    @cached_property
    def loci(self) -> "Scan | None":
        """The scan of the loci of abundance, if any. Its parts are numbered on from this one's."""
        if self.path.name == LOCI or not self.folder.finished(LOCI):
            return None
        return Scan(self.folder, self.folder.home(LOCI) / LOCI)

    @cached_property
    def windows(self) -> pd.DataFrame:
        """The `genes`, and then those of the `loci`: all that a hit can be of."""
        return pd.concat([self.genes, *([self.loci.genes] if self.loci else [])], ignore_index=True)

    def holding(self, own: Phenotype) -> "Scan":
        """Return the scan that has a phenotype's genotypes and donors: this or that of the loci."""
        is_locus = self.loci and isinstance(own, Gene) and own.part >= len(self.parts)
        return self.loci if self.loci and is_locus else self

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
        self.folder.require_donors()
        groups, path = [], self.path / PRIORS
        priors = read_array(path) if path.exists() else None
        for index, entry in enumerate(self.plan["groups"]):
            arrays = read_arrays(self.path / f"group-{index:03d}.npz")
            adjustments, related = {}, _under("families", arrays)
            families = Families(**related) if related else None
            for trait in entry["traits"]:
                own = {"without_components": arrays.get("covariates")} | _under(trait, arrays)
                kept: dict[str, Any] = {name: own.pop(name) for name in _STORED if name in own}
                if "components" in kept:
                    kept["by_fold"] = read_array(
                        self.path / _factors_file(index, trait), mapped=True
                    )
                if priors is not None and not KINDS[trait].of_spread:
                    kept["priors"] = priors
                covariance = DonorCovariance(**own, families=families)
                adjustments[trait] = Adjustment(covariance=covariance, **kept)
            donors = arrays["units"], arrays["columns"]
            for name in entry.get("names", [entry["name"]]):  # Several may have the same donors.
                groups.append(ScanGroup(name, entry["status"], *donors, adjustments))
        return groups

    @cached_property
    def traits(self) -> Path:
        shared = self.plan["shared_traits"]
        return self.store.path / "traits" / shared if shared else self.path / "traits"

    def group(self, name: str) -> ScanGroup:
        return next(group for group in self.groups if group.name == name)

    def cells(self, gene: Gene, group: ScanGroup) -> tuple[Expression, IntArray]:
        """Return a gene in a group's cells, and the scanned donors among that group's units."""
        own = self.store.group(group.name)
        expression = next(self.store.expression(gene.partition, gene.row, [own], *self._shares))
        return expression, group.units - own.units.start

    def expression(
        self, partition: int, groups: list[Group], rows: IntArray | None = None
    ) -> Iterator[Expression]:
        """Yield a partition's genes in some groups' cells, as this scan's traits took them."""
        return self.store.expression(partition, rows, groups, *self._shares)

    @property
    def _shares(self) -> tuple[float, float | None]:
        return self.plan["contamination"], self.plan["doublets"]

    def records(self, gene: Gene) -> Records:
        """Return a gene's traits for every unit of every group."""
        return self.records_of([gene])[0]

    def records_of(self, genes: Sequence[Gene]) -> Records:
        return gathered(genes, self.partition)

    def partition(self, index: int) -> Records:
        """Return the traits (genes, units) of a partition of the store, without reading them."""
        file = self.traits / part_name(index, TRAIT_SUFFIX)
        if not file.is_file():
            raise InputError(
                f"{self.folder.name}: its scan used the traits in {self.traits}, which are gone. "
                "Run the `varqtl map` command that wrote this folder again, with --overwrite."
            )
        return read_array(file, mapped=True)

    def stretch(self, neighbours: Sequence[Phenotype]) -> Stretch:
        """Return the variants in the windows of some phenotypes of one chromosome."""
        window, start = self.plan["window"], min(each.tss for each in neighbours)
        end = max(each.tss + each.span for each in neighbours)
        genotypes = self.holding(neighbours[0]).genotypes
        return genotypes.read(str(neighbours[0].chromosome), start - window, end + window)

    def by_part(self, rows: pd.DataFrame) -> list[tuple[int, pd.DataFrame]]:
        """Split rows that have a `gene_id` by the part of the scan that holds the gene."""
        parts = rows["gene_id"].map(self.windows.set_index("gene_id")["part"])
        return [(int(part), own) for part, own in rows.groupby(parts)]

    def genes_of(self, part: int, rows: pd.DataFrame) -> list[Gene]:
        wanted = set(rows["gene_id"])
        parts = self.loci.parts if self.loci and part >= len(self.parts) else self.parts
        return [gene for gene in parts[part] if gene.gene_id in wanted]

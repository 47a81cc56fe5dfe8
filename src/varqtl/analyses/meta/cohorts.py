"""A cohort's statistics, from its results folder or from the one file that it shares."""

import io
import json
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from varqtl import interrupts
from varqtl.analyses.cis.spec import MAP
from varqtl.analyses.joint.spec import JOINT
from varqtl.analyses.meta.spec import FEWEST_CARRIERS, SUFFIX
from varqtl.analyses.meta.stats import Scores, summarise
from varqtl.arrays import IntArray
from varqtl.errors import InputError
from varqtl.folder import tables
from varqtl.folder.columns import KEY
from varqtl.folder.folder import Folder, FolderView
from varqtl.folder.record import RECORD
from varqtl.progress import track
from varqtl.readers.files import local_path
from varqtl.scan.genotypes import Stretch
from varqtl.scan.opened import Gene, Scan
from varqtl.scan.scores import donors_parts, window_effects
from varqtl.scan.walk import MainTraits, walk
from varqtl.stats.regression.variants import tally
from varqtl.stats.traits.kinds import KINDS
from varqtl.stats.traits.leakage import is_faint
from varqtl.version import __version__

_FORMAT, _ABOUT = 1, "cohort.json"
_ROWS_PER_PIECE, _MOST_GENES = 200_000, 64
_PLACE = ["gene_id", "symbol", "chromosome", "tss", "strand", "span"]


class Piece(NamedTuple):
    """The tests of some neighbouring genes."""

    # `VARIANT`, and `af` and `ma_samples` of the whole cohort. Were those given for each test, the
    # difference between two tests could be the genotype of a donor whom only one has.
    sites: pd.DataFrame
    # `KEY`, n, dof, sd_y, the `DistancePrior`, whether leaks could be much of the trait (`faint`),
    # and the noise's `correlation` with each group's.
    tests: pd.DataFrame
    scores: pd.DataFrame  # the row of a `test`, that of a `site`, and `Scores`


def runs_of(chromosomes: pd.Series, sizes: pd.Series, most_rows: int) -> IntArray:
    """Number runs of neighbouring genes that have few enough rows. A gene with none gets −1."""
    runs, run, rows, genes, last = np.full(len(sizes), -1), -1, 0, 0, None
    for index, (chromosome, size) in enumerate(zip(chromosomes, sizes, strict=True)):
        if size:
            if chromosome != last or rows + size > most_rows or genes == _MOST_GENES:
                run, rows, genes = run + 1, 0, 0
            runs[index], rows, genes, last = run, rows + size, genes + 1, chromosome
    return runs


class Cohort(FolderView, ABC):
    path: Path

    @property
    @abstractmethod
    def about(self) -> dict[str, Any]:
        """Its scan's id, method and window, its genome, and its donors' number in each group."""

    @property
    @abstractmethod
    def genes(self) -> pd.DataFrame:
        """By `gene_id` in genome order: `_PLACE`, the `size` of its scores, and its `piece`."""

    @abstractmethod
    def statuses(self) -> pd.DataFrame:
        """Return `KEY` and `status`, as in its qtls.tsv."""

    @abstractmethod
    def sites(self, genes: Sequence[str]) -> Iterator[pd.DataFrame]:
        """Yield at least the sites of some genes."""

    @abstractmethod
    def pieces(self, genes: Sequence[str]) -> Iterator[Piece]:
        """Yield at least the tests of some neighbouring genes."""


class ScannedCohort(Cohort):
    def __init__(self, folder: Folder, groups: Sequence[str] = (), traits: Sequence[str] = ()):
        """By default it has all the scan's groups and traits."""
        super().__init__(folder, groups, traits)
        self.path, self.step, self.scan = folder.path, folder.require(MAP.name), Scan.of(folder)
        if folder.is_pooled:
            raise InputError(
                f"{folder.name}: this is a meta-analysis already. Combine its own cohorts with the "
                "new ones."
            )
        if self.step["edition"] < MAP.oldest:
            raise InputError(
                f"{folder.name}: its scan is from varqtl {self.step['varqtl_version']}, whose test "
                "gives other numbers. Run `varqtl map` on it again, with --overwrite."
            )
        self.groups = [each for each in self.step["groups"] if each["name"] in groups or not groups]
        scanned = dict.fromkeys(each["trait"] for each in self.step["hits"])
        self.traits = tuple(each for each in scanned if each in traits or not traits)

    @cached_property
    def about(self) -> dict[str, Any]:
        genome = self.step["inputs"]["genotypes"]
        return {
            "format": _FORMAT,
            "varqtl_version": __version__,
            "scan": self.step["id"],
            "method": self.step["method"],
            "window": self.scan.plan["window"],
            "genome": {name: genome.get(name) for name in ("build", "x_number")},
            "contamination": self.scan.plan["contamination"],
            "donors": len(self.scan.genotypes.samples),
            "groups": [{k: g[k] for k in ("name", "status", "donors")} for g in self.groups],
            "traits": self.traits,
            "typical_sd": float(np.nan_to_num(self._qtls(["sd_y"])["sd_y"].median())),
        }

    def _qtls(self, columns: list[str]) -> pd.DataFrame:
        rows = self.scan.qtls([*KEY, *columns])
        wanted = rows["group"].isin([each["name"] for each in self.groups])
        return rows[wanted & rows["trait"].isin(self.traits)]

    def statuses(self) -> pd.DataFrame:
        return self._qtls(["status"])

    @cached_property
    def genes(self) -> pd.DataFrame:
        sizes = self._qtls(["n_variants"]).groupby("gene_id")["n_variants"].sum()
        genes = self.scan.genes.reindex(columns=_PLACE, fill_value=0)
        genes["size"] = genes["gene_id"].map(sizes).fillna(0).astype(int)
        pieces = runs_of(genes["chromosome"], genes["size"], _ROWS_PER_PIECE)
        return genes.assign(piece=pieces).set_index(genes["gene_id"].to_numpy())

    @cached_property
    def _scanned(self) -> dict[str, Gene]:
        return {gene.gene_id: gene for part in self.scan.parts for gene in part}

    def sites(self, genes: Sequence[str]) -> Iterator[pd.DataFrame]:
        return (_sites(self.scan.stretch([self._scanned[gene]])) for gene in genes)

    def pieces(self, genes: Sequence[str]) -> Iterator[Piece]:
        own = [self._scanned[gene] for gene in genes]
        for part in dict.fromkeys(gene.part for gene in own):  # Its dosages fit in memory.
            yield from self._piece([gene for gene in own if gene.part == part])

    def _piece(self, genes: list[Gene]) -> Iterator[Piece]:
        scan, traits = self.scan, MainTraits(self.scan, self.traits)
        names, sites = [g["name"] for g in self.groups], _sites(stretch := scan.stretch(genes))
        distinct = ~sites.duplicated(["position", "ref", "alt"]).to_numpy()
        tests, rows, scores, parts = [], [], [], []
        for some in walk(scan, traits, genes, names, stretch):
            for key in traits.keys(group := some.group.name):
                prepared = traits.prepare(some, key)
                for gene, records, trait, window in zip(
                    some.phenotypes, some.records, prepared, some.windows, strict=True
                ):
                    if isinstance(trait, str) or not len(window.rows):
                        continue
                    interrupts.check()
                    regressors, effects, size = window_effects(trait, window)
                    carriers = tally(window.dosages, trait.used, window.called)[1]
                    usable = regressors.testable & (carriers >= FEWEST_CARRIERS)
                    if not (kept := usable[window.patterns] & distinct[window.rows]).any():
                        continue
                    found = summarise(trait.null, regressors, effects, size)
                    scores.append(np.array(found, np.float32)[:, window.patterns[kept]])
                    rows.append(window.rows[kept])
                    parts.append(donors_parts(trait, some))
                    about = {"n": trait.used.sum(), "dof": trait.null.dof, "sd_y": trait.sd * size}
                    (faint,) = is_faint(records, KINDS[str(key["trait"])], [some.group.units])
                    about |= trait.prior._asdict() | {"faint": faint}
                    tests.append({"group": group, **gene.labels, **key, **about})
        if tests:
            table = pd.DataFrame(tests)
            z = [each[Scores._fields.index("z")] for each in scores]
            table["correlation"] = _correlations(table, names, rows, z, parts, stretch)
            used, places = np.unique(np.concatenate(rows), return_inverse=True)
            columns = {"test": np.repeat(table.index, list(map(len, rows))), "site": places}
            columns |= zip(Scores._fields, np.hstack(scores), strict=True)
            yield Piece(sites.iloc[used].reset_index(drop=True), table, pd.DataFrame(columns))

    def export(self, path: Path) -> None:
        """Write a zip file of Parquet tables, so that anyone can see what it holds."""
        pieces = self.genes[self.genes["piece"] >= 0].groupby("piece")["gene_id"]
        with zipfile.ZipFile(path, "w") as archive:

            def add(name: str, rows: pd.DataFrame) -> None:
                table, file = pa.Table.from_pandas(rows, preserve_index=False), io.BytesIO()
                pq.write_table(table, file, **tables.parquet_options(table.schema, short=True))
                archive.writestr(zipfile.ZipInfo(f"{name}.parquet"), file.getvalue())

            archive.writestr(zipfile.ZipInfo(_ABOUT), json.dumps(self.about, indent=2))
            add("genes", self.genes)
            add("statuses", self.statuses())
            for number, genes in track(pieces, "Summarising the scan", pieces.ngroups):
                for turn, piece in enumerate(self.pieces(list(genes))):
                    for name, rows in piece._asdict().items():
                        add(f"{name}/{number}-{turn}", rows)


def _sites(stretch: Stretch) -> pd.DataFrame:
    called, sites = np.isfinite(stretch.dosages), stretch.variants.to_pandas()
    means = np.nanmean(stretch.dosages, axis=1, keepdims=True)
    af, carriers = tally(
        np.where(called, stretch.dosages, means), np.ones(called.shape[1], bool), called
    )
    return sites.assign(af=af, ma_samples=carriers)


def _correlations(
    tests: pd.DataFrame, groups: list[str], rows: list, z: list, parts: list, stretch: Stretch
) -> list[np.ndarray]:
    """Return each test's row of its gene's correlation between the groups."""
    found, places = np.ones((len(tests), len(groups))), pd.Index(groups).get_indexer(tests["group"])
    correlation = JOINT.part("stats.noise", "noise_correlation")
    for own in tests.groupby(["gene_id", "trait"]).indices.values() if len(groups) > 1 else ():
        scores = np.full((len(groups), len(stretch.positions)), np.nan)
        donors = np.zeros((len(groups), len(parts[0])))
        for test in own:
            scores[places[test], rows[test]], donors[places[test]] = z[test], parts[test]
        found[own] = correlation(donors, scores, stretch.dosages)[places[own]]
    return list(np.nan_to_num(found).round(4))


class ExportedCohort(Cohort):
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        super().__init__(self.path)

    @cached_property
    def _archive(self) -> zipfile.ZipFile:
        return zipfile.ZipFile(self.path)

    def _read(self, name: str) -> bytes:
        try:
            return self._archive.read(name)
        except (zipfile.BadZipFile, KeyError) as error:
            raise InputError(
                f"{self.path}: this is not a whole file from `varqtl export --format meta`. Name "
                "such a file or a results folder, or copy it again."
            ) from error

    def _table(self, name: str) -> pd.DataFrame:
        file = pq.ParquetFile(pa.BufferReader(self._read(f"{name}.parquet")))
        return file.read(use_threads=False).to_pandas(use_threads=False)

    @cached_property
    def about(self) -> dict[str, Any]:
        about = dict(json.loads(self._read(_ABOUT)))
        if about["format"] > _FORMAT:
            raise InputError(
                f"{self.path}: varqtl {about['varqtl_version']} wrote it, in a newer format. "
                "Upgrade varqtl."
            )
        return about

    @cached_property
    def genes(self) -> pd.DataFrame:
        return (genes := self._table("genes")).set_index(genes["gene_id"].to_numpy())

    def statuses(self) -> pd.DataFrame:
        return self._table("statuses")

    def _holding(self, genes: Sequence[str]) -> Iterator[str]:
        for number in self.genes.loc[list(genes), "piece"].unique():
            turn = 0
            while f"tests/{number}-{turn}.parquet" in self._archive.NameToInfo:
                yield f"{number}-{turn}"
                turn += 1

    def sites(self, genes: Sequence[str]) -> Iterator[pd.DataFrame]:
        return (self._table(f"sites/{name}") for name in self._holding(genes))

    def pieces(self, genes: Sequence[str]) -> Iterator[Piece]:
        for name in self._holding(genes):
            yield Piece(*(self._table(f"{table}/{name}") for table in Piece._fields))


def open_cohort(source: str | Path) -> Cohort:
    """Take a results folder, an export for `meta`, or the folder that holds one such export."""
    if (path := Path(source).expanduser()).is_file():
        return ExportedCohort(path)
    path = local_path(source, folder_allowed=True)
    if (path / RECORD).is_file():
        (folder := Folder(path)).check_whole()
        return ScannedCohort(folder)
    if len(files := sorted(path.glob(f"*{SUFFIX}"))) != 1:
        raise InputError(
            f"{source}: holds no results of varqtl, and {len(files)} files that end in {SUFFIX}. "
            "Name each cohort's results folder, or its file from `varqtl export --format meta`."
        )
    return ExportedCohort(files[0])

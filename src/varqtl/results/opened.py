"""The object that commands return: a results folder, read on request."""

from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from varqtl.analyses.cis.spec import NOMINAL
from varqtl.analyses.coloc import spec as coloc
from varqtl.analyses.contexts import spec as contexts
from varqtl.analyses.contexts.context import Context
from varqtl.analyses.control.spec import CONTROL_RATES
from varqtl.analyses.finemap import spec as finemap
from varqtl.analyses.fit.spec import CONFOUNDERS, FIT, FITS
from varqtl.analyses.trans import spec as trans
from varqtl.errors import InputError
from varqtl.folder import tables
from varqtl.folder.atomic import part_name
from varqtl.folder.folder import Folder
from varqtl.folder.record import RECORD
from varqtl.results.ownership import REPORT
from varqtl.results.steps import STEPS, TABLES
from varqtl.scan.opened import Scan
from varqtl.scan.store import Store

Choice = str | Sequence[str] | None
T = TypeVar("T")
_MOST_SHOWN = 30


def while_current(read: Callable[..., T]) -> Callable[..., T]:
    """Keep the last value of `read(results, ...)` until the folder or its fits change."""
    name = f"{read.__module__}.{read.__qualname__}"

    @wraps(read)
    def kept(results: "Results", *arguments: Any) -> T:
        memory: dict[str, tuple[Any, T]] = results._memory()
        if name not in memory or memory[name][0] != arguments:
            memory[name] = arguments, read(results, *arguments)
        return memory[name][1]

    return kept


class Results:
    """A results folder. Small tables are data frames; the large ones are read by what is asked.

    Wherever a method takes a `gene`, an id or a symbol will do. Each filter takes one name or
    a list of them. Every table is that of the folder as it is now.
    """

    def __init__(self, path: str | Path | Folder) -> None:
        self.folder = folder_of(path)
        self.path, self.name = self.folder.path, self.folder.name
        if not (self.path / RECORD).is_file():
            raise InputError(
                f"{self.name}: there is no {RECORD} here. Name a folder that varqtl wrote."
            )
        self._stamps: dict[Folder, Any] = {}
        self._kept: dict[str, Any] = {}

    def _memory(self) -> dict[str, Any]:
        """Return what has been read since a record behind these results last changed."""
        if not self._stamps or any(each.stamp() != was for each, was in self._stamps.items()):
            folders = (self.folder, *self.folder.linked_folders())
            self._kept, self._stamps = {}, {each: each.stamp() for each in folders}
        return self._kept

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return self.summary()

    @property
    def record(self) -> dict[str, Any]:
        """The content of run.json."""
        return self.folder.record()

    def check_whole(self) -> None:
        """Refuse results that have lost parts, here or with their fits."""
        self.folder.check_whole()
        for folder in self.folder.linked_folders():
            folder.check_whole(*FIT.files())

    def summary(self) -> str:
        """Say what was used, what was dropped and why, what was found, and where the files are."""
        lines: list[str] = []
        for name, kind in STEPS.items():
            if step := self.folder.finished(name):
                lines += [*kind.summary(step), ""]
            elif name in self.record:
                lines += [f"`{name}` has not finished. The same command continues it.", ""]
        names = (REPORT, *(table.file for table in TABLES), RECORD)
        files = [name for name in names if (self.path / name).exists()]
        return "\n".join([*lines, f"Files in {self.name}: {', '.join(files)}"])

    @property
    @while_current
    def store(self) -> Store:
        """The counts and cells behind the fits."""
        return Store(self.folder.fits_folder().path)

    @property
    @while_current
    def scan(self) -> Scan:
        """The genes, donors, traits and genotypes behind the QTLs."""
        self.folder.require("map")
        return Scan(self.path / "scan")

    @property
    def qtls(self) -> pd.DataFrame:
        """One row per group, gene and trait."""
        return tables.to_frame(pq.read_table(self.scan.path / "qtls.parquet"))

    @property
    def hits(self) -> pd.DataFrame:
        """The rows of `qtls` that pass the false discovery rate, the strongest first."""
        fdr = self.folder.require("map")["options"]["fdr"]
        passed = pq.read_table(self.scan.path / "qtls.parquet", filters=ds.field("qvalue") <= fdr)
        return tables.to_frame(passed).sort_values(
            ["p_beta", "neg_log_pvalue"], ascending=[True, False], ignore_index=True
        )

    @property
    def signals(self) -> pd.DataFrame:
        """The independent signals of each hit."""
        if not self.folder.require("map")["options"]["conditional"]:
            raise InputError(
                f"{self.name}: it has no signals. Run `varqtl map` with --conditional."
            )
        return tables.to_frame(pq.read_table(self.scan.path / "signals.parquet"))

    @property
    def credible_sets(self) -> pd.DataFrame:
        """The variants of each hit's 95% credible sets."""
        return tables.read_own(finemap.CREDIBLE_SETS, self._added("finemap") / finemap.FOLDER)

    @property
    def finemapped(self) -> pd.DataFrame:
        """How many credible sets each hit has, or why it has none."""
        return tables.read_own(finemap.FINEMAPPED, self._added("finemap") / finemap.FOLDER)

    @property
    def coloc(self) -> pd.DataFrame:
        """Each credible set against each GWAS."""
        self.folder.require("coloc")
        return tables.read_own(coloc.COLOC, self.path / coloc.FOLDER)

    @property
    def trans(self) -> pd.DataFrame:
        """The loci in trans that pass the scan's threshold. The hits are those of low `qvalue`."""
        return tables.read_own(trans.LOCI, self._added("trans") / trans.FOLDER)

    def gwas(self, name: str) -> pd.DataFrame:
        """Return a GWAS's effects per copy of ALT, in the windows that have a credible set."""
        files = {each["name"]: each["file"] for each in self.folder.require("coloc")["studies"]}
        return pd.read_parquet(
            self.path / coloc.FOLDER / files[self.choose("GWAS", name, [*files])]
        )

    def pips(self, group: Choice = None, gene: Choice = None, trait: Choice = None) -> pd.DataFrame:
        """Return every variant of the hits' windows, with its PIP and each set's Bayes factor."""
        self._check(pd.DataFrame(self.folder.require("map")["hits"]), group=group, trait=trait)
        path, genes = self._added("finemap") / finemap.PIPS.file, self._find(self.scan.genes, gene)
        return _read(path, genes, "part", group=group, trait=trait)

    def gene_ids(self, gene: Choice = None) -> list[str]:
        """Return the ids of some of the scan's genes, or of all."""
        genes = self._find(self.scan.genes, gene)
        return list((self.scan.genes if genes is None else genes)["gene_id"])

    def _added(self, step: str) -> Path:
        """Return the folder, if it has the step that `map` takes for an option of that name."""
        if step not in self.record:
            raise InputError(
                f"{self.name}: it has no such results. Run `varqtl map` with --{step}."
            )
        self.folder.require(step)
        return self.path

    @property
    def donors(self) -> pd.DataFrame:
        """One row per donor: their sample, whether they were used, their family, any doubt."""
        if not (file := self.scan.path / "donors.parquet").is_file():
            raise InputError(
                f"{self.name}: its scan is from a version that wrote no table of donors. Run "
                "`varqtl map` again, with --out or --overwrite."
            )
        return tables.to_frame(pq.read_table(file))

    @property
    def interactions(self) -> pd.DataFrame:
        """One row per context, level, group, gene and trait."""
        self._contexts()
        return tables.read_own(contexts.INTERACTIONS, self.path / contexts.FOLDER)

    def interaction_nominal(
        self,
        context: Choice = None,
        group: Choice = None,
        gene: Choice = None,
        trait: Choice = None,
    ) -> pd.DataFrame:
        """Return the interactions' statistics for every variant."""
        self._check(pd.DataFrame({"context": list(self._contexts())}), context=context)
        self._check(pd.DataFrame(self.folder.require("map")["hits"]), group=group, trait=trait)
        path, genes = (
            self.path / contexts.INTERACTION_NOMINAL.file,
            self._find(self.scan.genes, gene),
        )
        return _read(path, genes, "part", context=context, group=group, trait=trait)

    @while_current
    def context(self, name: str) -> Context:
        """Return the values, contrasts and traits behind a context's interactions."""
        keys = self._contexts()
        return Context.at(self.path, keys[self.choose("context", name, list(keys))])

    def _contexts(self) -> dict[str, str]:
        if contexts.CONTEXTS.name not in self.record:
            raise InputError(
                f"{self.name}: it has no interactions. Run `varqtl map` with --context."
            )
        return {
            e["name"]: e["key"] for e in self.folder.require(contexts.CONTEXTS.name)["contexts"]
        }

    @property
    def control(self) -> pd.DataFrame:
        """Each method's false positive rate in the negative control."""
        return tables.to_frame(
            tables.from_rows(CONTROL_RATES, self.folder.require("control")["rates"])
        )

    @property
    def comparison(self) -> pd.DataFrame:
        """The tests between conditions."""
        self.folder.require("compare")
        return tables.to_frame(pq.read_table(self.path / "comparison" / "comparison.parquet"))

    def fits(self, group: Choice = None, gene: Choice = None, donor: Choice = None) -> pd.DataFrame:
        """Return the fits, one row per group, gene and donor."""
        return self._fitted(FITS.file, gene, group=group, donor=donor)

    def confounders(self, group: Choice = None, gene: Choice = None) -> pd.DataFrame:
        """Return the confounder effects, one row per group, gene and term."""
        return self._fitted(CONFOUNDERS.file, gene, group=group)

    def nominal(
        self, group: Choice = None, gene: Choice = None, trait: Choice = None
    ) -> pd.DataFrame:
        """Return the statistics of every variant, one row per group, gene, trait and variant."""
        self._check(pd.DataFrame(self.folder.require("map")["hits"]), group=group, trait=trait)
        genes = self._find(self.scan.genes, gene)
        self.folder.check_whole(NOMINAL.file)
        return _read(self.path / NOMINAL.file, genes, "part", group=group, trait=trait)

    def _fitted(self, file: str, gene: Choice, **filters: Choice) -> pd.DataFrame:
        self._check(self.store.units, **filters)
        genes = self._find(self.store.genes, gene)
        Folder(self.store.path).check_whole(file)
        return _read(self.store.path / file, genes, "partition", **filters)

    def _check(self, known: pd.DataFrame, **filters: Choice) -> None:
        for kind, names in filters.items():
            for name in () if names is None else _listed(names):
                self.choose(kind, name, list(known[kind].unique()))

    def choose(self, kind: str, name: str, names: Sequence[str]) -> str:
        """Return `name` if it is one of the folder's groups, traits or donors."""
        if name not in names:
            shown = ", ".join(names[:_MOST_SHOWN]) + ", ..." * (len(names) > _MOST_SHOWN)
            raise InputError(f"{self.name}: it has no {kind} {name!r}. Choose from {shown}.")
        return name

    def _find(self, genes: pd.DataFrame, names: Choice) -> pd.DataFrame | None:
        if names is None:
            return None
        symbols = genes["symbol"]
        if self.folder.finished("map"):  # The annotation knows symbols that the counts may not.
            symbols = genes["gene_id"].map(self.scan.genes.set_index("gene_id")["symbol"])
        found = pd.Series(False, genes.index)
        for name in _listed(names):
            matches = genes["gene_id"] == name
            if not matches.any():
                matches = (symbols == name).fillna(False).astype(bool)
            if not matches.any():
                raise InputError(
                    f"{self.name}: no gene has the id or symbol {name!r}. Check its spelling."
                )
            found |= matches
        return genes[found]


def folder_of(source: str | Path | Folder | Results) -> Folder:
    if isinstance(source, Results):
        return source.folder
    return source if isinstance(source, Folder) else Folder(source)


def _listed(names: str | Sequence[str]) -> list[str]:
    return [str(name) for name in ([names] if np.isscalar(names) else names)]


def _read(path: Path, genes: pd.DataFrame | None, part: str, **filters: Choice) -> pd.DataFrame:
    """Read the rows that pass the filters, opening only the parts that hold the genes."""
    files = sorted(path.glob("part-*"))
    if genes is not None:
        filters["gene_id"] = list(genes["gene_id"])
        wanted = tuple(part_name(index, "") for index in genes[part].unique())
        files = [file for file in files if file.name.startswith(wanted)] or files[:1]
    condition = ds.scalar(True)
    for column, names in filters.items():
        if names is not None:
            condition &= ds.field(column).isin(_listed(names))
    return tables.to_frame(ds.dataset(files).to_table(filter=condition))

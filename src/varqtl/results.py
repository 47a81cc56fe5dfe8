"""The object that commands return: a results folder, read on request."""

import copy
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce, wraps
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from varqtl.analyses import TABLES, analyses_of
from varqtl.analyses.cis.spec import NOMINAL, QTLS
from varqtl.analyses.coloc.spec import COLOCALISE
from varqtl.analyses.contexts.spec import CONTEXTS, INTERACTION_NOMINAL
from varqtl.analyses.control.spec import CONTROL_RATES
from varqtl.analyses.finemap.spec import FINEMAPPED, PIPS, SHARED_WITH_MEAN
from varqtl.analyses.fit.spec import CONFOUNDERS, FITS
from varqtl.analyses.meta.spec import META
from varqtl.errors import InputError
from varqtl.folder import tables
from varqtl.folder.atomic import part_name
from varqtl.folder.columns import KEY, Table
from varqtl.folder.commit import REPORT
from varqtl.folder.folder import Folder
from varqtl.folder.record import RECORD
from varqtl.gene_results import GeneResults
from varqtl.options import flag
from varqtl.readers.genome import named_site, recorded_numbering
from varqtl.scan.opened import LOCI, Scan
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
    """`Results(path)` opens a results folder, and always gives its present content.

    Each `.tsv` table is an attribute that holds a data frame, as in `results.qtls`. The large
    tables have methods, which read only the rows that you ask for. Each filter takes one name or a
    list, and a gene may be given by id or symbol.
    """

    def __init__(self, path: "str | Path | Folder | Results") -> None:
        self.folder = folder_of(path)
        self.path, self.name = self.folder.path, self.folder.name
        if not self.folder.entries():
            for step in self.folder.waiting():
                self.folder.require(step)
            raise InputError(
                f"{self.name}: there is no {RECORD} here. Name a folder that varqtl wrote."
            )
        self.steps_taken: Sequence[str] = ()  # by the command that returned these results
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
        return copy.deepcopy(self.folder.record())

    def check_whole(self) -> None:
        """Refuse results that have lost parts, here or with their fits."""
        self.folder.check_whole()
        for folder in self.folder.linked_folders():
            folder.check_whole("fit")

    def summary(self, *steps: str) -> str:
        """Say what was used and what was left out, where the files are, and what was found.

        It is of all finished steps, or of those named.
        """
        analyses = analyses_of(self.folder.record())
        entries = {each.name: e for each in analyses if (e := self.folder.finished(each.name))}
        chosen = [each for each in analyses if each.name in entries.keys() & (steps or entries)]
        # The study-wide counts lead.
        accounts, findings = (
            [
                "\n".join(say(entries[each.name] | {"steps": entries}))
                for each in sorted(chosen, key=lambda each: each.name != "joint")
                if (say := each.part("show", part))
            ]
            for part in ("account", "summary")
        )
        names = [REPORT]
        for each in chosen:
            files = [table.file for table in each.tables]
            names += [name for name in files if name.endswith(".tsv")] or files[:1]
        files = [name for name in names if (self.path / name).exists()]
        accounts.append(f"Files in {self.name}: {', '.join(files) or RECORD}")
        for name in self.folder.waiting():
            accounts.append(f"A run of `{name}` has not finished. The same command continues it.")
        return "\n\n".join(filter(None, ["\n".join(filter(None, accounts)), *findings]))

    @property
    @while_current
    def store(self) -> Store:
        """The counts and cells behind the fits."""
        return Store(self.folder.fits_folder())

    @property
    @while_current
    def scan(self) -> Scan:
        """The genes, donors, traits and genotypes behind the QTLs."""
        return Scan.of(self.folder)

    def file(self, table: Table) -> Path:
        """Return a table's Parquet file or folder of parts, or say how to get that table."""
        analysis = TABLES[table.name][0]
        entry, asked_by = self.folder.finished(analysis.name), table.when or analysis.asked_by
        if table.lacking and not any(
            name.startswith(table.file) for name in (entry or {}).get("files", ())
        ):
            raise InputError(f"{self.name}: it has no {table.file}. {table.lacking}")
        if asked_by and not (entry and entry["options"].get(table.when, True)):
            raise InputError(
                f"{self.name}: it has no {table.name.replace('_', ' ')}. Run "
                f"`varqtl {analysis.command}` with {flag(asked_by)}."
            )
        entry = self.folder.require(analysis.name, analysis.command)
        if table.file != table.twin:
            name = f"{analysis.directory}/{table.twin}"
        else:
            self.folder.check_whole(analysis.name, under=(name := table.file))
        path = self.folder.home(analysis.name) / name
        if not path.exists() and name not in entry["files"]:
            raise InputError(
                f"{self.name}: it has no table of {table.name}, as varqtl "
                f"{entry['varqtl_version']} wrote it. Run `varqtl {analysis.command}` again, with "
                "--out or --overwrite."
            )
        return path

    def table(self, table: Table, where: ds.Expression | None = None) -> pd.DataFrame:
        """Return a small table, or those of its rows that pass a filter."""
        rows = pq.read_table(self.file(table), filters=where)
        return tables.to_frame(tables.declared(self._own(table), rows))

    def _own(self, table: Table) -> Table:
        """A meta-analysis adds columns to the scan's tables."""
        own = (each for each in META.tables if each.file == table.file and self.folder.is_pooled)
        return next(own, table)

    def passing(self, table: Table) -> pd.DataFrame:
        """Return the rows of a table that pass the false discovery rate of its step."""
        self.file(table)
        fdr = self.folder.require(TABLES[table.name][0].name)["options"]["fdr"]
        return self.table(table, ds.field("qvalue") <= fdr)

    def found(self, table: Table, rows: pd.DataFrame) -> pd.Series | None:
        """Tell which of a table's rows are findings, if it has a rule for that."""
        if table.shown.found:
            return rows.eval(table.shown.found).fillna(False).astype(bool)
        if "qvalue" not in rows:
            return None
        return rows["qvalue"] <= self.folder.require(TABLES[table.name][0].name)["options"]["fdr"]

    @while_current
    def small_tables(self) -> list[Table]:
        """Return the folder's small tables, but for any that is about individuals."""
        found = []
        for _, table in TABLES.values():
            if table.file != table.twin and "donor" not in table.schema.names:
                with suppress(InputError):
                    self.file(table)
                    found.append(self._own(table))
        return found

    def gene_tables(self) -> list[Table]:
        return [table for table in self.small_tables() if table.gene_columns]

    @property
    @while_current
    def genes(self) -> pd.DataFrame:
        """Each gene that a table names: its `gene_id`, `symbol`, `chromosome` and `tss`."""
        names = ["gene_id", "symbol", "chromosome", "tss"]
        found = [self.scan.genes[names]] if self.folder.finished("map") else []
        for table in self.gene_tables():
            for column in table.gene_columns:
                own = {column: "gene_id"}
                if column == "gene_id" and "symbol" in table.schema.names:
                    own["symbol"] = "symbol"
                rows = pq.read_table(self.file(table), columns=[*own], read_dictionary=[*own])
                distinct = rows.to_pandas().drop_duplicates(column).dropna(subset=column)
                found.append(distinct.astype(object).rename(columns=own))
        genes = pd.concat([each.astype(object) for each in found] or [pd.DataFrame()])
        genes = genes.reindex(columns=names).drop_duplicates("gene_id", ignore_index=True)
        return genes.astype({"tss": "Int64"}).assign(tss=lambda g: g["tss"].where(g["tss"] > 0))

    def gene(self, name: str) -> GeneResults:
        """Return a gene's rows of every small table, by the tables' names."""
        return GeneResults(self, name)

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in TABLES:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return self.table(TABLES[name][1])

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *TABLES})

    @property
    def qtls(self) -> pd.DataFrame:
        """One row per group, gene and trait."""
        return self._with_sharing(self.table(QTLS))

    @property
    def hits(self) -> pd.DataFrame:
        """The rows of `qtls` that pass the false discovery rate, the strongest first."""
        return self._with_sharing(self.passing(QTLS)).sort_values(
            ["p_beta", "neg_log_pvalue"], ascending=[True, False], ignore_index=True
        )

    def _with_sharing(self, qtls: pd.DataFrame) -> pd.DataFrame:
        if not self.folder.finished("finemap"):
            return qtls.assign(**{SHARED_WITH_MEAN.name: np.nan})
        mapped = self.table(FINEMAPPED, ds.field("context").is_null())
        return qtls.merge(mapped[[*KEY, SHARED_WITH_MEAN.name]], on=KEY, how="left")

    def gwas(self, name: str) -> pd.DataFrame:
        """Return a GWAS's effects per copy of ALT, in the windows that have a credible set."""
        files = self.folder.require(COLOCALISE.name)["studies"]
        name = self.choose("GWAS", name, list(dict.fromkeys(each["name"] for each in files)))
        directory = self.folder.home(COLOCALISE.name) / COLOCALISE.directory
        columns = ["chromosome", "position", "ref", "alt", "gwas_beta", "gwas_se"]
        own = (directory / each["file"] for each in files if each["name"] == name)
        return pd.concat((pd.read_parquet(f, columns=columns) for f in own), ignore_index=True)

    def pips(self, group: Choice = None, gene: Choice = None, trait: Choice = None) -> pd.DataFrame:
        """Return every variant of the hits' windows, with its PIP and each set's Bayes factor."""
        return self.by_part(PIPS, gene, group=group, trait=trait)

    def gene_ids(self, gene: Choice = None) -> list[str]:
        """Return the ids of some of the scan's genes, or of all."""
        genes = self._find(self.scan.windows, gene)
        return list((self.scan.genes if genes is None else genes)["gene_id"])

    def interaction_nominal(
        self,
        context: Choice = None,
        group: Choice = None,
        gene: Choice = None,
        trait: Choice = None,
    ) -> pd.DataFrame:
        """Return the interactions' statistics for every variant."""
        self.file(INTERACTION_NOMINAL)
        tested = self.folder.require(CONTEXTS.name)["options"]["context"]
        self._check(pd.DataFrame({"context": tested}), context=context)
        return self.by_part(INTERACTION_NOMINAL, gene, context=context, group=group, trait=trait)

    @property
    def control(self) -> pd.DataFrame:
        """Each method's false positive rate in the negative control."""
        return tables.to_frame(
            tables.from_rows(CONTROL_RATES, self.folder.require("control")["rates"])
        )

    def fits(self, group: Choice = None, gene: Choice = None, donor: Choice = None) -> pd.DataFrame:
        """Return the fits, one row per group, gene and donor."""
        return self._fitted(FITS.file, gene, group=group, donor=donor)

    def confounders(self, group: Choice = None, gene: Choice = None) -> pd.DataFrame:
        """Return the confounder effects, one row per group, gene and term."""
        return self._fitted(CONFOUNDERS.file, gene, group=group)

    def nominal(
        self,
        group: Choice = None,
        gene: Choice = None,
        trait: Choice = None,
        variant: Choice = None,
    ) -> pd.DataFrame:
        """Return the statistics of every variant, one row per group, gene, trait and variant.

        A `variant` is an id, CHR:POS or CHR:POS:REF:ALT. A site is faster to find than an id.
        """
        if variant is None:
            return self.by_part(NOMINAL, gene, group=group, trait=trait)
        numbering, genes = recorded_numbering(self.folder.require("map")), self.scan.genes
        sites = {name: named_site(name, numbering) for name in _listed(variant)}
        where, near = ds.field("variant").isin(list(sites)), pd.Series(False, genes.index)
        for site in filter(None, sites.values()):
            where |= reduce(operator.and_, (ds.field(name) == at for name, at in site.items()))
            offsets, reach = site["position"] - genes["tss"], self.scan.plan["window"]
            inside = offsets.between(-reach, reach + genes.get("span", 0))
            near |= inside & (genes["chromosome"] == site["chromosome"])
        if gene is None and all(sites.values()) and near.any():
            gene = list(genes["gene_id"][near])
        rows = self.by_part(NOMINAL, gene, where, group=group, trait=trait)
        if rows.empty and sites:
            raise InputError(
                f"{self.name}: none of these tests is of the variant {', '.join(sites)}. Check the "
                "id or the site. dropped_variants.parquet lists those that were left out."
            )
        return rows

    def by_part(
        self, table: Table, gene: Choice, where: ds.Expression | None = None, **filters: Choice
    ) -> pd.DataFrame:
        """Return some rows of a large table whose parts are those of the scan."""
        known = pd.DataFrame(self.folder.require("map")["hits"])
        if table is PIPS and self.scan.loci:
            groups = [group.name for group in self.scan.loci.groups]
            known = pd.concat([known, pd.DataFrame({"group": groups, "trait": LOCI})])
        self._check(known, **{name: filters.get(name) for name in ("group", "trait")})
        path, genes = self.file(table), self._find(self.scan.windows, gene)
        return _read(path, self._own(table).schema, genes, "part", filters, where)

    def _fitted(self, file: str, gene: Choice, **filters: Choice) -> pd.DataFrame:
        self._check(self.store.units, **filters)
        genes = self._find(self.store.genes, gene)
        self.store.folder.check_whole("fit", under=file)
        return _read(self.store.path / file, None, genes, "partition", filters)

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


def _read(
    path: Path,
    schema: pa.Schema | None,
    genes: pd.DataFrame | None,
    part: str,
    filters: dict[str, Choice],
    where: ds.Expression | None = None,
) -> pd.DataFrame:
    """Read the rows that pass the filters, opening only the parts that hold the genes."""
    files = sorted(path.glob("part-*"))
    if genes is not None:
        filters["gene_id"] = list(genes["gene_id"])
        wanted = tuple(part_name(index, "") for index in genes[part].unique())
        files = [file for file in files if file.name.startswith(wanted)] or files[:1]
    condition = ds.scalar(True) if where is None else where
    for column, names in filters.items():
        if names is not None:
            condition &= ds.field(column).isin(_listed(names))
    return tables.to_frame(ds.dataset(files, schema).to_table(filter=condition))

"""Look the scan's hits up in each study, and keep what an earlier run found for the same hits."""

import json
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from varqtl.analyses.replicate import studies, verdicts
from varqtl.analyses.replicate.proxies import VARIANT, LeadFinder, ProxyFinder
from varqtl.analyses.replicate.spec import (
    REPLICATE,
    REPLICATION,
    REPLICATION_RATES,
    ReplicateOptions,
    StudyFiles,
)
from varqtl.analyses.replicate.studies import Given
from varqtl.errors import InputError
from varqtl.folder import tables
from varqtl.folder.analysis import Request
from varqtl.folder.atomic import write_json
from varqtl.folder.columns import KEY
from varqtl.folder.fingerprints import describe_files
from varqtl.folder.folder import Folder
from varqtl.folder.steps import Facts, Workspace
from varqtl.readers.genome import recorded_genome, recorded_numbering
from varqtl.readers.gwas import SITE, Chain
from varqtl.readers.gwas.qtl_files import QtlFile
from varqtl.readers.gwas.qtl_rows import Wanted, look_up
from varqtl.readers.naming import read_group_pairs
from varqtl.results import Results

_PROBES = 200
_OURS = [*KEY, "symbol", "variant", "beta", "se"]


def request(folder: Folder, files: StudyFiles, afresh: bool) -> Request:
    """Add some studies to those of a folder, or with `afresh` put them in their place."""
    scan, results = folder.require("map"), Results(folder)
    if not any(each["hits"] for each in scan["hits"]):
        raise InputError(
            f"{folder.name}: its scan has no hits to look up. Raise its --fdr for some."
        )
    chain = None
    if files.chain is not None:
        path = Chain(files.chain, recorded_numbering(scan)).path.absolute()
        chain = [str(path), studies.digest_of([str(path)])]
    pairs = [] if files.groups is None else read_group_pairs(files.groups, "study")
    for group, *_ in pairs:
        results.choose("group", group, [each["name"] for each in scan["groups"]])
    table = str(Path(files.groups).absolute()) if isinstance(files.groups, str | Path) else None
    before = None if afresh else folder.finished(REPLICATE.name)
    held, opened = dict(before["options"]["studies"]) if before else {}, dict[str, Any]()
    for names, given, frame in studies.describe(files.study):
        if given["digest"] == scan["id"]:
            raise InputError(f"{given['paths'][0]}: this is the scan itself. Give another study.")
        if (other := studies.results_in(given["paths"])) and _scans(folder) & _scans(other):
            raise InputError(
                f"{other.name}: it has a cohort in common with {folder.name}, whose hits would "
                "replicate in it by construction. Give a study of other donors."
            )
        # It takes the place of one with the same content or files, or of one that is named alike.
        for name, each in list(held.items()):
            same = each["digest"] == given["digest"] or each["given"] == given["given"] != []
            if same or (names == [name] != ["study"] and name not in opened):
                del held[name]
                opened.pop(name, None)
        name = studies.free_name(names, held)
        own = [pair[:2] for pair in pairs if pair[2] in ("", name)]
        held[name] = given | {"chain": chain, "groups": own, "table": table}
        opened[name] = studies.open_study(name, given, frame, results.hits[["gene_id", "symbol"]])
        for file in opened[name]:
            _check(file, None if chain else recorded_genome(scan).get("build"))
    if not opened:
        raise InputError("--study is missing. Give a results folder, or a file of statistics.")
    options = ReplicateOptions(scan["options"]["fdr"], held)
    return Request(REPLICATE, options, opened=opened, afresh=afresh)


def _scans(folder: Folder) -> set[str]:
    step = folder.require("map")
    return {step["id"], *(each["scan"] for each in step.get("cohorts", ()))}


def _check(file: QtlFile, build: str | None) -> None:
    if "position" in file.columns and file.build and build and file.build != build:
        raise InputError(
            f"{file.name}: it is on genome build {file.build}, and the scan is on {build}. Give "
            f"--chain with a liftOver chain from {file.build} to {build}."
        )


def run(options: ReplicateOptions, work: Workspace) -> Facts:
    search, saved = _Search(work), work.scratch("studies")
    found, rates, facts = [], [], []
    for number, (name, given) in enumerate(options.studies.items()):
        if not (mark := saved.part(number, ".json")).exists():
            rows, own = search.study(name, given)
            tables.write_frame(rows, saved.part(number))
            write_json(own, mark)
        rows, own = pd.read_parquet(saved.part(number)), json.loads(mark.read_text("utf-8"))
        own_rates = list(verdicts.rates(rows.merge(search.errors), own["selected"]))
        untested = rows.loc[rows["status"] == "not_tested", "reason"]
        own |= {
            "statuses": rows["status"].value_counts().to_dict(),
            "reasons": untested.value_counts().to_dict(),
            "proxies": int(rows["proxy"].notna().sum()),
            "rates": [each for each in own_rates if "group" not in each],
        }
        found += rows.to_dict("records")
        rates += own_rates
        facts.append(own)
    work.write(REPLICATION, tables.from_rows(REPLICATION, found))
    work.write(REPLICATION_RATES, tables.from_rows(REPLICATION_RATES, rates))
    return {"hits": len(search.hits), "studies": facts}


@dataclass(frozen=True)
class _Search:
    work: Workspace

    @cached_property
    def results(self) -> Results:
        return Results(self.work.folder)

    @cached_property
    def hits(self) -> pd.DataFrame:
        return self.results.hits

    @property
    def errors(self) -> pd.DataFrame:
        """`se` widens with the p-value, where the interval tells the error itself."""
        hits = self.hits
        reach = np.minimum(hits["beta"] - hits["beta_low"], hits["beta_high"] - hits["beta"])
        return hits[KEY].assign(error=np.fmin(hits["se"], reach / 1.96))

    @cached_property
    def variants(self) -> pd.DataFrame:
        """What `ProxyFinder` writes, with each `gene`'s row and each distinct `site`'s number."""
        scan, parts = self.results.scan, self.work.scratch("proxies")
        genes = self.hits["gene_id"].unique()
        kind = LeadFinder if self.work.folder.is_pooled else ProxyFinder
        finder = kind(scan, frozenset(genes[:: -(-len(genes) // _PROBES)]), parts)
        tasks = scan.by_part(self.hits[["gene_id", "variant"]])
        self.work.executor.complete(finder, tasks, lambda t: parts.part(t[0]), "Finding proxies")
        rows = pd.concat([pd.read_parquet(parts.part(p)) for p, _ in tasks], ignore_index=True)
        return self._numbered(rows).assign(site=rows.groupby(SITE, sort=False).ngroup())

    def _numbered(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(
            gene=pd.Index(self.results.scan.genes["gene_id"]).get_indexer(rows["gene_id"])
        )

    def study(self, name: str, given: Given) -> tuple[pd.DataFrame, Facts]:
        scan, step = self.work.folder.require("map"), self.work.before.finished(REPLICATE.name)
        basis = [scan["id"], scan["options"]["fdr"], REPLICATE.edition]
        old = None
        if step and step["options"]["studies"].get(name) == given:
            old = next(each for each in step["studies"] if each["name"] == name)
        files = (self.work.opened.get(REPLICATE.name) or {}).get(name)
        if old and old["basis"] == basis and not self.work.on_new_ground:
            return self._earlier(name), old
        if files is None and studies.is_unchanged(given):
            files = studies.open_study(name, given, None, self.hits[["gene_id", "symbol"]])
        if files and len(self.hits):
            rows, facts = self._read(name, given, files)
            return rows, facts | {"name": name, "basis": basis}
        # Hits that have kept their lead variant can still be answered.
        kept = self._earlier(name).drop(columns=["symbol", "beta", "se"])
        rows = self.hits[_OURS].merge(kept, how="left").assign(study=name)
        rows.loc[rows["status"].isna(), ["status", "reason"]] = "not_tested", "not_read"
        facts = old or {"name": name, "rows": 0, "pairs": [], "selected": False, "notes": []}
        return verdicts.with_statuses(rows), facts | {"basis": None}

    def _earlier(self, name: str) -> pd.DataFrame:
        if not self.work.before.finished(REPLICATE.name):
            return REPLICATION.schema.empty_table().to_pandas()
        rows = Results(self.work.before).table(REPLICATION)
        return rows[rows["study"] == name]

    def _read(self, name: str, given: Given, files: list[QtlFile]) -> tuple[pd.DataFrame, Facts]:
        scan, variants = self.work.folder.require("map"), self.variants
        candidates, genes = variants[variants["lead"] != ""], self.results.scan.genes
        windows = variants.loc[variants["lead"] == "", "gene"].value_counts()
        is_folder = studies.results_in(given["paths"]) is not None
        wanted = Wanted(
            genes[["gene_id", "symbol"]],
            variants.drop_duplicates("site")[VARIANT].reset_index(drop=True),
            candidates[["gene", "site"]],
            windows.index.to_numpy(),
            recorded_numbering(scan),
            given["chain"] and Path(given["chain"][0]),
        )
        if not is_folder:
            self.work.unread.append(describe_files(map(Path, given["paths"])))
        listed = verdicts.together(
            self.work.executor.run(partial(look_up, wanted), files, f"Reading {name}")
        )
        where = files[0].name if len(files) == 1 else given["given"][0]
        verdicts.check_fit(where, listed, genes, windows, bool(given["chain"]))
        ours = [each["name"] for each in scan["groups"] if each["status"] is None]
        table = [pair for pair in given["groups"] if pair[0] in ours]
        pairs = verdicts.pair_groups(where, ours, listed, table)
        asked = verdicts.Asked(
            self._numbered(self.hits[_OURS]), candidates[["gene", "lead", "site", "variant", "r"]]
        )
        selected = all(each.is_selected for each in files) or asked.is_selected(listed)
        selected &= not is_folder
        rows = asked.judge(where, listed, pairs, selected).assign(study=name)
        facts = {"rows": None if is_folder else listed.counts["rows"], "selected": selected}
        return rows, facts | {"pairs": pairs, "notes": listed.notes}

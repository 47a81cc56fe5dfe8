"""Test the contexts that a folder still lacks, and write the table of all that it has."""

import dataclasses
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from varqtl.analyses.contexts.context import Context
from varqtl.analyses.contexts.contrasts import Definition
from varqtl.analyses.contexts.covariates import write_covariates
from varqtl.analyses.contexts.kinds import Columns, define_contexts
from varqtl.analyses.contexts.levels import with_own_effects
from varqtl.analyses.contexts.spec import (
    CONTEXTS,
    INTERACTION_NOMINAL,
    INTERACTIONS,
    KEY,
    ContextOptions,
)
from varqtl.analyses.contexts.trait_files import write_traits
from varqtl.folder import tables
from varqtl.folder.analysis import Request
from varqtl.folder.atomic import Parts, remove, write_array, write_json
from varqtl.folder.steps import Facts, Workspace
from varqtl.options import STATED
from varqtl.results import Results
from varqtl.scan.inputs import Donors, PlannedScan
from varqtl.scan.opened import Scan
from varqtl.scan.recall import donors_of
from varqtl.scan.scanner import PartScanner
from varqtl.scan.walk import Traits
from varqtl.stats.permutation.scan import WindowTest
from varqtl.stats.regression.pvalues import qvalues
from varqtl.version import __version__
from varqtl.wording import counted


def request(asked: ContextOptions, planned: PlannedScan) -> Request:
    """Check some contexts, and add them to the folder's. One that is named again is replaced."""
    donors = planned.inputs or donors_of(planned.folder)
    columns = Columns.of(planned.source, donors.subjects)
    new = define_contexts(asked, columns, donors, planned.options.as_record())
    held = (planned.folder.finished(CONTEXTS.name) or {}).get("contexts", ())
    plans = {each["name"]: each for each in (*held, *map(_plan, new))}
    references = {name: each["reference"] for name, each in plans.items() if each["reference"]}
    stated = ([name for name, each in plans.items() if each["stated"] == kind] for kind in STATED)
    return Request(CONTEXTS, ContextOptions(list(plans), references, asked.fdr, *stated))


def run(options: ContextOptions, work: Workspace) -> Facts:
    scan, keys = Scan.of(work.folder), _kept(options, work)
    if new := [name for name in options.context if name not in keys]:
        donors = donors_of(work.folder, work.opened.get("map"))
        source = None if scan.plan["method"] == "bulk" else scan.store
        references = {k: v for k, v in (options.reference or {}).items() if k in new}
        own = dataclasses.replace(options, context=new, reference=references)
        of_scan = work.folder.require("map")["options"]
        for each in define_contexts(own, Columns.of(source, donors.subjects), donors, of_scan):
            keys[each.name] = _key(each)
            _test(each, Context(scan, keys[each.name]), donors, work)
    contexts = [Context(scan, keys[name]) for name in options.context]
    (nominal := work.root / INTERACTION_NOMINAL.file).mkdir(exist_ok=True)
    for context in contexts:
        for file in sorted((context.path / "nominal").glob("part-*")):
            file.replace(nominal / f"{file.stem}-{context.path.name}{file.suffix}")
        remove(context.path / "nominal")
    rows = [pq.ParquetFile(context.path / INTERACTIONS.twin).read() for context in contexts]
    work.write(INTERACTIONS, pa.concat_tables(tables.declared(INTERACTIONS, each) for each in rows))
    return {"contexts": [_facts(context, options.fdr) for context in contexts]}


def _kept(options: ContextOptions, work: Workspace) -> dict[str, str]:
    """Take over the contexts that the folder has tested in just this way, and return their keys."""
    earlier, keys = work.before.finished(CONTEXTS.name), {}
    for each in earlier["contexts"] if earlier and not work.on_new_ground else ():
        name = each["name"]
        stated = next((kind for kind in STATED if name in getattr(options, kind)), None)
        if (each["reference"], each["stated"]) == ((options.reference or {}).get(name), stated):
            keys[name] = each["key"]
    files = earlier["files"] if earlier else ()
    work.keep(file for file in files if any(key in file for key in keys.values()))
    return keys


def scanned(results: Results) -> Iterator[tuple[Traits, pd.DataFrame]]:
    """Yield each context and its hits, for the analyses that go on from there."""
    hits = results.passing(INTERACTIONS)
    for name, context in Context.all_of(results.scan).items():
        yield context, hits[hits["context"] == name]


def _plan(context: Definition) -> dict[str, Any]:
    names = ("name", "kind", "levels", "reference", "stated", "traits", "notes")
    fields = {name: getattr(context, name) for name in names}
    return fields | {"contrasts": [dataclasses.asdict(each) for each in context.contrasts]}


def _key(context: Definition) -> str:
    """Return the name of a context's folder, which follows all that its results depend on."""
    digest = xxhash.xxh3_64(json.dumps([_plan(context), __version__]).encode())
    digest.update(np.ascontiguousarray(context.values).data)
    return digest.hexdigest()


def _test(definition: Definition, context: Context, donors: Donors, work: Workspace) -> None:
    if (context.path / INTERACTIONS.twin).exists():
        return
    scan, options = context.scan, work.folder.require("map")["options"]
    context.path.mkdir(parents=True, exist_ok=True)
    write_array(definition.values, context.path / "values.npy")
    write_json(_plan(definition), context.path / "plan.json")
    write_traits(context, work.executor)
    write_covariates(context, donors, options["pcs"], work.executor)
    scanner = PartScanner(
        scan,
        context,
        WindowTest(options["permutations"], options["test"]),
        options["seed"],
        (INTERACTION_NOMINAL, INTERACTIONS),
        Parts(context.path / "nominal").start(),
        work.scratch(context.path.name),
    )
    label = f"Scanning {counted(sum(map(len, scan.parts)), 'gene')} against {definition.name}"
    leads = scanner.run(scan.parts, work.executor, label).to_pandas()
    rows = _all_rows(context, with_own_effects(context, leads, work))
    tables.write_parquet(tables.build(INTERACTIONS, rows), context.path / INTERACTIONS.twin)


def _all_rows(context: Context, leads: pd.DataFrame) -> pd.DataFrame:
    """Return a row for every contrast and for every gene and trait of the scan, with q-values."""
    names = ["group", "gene_id", "symbol", "trait", "method", "status"]
    main = context.scan.qtls(names)
    main = main[main["trait"].isin(context.plan["traits"])].rename(columns={"status": "main"})
    contrasts = pd.DataFrame(context.plan["contrasts"]).rename(columns={"status": "untested"})
    rows = contrasts[["group", "level", "reference", "untested"]].merge(main, on="group")
    rows = rows.assign(context=context.plan["name"])
    rows = rows.merge(leads.drop(columns=["symbol", "method", "reference"]), on=KEY, how="left")
    status = rows.pop("status")
    # A gene that no part holds has the scan's own reason, such as a position that is not known.
    for reason in (rows.pop("untested"), rows.pop("main")):
        status = status.where(status.notna(), reason)
    families = rows.groupby(["group", "level", "trait"], dropna=False)["p_beta"]
    return rows.assign(
        status=status, qvalue=families.transform(lambda pvalues: qvalues(pvalues.to_numpy(float)))
    )


def _facts(context: Context, fdr: float) -> dict[str, Any]:
    rows = pd.read_parquet(
        context.path / INTERACTIONS.twin, columns=[*KEY, "status", "n_variants", "qvalue"]
    )
    rows = rows.assign(tested=rows["status"] == "tested", hits=rows["qvalue"] <= fdr)
    tally = (
        rows.fillna({"level": ""}).groupby(["group", "level", "trait"])[["tested", "hits"]].sum()
    )
    contrasts = []
    for index, each in enumerate(context.contrasts):
        facts = {k: v for k, v in dataclasses.asdict(each).items() if k not in ("codes", "first")}
        own = tally.loc[each.group, each.level or ""].to_dict()
        contrasts.append(facts | own | (context.counts(index) if each.status is None else {}))
    main = context.scan.qtls([*KEY[2:], "n_variants"])
    both = rows.merge(main, on=KEY[2:], suffixes=("", "_main"))
    untested = rows[~rows["tested"]].groupby("trait", sort=False)["status"]
    return context.plan | {
        "key": context.path.name,
        "contrasts": contrasts,
        "collinear": int((both["n_variants_main"] - both["n_variants"]).clip(lower=0).sum()),
        "untested": {trait: statuses.value_counts().to_dict() for trait, statuses in untested},
    }

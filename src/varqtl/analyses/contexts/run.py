"""Test the contexts that a folder still lacks, and write the table of all that it has."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import xxhash

from varqtl.analyses.contexts.context import Context, ContextTraits
from varqtl.analyses.contexts.contrasts import Definition
from varqtl.analyses.contexts.covariates import write_covariates
from varqtl.analyses.contexts.spec import (
    CONTEXTS,
    FOLDER,
    INTERACTION_NOMINAL,
    INTERACTIONS,
    KEY,
    ROWS,
)
from varqtl.analyses.contexts.trait_files import write_traits
from varqtl.folder import tables
from varqtl.folder.atomic import Parts, atomic, remove
from varqtl.folder.executors import Executor
from varqtl.folder.folder import Folder
from varqtl.options import ContextOptions
from varqtl.results.ownership import clear
from varqtl.scan.inputs import ScanInputs
from varqtl.scan.walk import TESTS_AS_ONE, PartScanner, small_windows
from varqtl.stats.permutation.scan import WindowTest
from varqtl.stats.regression.pvalues import qvalues
from varqtl.version import __version__
from varqtl.wording import counted


def contexts_step(
    asked: list[Definition], fdr: float, inputs: ScanInputs, folder: Folder, executor: Executor
) -> None:
    """Add contexts to a finished scan. One that is named again, but read otherwise, is replaced."""
    with folder.locked():
        held = {
            each["name"]: each for each in (folder.entry(CONTEXTS.name) or {}).get("contexts", ())
        }
        plans = held | {each.name: _plan(each) | {"key": _key(each)} for each in asked}
        if not plans:
            return
        keys = {name: each["key"] for name, each in plans.items()}
        with folder.step(CONTEXTS, _options(plans, fdr), {}) as step:
            if step.finished and keys == {name: each["key"] for name, each in held.items()}:
                return
            for each in asked:
                _test(each, Context.at(folder.path, keys[each.name]), inputs, executor)
            contexts = [Context.at(folder.path, key) for key in keys.values()]
            step.reopen()
            _publish(contexts, folder.path)
            step.finish(contexts=[_facts(context, fdr) for context in contexts])
            for path in (folder.path / FOLDER).iterdir():
                if path.is_dir() and path.name not in keys.values():
                    clear(path)


def _options(plans: dict[str, Any], fdr: float) -> ContextOptions:
    """Return the options of one command that would test all these contexts."""
    references = list(dict.fromkeys(filter(None, (each["reference"] for each in plans.values()))))
    stated = (
        [name for name, each in plans.items() if each["stated"] == kind]
        for kind in ("categorical", "numeric")
    )
    return ContextOptions(list(plans), references or None, fdr, *stated)


def _plan(context: Definition) -> dict[str, Any]:
    names = ("name", "kind", "levels", "reference", "stated", "traits", "notes")
    fields = {name: getattr(context, name) for name in names}
    return fields | {"contrasts": [dataclasses.asdict(each) for each in context.contrasts]}


def _key(context: Definition) -> str:
    """Return the name of a context's folder, which follows all that its results depend on."""
    digest = xxhash.xxh3_64(json.dumps([_plan(context), __version__]).encode())
    digest.update(np.ascontiguousarray(context.values).data)
    return digest.hexdigest()


def _test(definition: Definition, context: Context, inputs: ScanInputs, executor: Executor) -> None:
    if (context.path / ROWS).exists():
        return
    context.path.mkdir(parents=True, exist_ok=True)
    with atomic(context.path / "values.npy") as temporary, temporary.open("wb") as file:
        np.save(file, definition.values)
    with atomic(context.path / "plan.json") as temporary:
        temporary.write_text(json.dumps(_plan(definition), indent=2), encoding="utf-8")
    write_traits(context, executor)
    write_covariates(context, inputs, executor)
    scan, options = context.scan, inputs.options
    nominal, leads = (Parts(context.path / name).start() for name in ("nominal", "leads"))
    test = WindowTest(options.permutations, options.test)
    scanner = PartScanner(scan, ContextTraits(context), test, options.seed, nominal, leads)
    label = f"Scanning {counted(sum(map(len, scan.parts)), 'gene')} against {definition.name}"
    tests = small_windows(scan) * len(context.tested) * len(definition.traits) // TESTS_AS_ONE
    small_tests = tests // sum(group.status is None for group in scan.groups)
    executor.run(scanner, leads.missing(len(scan.parts)), label, small_tests)
    nominal.finish()
    rows = _all_rows(context, tables.read_parts(INTERACTIONS, leads).to_pandas())
    tables.write_parquet(tables.build(INTERACTIONS, rows), context.path / ROWS)
    remove(leads.final)


def _all_rows(context: Context, leads: pd.DataFrame) -> pd.DataFrame:
    """Return a row for every contrast and for every gene and trait of the scan, with q-values."""
    names = ["group", "gene_id", "symbol", "trait", "method", "status"]
    main = pd.read_parquet(context.scan.path / "qtls.parquet", columns=names)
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


def _publish(contexts: list[Context], folder: Path) -> None:
    nominal = folder / INTERACTION_NOMINAL.file
    nominal.mkdir(exist_ok=True)
    for context in contexts:
        for file in sorted((context.path / "nominal").glob("part-*")):
            file.replace(nominal / f"{file.stem}-{context.path.name}{file.suffix}")
    keys = tuple(context.path.name for context in contexts)
    for file in nominal.glob("part-?????-*.parquet"):
        if not file.stem.endswith(keys):
            file.unlink()
    rows = pq.ParquetDataset([context.path / ROWS for context in contexts]).read()
    tables.write_both(INTERACTIONS, rows, folder, folder / FOLDER)


def _facts(context: Context, fdr: float) -> dict[str, Any]:
    rows = pd.read_parquet(context.path / ROWS, columns=[*KEY, "status", "n_variants", "qvalue"])
    rows = rows.assign(tested=rows["status"] == "tested", hits=rows["qvalue"] <= fdr)
    tally = (
        rows.fillna({"level": ""}).groupby(["group", "level", "trait"])[["tested", "hits"]].sum()
    )
    contrasts = []
    for index, each in enumerate(context.contrasts):
        facts = {k: v for k, v in dataclasses.asdict(each).items() if k not in ("codes", "first")}
        own = tally.loc[each.group, each.level or ""].to_dict()
        contrasts.append(facts | own | (context.counts(index) if each.status is None else {}))
    main = pd.read_parquet(context.scan.path / "qtls.parquet", columns=[*KEY[2:], "n_variants"])
    both = rows.merge(main, on=KEY[2:], suffixes=("", "_main"))
    untested = rows[~rows["tested"]].groupby("trait", sort=False)["status"]
    return context.plan | {
        "key": context.path.name,
        "contrasts": contrasts,
        "collinear": int((both["n_variants_main"] - both["n_variants"]).clip(lower=0).sum()),
        "untested": {trait: statuses.value_counts().to_dict() for trait, statuses in untested},
    }

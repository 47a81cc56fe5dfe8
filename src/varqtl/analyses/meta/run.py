"""Combine cohorts into the tables of a scan."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import xxhash

from varqtl.analyses.cis.spec import DRIVER_LEVEL, DRIVERS
from varqtl.analyses.joint.spec import JOINT, JointOptions
from varqtl.analyses.meta.cohorts import Cohort, open_cohort
from varqtl.analyses.meta.parts import PartPooler
from varqtl.analyses.meta.plan import Plan, plan_cohorts
from varqtl.analyses.meta.spec import (
    AT_LEADS,
    COHORT_EFFECTS,
    META,
    NOISE,
    POOLED_NOMINAL,
    POOLED_QTLS,
    SUFFIX,
    CohortFiles,
    MetaOptions,
)
from varqtl.errors import InputError
from varqtl.folder import tables
from varqtl.folder.accounts import gene_account
from varqtl.folder.analysis import POOLED, Request
from varqtl.folder.atomic import Parts, write_json
from varqtl.folder.columns import KEY
from varqtl.folder.fingerprints import describe_files, describe_table
from varqtl.folder.folder import Folder
from varqtl.folder.steps import Facts, Workspace
from varqtl.options import Running, paths_of
from varqtl.readers.naming import read_group_pairs
from varqtl.scan.opened import Gene
from varqtl.stats.regression.pvalues import adaptive_qvalues, qvalues
from varqtl.stats.traits.kinds import DISPERSION, VARIANCE
from varqtl.wording import counted


def requests(
    sources: Any, folder: Folder, files: CohortFiles, options: MetaOptions, running: Running
) -> list[Request]:
    """Open and check the cohorts, which are a list or are given by name."""
    if folder.entries() and not folder.is_pooled:
        raise InputError(f"{folder.name}: it holds results of one cohort. Choose another --out.")
    given = list(sources.values() if isinstance(sources, Mapping) else paths_of(sources))
    opened = [open_cohort(os.fspath(each)) for each in given]
    if len(opened) < 2:
        raise InputError("A meta-analysis needs two cohorts or more. Name each one's results.")
    names = list(map(str, sources)) if isinstance(sources, Mapping) else _names(opened)
    table = [] if files.groups is None else read_group_pairs(files.groups, "cohort")
    plan = plan_cohorts(dict(zip(names, opened, strict=True)), table)
    abouts = json.dumps([names, [each.about for each in opened]])
    own = {
        "paths": [str(each.path) for each in opened],
        "digest": xxhash.xxh3_128_hexdigest(abouts.encode()),
    }
    genomes = [each.about["genome"] for each in opened]
    inputs = {"cohorts": own | next((g for g in genomes if g["build"]), genomes[0])}
    if files.groups is not None:
        inputs["groups"] = describe_table(files.groups)
    joint = [Request(JOINT, JointOptions(options.fdr))] * (JOINT.name not in running.drop)
    return [Request(META, options, inputs, plan, running.overwrite), *joint]


def _names(cohorts: list[Cohort]) -> list[str]:
    """Name each cohort for the last part of its path that tells it from all the others."""
    paths = [Path(str(each.path.resolve()).removesuffix(SUFFIX)).parts for each in cohorts]
    for depth in range(1, min(map(len, paths)) + 1):
        if len(set(names := [each[-depth] for each in paths])) == len(paths):
            return names
    return [f"{each[-1]}{number}" for number, each in enumerate(paths, 1)]


def run(options: MetaOptions, work: Workspace) -> Facts:
    plan: Plan = work.opened[META.name]
    cohorts, genes, groups = plan.cohorts, plan.genes, plan.group_entries()
    work.unread.append(describe_files(c.path for c in cohorts.values() if c.path.is_file()))
    at_leads, noise = (Parts(work.directory / name).start() for name in (AT_LEADS, NOISE))
    nominal, leads, sites = work.parts(POOLED_NOMINAL), work.scratch("leads"), work.scratch("sites")
    pooler = PartPooler(plan, nominal, at_leads, noise, sites, leads)
    tasks = list(genes[genes["part"] >= 0].groupby("part"))
    label = f"Combining {counted(len(cohorts), 'cohort')}"
    work.executor.complete(pooler, tasks, lambda task: leads.part(task[0]), label)
    for each in (nominal, at_leads, noise):
        each.finish()
    found = pd.concat(own for task in tasks if len(own := pd.read_parquet(leads.part(task[0]))))
    qtls = _with_answers(_all_rows(plan, [each["name"] for each in groups], found), options.fdr)
    work.write(
        POOLED_QTLS, tables.build(POOLED_QTLS, qtls.reindex(columns=POOLED_QTLS.schema.names))
    )
    hits = qtls[qtls["qvalue"] <= options.fdr]
    effects = _cohort_effects(hits, genes, at_leads)
    work.write(COHORT_EFFECTS, tables.build(COHORT_EFFECTS, effects))
    tables.write_frame(genes[list(Gene._fields)], work.directory / "genes.parquet")
    abouts = [each.about for each in cohorts.values()]
    scan: Facts = {"method": POOLED, "groups": groups, "traits": plan.traits}
    scan |= {"window": max(a["window"] for a in abouts), "donors": sum(a["donors"] for a in abouts)}
    write_json(scan, work.directory / "plan.json")
    return scan | _facts(plan, qtls, hits, options.fdr, _count_variants(sites), work)


def _cohort_effects(hits: pd.DataFrame, genes: pd.DataFrame, at_leads: Parts) -> pd.DataFrame:
    keys = hits[[*KEY, "symbol", "variant"]]
    parts = keys.groupby(keys["gene_id"].map(genes.set_index("gene_id")["part"]))
    found = [own.merge(pd.read_parquet(at_leads.part(part))) for part, own in parts]
    return (
        keys.merge(pd.concat(found)) if found else COHORT_EFFECTS.schema.empty_table().to_pandas()
    )


def _count_variants(sites: Parts) -> int:
    """Count the variants of all parts, of which only neighbours overlap."""
    total, seen = 0, pd.DataFrame()
    for file in sorted(sites.path.glob("part-*")):
        own = pd.read_parquet(file)
        both = pd.concat([seen, own]).drop_duplicates()
        total += len(both) - len(seen)
        here = both["chromosome"] == own["chromosome"].iloc[0]
        seen = both[here & (both["position"] >= own["position"].min())]
    return total


def _all_rows(plan: Plan, groups: list[str], leads: pd.DataFrame) -> pd.DataFrame:
    """Return a row for every group, gene and trait. One that no cohort tested has their reason."""
    every = pd.MultiIndex.from_product([groups, plan.genes["gene_id"], plan.traits], names=KEY)
    rows = leads.set_index(KEY).reindex(every)
    for name, cohort in plan.cohorts.items():
        own, ids = cohort.statuses(), plan.own_ids[name].dropna()
        own = own.assign(
            group=own["group"].map(plan.groups[name]),
            gene_id=own["gene_id"].map(pd.Series(ids.index, ids.to_numpy())),
        ).dropna()
        reasons = own.set_index(KEY)["status"].replace("tested", "too_few_carriers")
        rows["status"] = rows["status"].fillna(reasons[~reasons.index.duplicated()].reindex(every))
    rows = rows.reset_index().fillna({"status": "not_in_any_cohort"})
    by_trait = rows.groupby(["group", "trait"])["p_beta"]
    return rows.assign(
        symbol=rows["gene_id"].map(plan.genes.set_index("gene_id")["symbol"]),
        method=next(iter(plan.cohorts.values())).about["method"],
        qvalue=by_trait.transform(lambda pvalues: adaptive_qvalues(pvalues.to_numpy(float))),
    )


def _with_answers(qtls: pd.DataFrame, fdr: float) -> pd.DataFrame:
    """Say what drives each variance hit, and give each dispersion hit its p-value for the mean."""
    is_hit, pvalues = qtls["qvalue"] <= fdr, qtls[["p_mean", "p_dispersion"]]
    asked = is_hit & (qtls["trait"] == VARIANCE.name) & pvalues.notna().any(axis=1)
    changed = (pvalues[asked] <= DRIVER_LEVEL).itertuples(index=False)
    drivers = pd.Series(
        [DRIVERS.get(each, "unclear") for each in changed], qtls.index[asked], object
    )
    p_mean = qtls["p_mean"].where(is_hit & (qtls["trait"] == DISPERSION.name))
    return qtls.assign(driver=drivers, p_mean=p_mean)


def _facts(
    plan: Plan, qtls: pd.DataFrame, hits: pd.DataFrame, fdr: float, variants: int, work: Workspace
) -> Facts:
    tally = qtls.assign(tested=qtls["status"] == "tested", hits=qtls["qvalue"] <= fdr)
    tally = tally.groupby(["group", "trait"], sort=False)[["tested", "hits"]].sum().reset_index()
    differ = qvalues(hits["p_heterogeneity"].to_numpy(float)) <= fdr
    donors = sum(each.about["donors"] for each in plan.cohorts.values())
    return {
        "cohorts": [
            {"name": name, "genes": int((cohort.genes["size"] > 0).sum())}
            | {key: cohort.about[key] for key in ("scan", "donors", "method", "contamination")}
            | {"groups": plan.groups[name]}
            for name, cohort in plan.cohorts.items()
        ],
        "standardised": plan.standardised,
        "hits": tally.to_dict("records"),
        "heterogeneous": int(differ.sum()),
        "in_one_cohort": int((hits["n_cohorts"] == 1).sum()),
        "genes": gene_account(work.directory / POOLED_QTLS.twin),
        "used": {"genotyped_donors": donors, "genes": len(plan.genes), "variants": variants},
        "dropped": {"genes": qtls["status"][qtls["status"] != "tested"].value_counts().to_dict()},
        "notes": plan.notes,
    }

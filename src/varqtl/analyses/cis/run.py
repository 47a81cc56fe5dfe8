"""Run the scan's parts, and write the QTL table."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from varqtl.analyses.cis.distances import learn_priors
from varqtl.analyses.cis.donors import donor_table
from varqtl.analyses.cis.follow_up import follow_up
from varqtl.analyses.cis.spec import ANSWERS, DONORS, NOMINAL, QTLS, SIGNALS, MapOptions
from varqtl.folder import tables
from varqtl.folder.accounts import gene_account, variant_account
from varqtl.folder.atomic import Parts
from varqtl.folder.columns import DROPPED_VARIANTS, KEY
from varqtl.folder.steps import Facts, Workspace
from varqtl.results import Results
from varqtl.scan.inputs import ScanInputs
from varqtl.scan.opened import Scan
from varqtl.scan.plan import prepare_scan
from varqtl.scan.recall import inputs_of, keep_frames
from varqtl.scan.scanner import PartScanner
from varqtl.scan.scores import KEPT_PARTS
from varqtl.scan.walk import MainTraits, Traits
from varqtl.stats.permutation.scan import WindowTest
from varqtl.stats.regression.pvalues import adaptive_qvalues
from varqtl.stats.traits.kinds import BULK
from varqtl.stats.traits.leakage import MISLABELLED
from varqtl.stats.traits.methods import METHODS
from varqtl.wording import counted


def run(options: MapOptions, work: Workspace) -> Facts:
    if work.revised:
        scan, facts = Scan(work.folder, work.directory), Facts()
        columns = [each.name for each in QTLS.columns if each not in ANSWERS]
        qtls = scan.qtls().reindex(columns=columns)
    else:
        scan, qtls, facts = _scan(options, work)
    qtls, signals, states = follow_up(qtls, scan, options, work)
    work.write(QTLS, tables.build(QTLS, qtls))
    if options.conditional:
        work.write(SIGNALS, tables.build(SIGNALS, signals))
    else:
        for file in (work.root / SIGNALS.file, work.directory / SIGNALS.twin):
            file.unlink(missing_ok=True)
    tally = qtls.assign(tested=qtls["status"] == "tested", hits=qtls["qvalue"] <= options.fdr)
    tally = tally.groupby(["group", "trait"], sort=False)[["tested", "hits"]].sum().reset_index()
    facts["genes"] = gene_account(work.directory / QTLS.twin)
    return (work.revised or {}) | facts | {"hits": tally.to_dict("records"), "states": states}


def scanned(results: Results) -> Iterator[tuple[Traits, pd.DataFrame]]:
    """Yield what was tested and its hits, for the analyses that go on from there."""
    hits = results.hits
    yield MainTraits(results.scan, tuple(hits["trait"].unique())), hits


def _scan(options: MapOptions, work: Workspace) -> tuple[Scan, pd.DataFrame, Facts]:
    """Do all that does not depend on which genes count as hits."""
    inputs, dropped = inputs_of(work.analysis.name, work), work.parts(DROPPED_VARIANTS)
    scan = prepare_scan(inputs, work, Parts(work.directory), dropped)
    keep_frames(inputs, work)
    work.inputs_read()
    traits = (BULK.name,) if inputs.bulk else tuple(options.traits)
    several = sum(group.status is None for group in scan.groups) > 1
    prior = learn_priors(scan, traits[0], work) if options.test == "summed" else None
    scan = Scan(scan.folder, scan.path)  # Its groups now hold what was learned.
    scanner = PartScanner(
        scan,
        MainTraits(scan, traits),
        WindowTest(options.permutations, options.test),
        options.seed,
        (NOMINAL, QTLS),
        work.parts(NOMINAL),
        work.scratch("leads"),
        dropped,
        Parts(scan.path / KEPT_PARTS).start() if several else None,
    )
    label = f"Scanning {counted(sum(map(len, scan.parts)), 'gene')}"
    leads = scanner.run(scan.parts, work.executor, label).to_pandas()
    tables.finish_parts(DROPPED_VARIANTS, dropped)
    genes = scan.genes[["gene_id", "symbol", "problem"]]
    if not inputs.bulk and (lost := scan.store.folder.require("fit")["dropped"]["input_genes"]):
        genes = pd.concat([genes, pd.DataFrame(lost).rename(columns={"reason": "problem"})])
    qtls = _all_rows(scan, genes, traits, leads)
    for group, ids in inputs.bulk.lacking.items() if inputs.bulk else ():
        qtls.loc[(qtls["group"] == group) & qtls["gene_id"].isin(ids), "status"] = "not_in_file"
    donors, labels = donor_table(inputs, scan, qtls, work)
    work.write(DONORS, tables.build(DONORS, donors))
    return scan, qtls, _facts(inputs, scan, qtls, dropped) | {"labels": labels, "prior": prior}


def _all_rows(
    scan: Scan, genes: pd.DataFrame, traits: tuple[str, ...], leads: pd.DataFrame
) -> pd.DataFrame:
    """Return a row for every group, gene and trait, with q-values."""
    groups = pd.DataFrame([(g.name, g.status) for g in scan.groups], columns=["group", "unscanned"])
    rows = groups.merge(genes, how="cross")
    rows = rows.merge(pd.DataFrame({"trait": traits}), how="cross")
    rows = rows.merge(leads.drop(columns="symbol"), on=KEY, how="left")
    status = rows.pop("status")
    for reason in (rows.pop("problem"), rows.pop("unscanned"), "no_variants"):
        status = status.where(status.notna(), reason)
    by_trait = rows.groupby(["group", "trait"])["p_beta"]
    return rows.assign(
        status=status,
        method=scan.plan["method"],
        qvalue=by_trait.transform(lambda pvalues: adaptive_qvalues(pvalues.to_numpy(float))),
    )


def _facts(inputs: ScanInputs, scan: Scan, qtls: pd.DataFrame, dropped: Parts) -> Facts:
    method = scan.plan["method"]
    untested = qtls[qtls["status"] != "tested"].groupby("trait", sort=False)["status"]
    spare = {*inputs.genotypes.samples} - {*inputs.samples.values()}
    caveat = METHODS[inputs.options.method].caveat
    kept = int(np.sum(scan.genotypes.batches["n_variants"]))
    variants = variant_account(
        dropped.path, kept, [g.name for g in scan.groups if g.status is None]
    )
    ambient, marked = scan.plan["own_ambient"], int((qtls["possible_artefact"] == "leakage").sum())
    return {
        "method": method,
        "covariates": list(dict.fromkeys(inputs.covariate_names)),
        "variants": variants,
        "used": {
            "genotyped_donors": len(inputs.samples),
            "variants": kept,
            "genes": len(scan.genes),
        },
        "groups": scan.plan["groups"],
        "relatedness": scan.plan["relatedness"],
        "contamination": scan.plan["foreign_rna"],
        "leakage": {"ambient": ambient, "cells": MISLABELLED, "marked": marked}
        if ambient
        else None,
        "dropped": {
            "donors": [
                {"group": cohort.group, "donor": donor, "reason": reason}
                for cohort in inputs.cohorts
                for donor, reason in cohort.dropped.items()
            ],
            "samples_without_a_donor": len(spare),
            "variants": variants["everywhere"],
            "genes": {trait: statuses.value_counts().to_dict() for trait, statuses in untested},
        },
        "notes": ([f"--method {method} {caveat}."] if caveat else []) + inputs.notes,
    }

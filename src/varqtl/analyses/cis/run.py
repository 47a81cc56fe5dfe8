"""Run the scan's parts, and write the QTL table."""

from typing import Any

import numpy as np
import pandas as pd

from varqtl.analyses.cis.donors import donor_table
from varqtl.analyses.cis.follow_up import follow_up
from varqtl.analyses.cis.relatives import DONORS
from varqtl.analyses.cis.spec import DROPPED_VARIANTS, KEY, MAP, NOMINAL, QTLS, SIGNALS
from varqtl.folder import tables
from varqtl.folder.atomic import Parts
from varqtl.folder.executors import Executor
from varqtl.folder.folder import Folder, Step
from varqtl.options import MapOptions
from varqtl.readers.phenotypes import Phenotypes
from varqtl.scan.accounts import gene_account, variant_account
from varqtl.scan.inputs import ScanInputs
from varqtl.scan.opened import Scan
from varqtl.scan.plan import prepare_scan
from varqtl.scan.store import Store
from varqtl.scan.walk import TESTS_AS_ONE, MainTraits, PartScanner, small_windows
from varqtl.stats.permutation.scan import WindowTest
from varqtl.stats.regression.pvalues import qvalues
from varqtl.stats.traits.kinds import BULK
from varqtl.stats.traits.methods import METHODS
from varqtl.wording import counted


def map_step(
    inputs: ScanInputs,
    options: MapOptions,
    source: Store | Phenotypes,
    folder: Folder,
    executor: Executor,
    overwrite: bool,
) -> None:
    """Scan every part that is still missing, then add what needs all genes."""
    with folder.step(MAP, options, inputs.fingerprints, overwrite) as step:
        if step.finished:
            return
        dropped = Parts(folder.path / DROPPED_VARIANTS.file).start()
        scan = prepare_scan(inputs, source, folder, Parts(folder.path / "scan"), dropped, executor)
        step.inputs_read()
        if (scan.path / "qtls.parquet").exists():  # Only the follow-up can differ.
            qtls = pd.read_parquet(scan.path / "qtls.parquet")
        else:
            qtls = _scan_parts(scan, source, options, dropped, step, executor)
        qtls, signals, states = follow_up(qtls, scan, options, step, executor)
        donors, labels = donor_table(inputs, scan, qtls, folder)
        step.reopen()
        tables.write_both(DONORS, tables.build(DONORS, donors), folder.path, scan.path)
        tables.write_both(QTLS, tables.build(QTLS, qtls), folder.path, scan.path)
        if options.conditional:
            tables.write_both(SIGNALS, tables.build(SIGNALS, signals), folder.path, scan.path)
        facts = _facts(inputs, options.fdr, scan, qtls, dropped)
        step.finish(**facts, states=states, labels=labels)


def _scan_parts(
    scan: Scan,
    source: Store | Phenotypes,
    options: MapOptions,
    dropped: Parts,
    step: Step,
    executor: Executor,
) -> pd.DataFrame:
    traits = tuple(options.traits) if isinstance(source, Store) else (BULK.name,)
    nominal = Parts(step.folder.path / NOMINAL.file).start()
    leads, test = Parts(step.work / "leads").start(), WindowTest(options.permutations, options.test)
    scanner = PartScanner(
        scan, MainTraits(scan, traits), test, options.seed, nominal, leads, dropped
    )
    label = f"Scanning {counted(sum(len(part) for part in scan.parts), 'gene')}"
    small_tests = small_windows(scan) * len(traits) // TESTS_AS_ONE
    executor.run(scanner, leads.missing(len(scan.parts)), label, small_tests)
    for table, parts in ((NOMINAL, nominal), (DROPPED_VARIANTS, dropped)):
        if not any(parts.path.glob("part-*")):
            tables.write_parquet(table.schema.empty_table(), parts.part(0))
        parts.finish()
    found = tables.read_parts(QTLS, leads).to_pandas()
    return _all_rows(scan, _all_genes(scan, source), traits, found)


def _all_genes(scan: Scan, source: Store | Phenotypes) -> pd.DataFrame:
    """Return the scan's genes, then those that the fit left out."""
    genes = scan.genes[["gene_id", "symbol", "problem"]]
    if isinstance(source, Store):
        lost = Folder(source.path).require("fit")["dropped"]["input_genes"]
        if lost:
            return pd.concat([genes, pd.DataFrame(lost).rename(columns={"reason": "problem"})])
    return genes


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
        qvalue=by_trait.transform(lambda pvalues: qvalues(pvalues.to_numpy(float))),
    )


def _facts(
    inputs: ScanInputs, fdr: float, scan: Scan, qtls: pd.DataFrame, dropped: Parts
) -> dict[str, Any]:
    method = scan.plan["method"]
    tested = qtls["status"] == "tested"
    tally = qtls.assign(tested=tested, hits=qtls["qvalue"] <= fdr)
    tally = tally.groupby(["group", "trait"], sort=False)[["tested", "hits"]].sum().reset_index()
    untested = qtls[~tested].groupby("trait", sort=False)["status"]
    spare = {*inputs.genotypes.samples} - {*inputs.samples.values()}
    caveat = METHODS[inputs.options.method].caveat
    kept = int(np.sum(scan.genotypes.batches["n_variants"]))
    variants = variant_account(
        dropped.path, kept, [g.name for g in scan.groups if g.status is None]
    )
    return {
        "method": method,
        "covariates": list(dict.fromkeys(inputs.covariate_names)),
        "variants": variants,
        "genes": gene_account(scan.path / "qtls.parquet"),
        "used": {
            "genotyped_donors": len(inputs.samples),
            "variants": kept,
            "genes": len(scan.genes),
        },
        "groups": scan.plan["groups"],
        "relatedness": scan.plan["relatedness"],
        "contamination": scan.plan.get("foreign_rna"),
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
        "hits": tally.to_dict("records"),
        "notes": ([f"--method {method} {caveat}."] if caveat else []) + inputs.notes,
    }

"""`control`: the negative control on the user's own counts, for every method side by side."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from varqtl.analyses.control.spec import CONTROL, CONTROL_RATES, CONTROL_TESTS
from varqtl.analyses.control.stats import Pool, control_pvalues
from varqtl.folder import tables
from varqtl.folder.atomic import Parts
from varqtl.folder.executors import start_executor
from varqtl.folder.folder import Folder
from varqtl.options import Arguments, ControlOptions, ScanOptions
from varqtl.pipeline.report import with_current_report
from varqtl.pipeline.scan.earlier import recorded_inputs
from varqtl.results.opened import Results, folder_of
from varqtl.scan.contamination import settle
from varqtl.scan.inputs import INPUTS, ScanInputs, locate_fits, subjects_of
from varqtl.scan.opened import Gene, Scan, ScanGroup
from varqtl.scan.plan import prepare_scan
from varqtl.scan.walk import panels, small_windows, window_of
from varqtl.seeds import generator
from varqtl.stats.permutation.scan import WindowTest
from varqtl.stats.regression.variants import Panel
from varqtl.stats.traits.kinds import DISPERSION
from varqtl.stats.traits.methods import METHODS
from varqtl.stats.traits.records import enough_molecules
from varqtl.wording import counted

# These leave the scan's genes, donors, covariates and genotypes as they are.
_OF_THE_TEST = ("test", "permutations", "seed", "contamination")


def control(given: Arguments) -> Results:
    store, target, fingerprints = locate_fits(given["folder"], given["out"])
    source = folder_of(given["folder"])
    earlier = source.finished("map") or {"options": {}, "inputs": {}}
    options = ControlOptions.of(earlier["options"] | given)

    inputs = None
    if _same_scan(earlier, options) and not given.keys() & INPUTS:
        fingerprints |= {name: each for name, each in earlier["inputs"].items() if name != "fits"}
    else:
        files = {n: given[n] for n in INPUTS} | recorded_inputs(source, INPUTS - given.keys())
        inputs = ScanInputs.for_cells(subjects_of(store), store.genes, files, options)
        inputs.check(store.options["confounders"])
        fingerprints = inputs.fingerprints | fingerprints

    with (
        start_executor(given["threads"], given["scheduler"]) as executor,
        target.step(CONTROL, options, fingerprints, given["overwrite"]) as step,
    ):
        if not step.finished:
            scan = Scan(source.path / "scan")
            if inputs is not None:
                work = (Parts(step.work / name) for name in ("scan", "dropped"))
                scan = prepare_scan(inputs, store, target, next(work), next(work), executor)
            step.inputs_read()
            parts = Parts(step.work / "tests").start()
            # A scan that allows for less than the cells are likely to hold should fail.
            likely = settle(store, None, scan.genes).share
            allowed = likely if options.contamination is None else options.contamination
            shares = {"planted": max(likely, allowed), "allowed": allowed}
            job = _Control(scan, options, shares, parts)
            label = f"Thinning and scanning, {counted(options.shuffles, 'shuffle')} of each gene"
            small_tests = small_windows(scan) * options.shuffles * len(METHODS)
            executor.run(job, parts.missing(len(scan.parts)), label, small_tests)
            step.finish(rates=_write_tables(scan, parts, target), contamination=shares)
    return with_current_report(target)


def _same_scan(earlier: dict[str, Any], options: ControlOptions) -> bool:
    before, now = ScanOptions.of(earlier["options"]).as_record(), options.as_record()
    same = all(before[name] == now[name] for name in before if name not in _OF_THE_TEST)
    return same and bool(earlier["inputs"])


@dataclass(frozen=True)
class _Control:
    scan: Scan
    options: ControlOptions
    shares: dict[str, float]
    tests: Parts

    def __call__(self, part: int) -> None:
        genes = self.scan.parts[part]
        stretch = self.scan.stretch(genes)
        rows = []
        for group, panel in panels(self.scan, stretch):
            for gene in genes:
                rows += self._tests(gene, group, window_of(self.scan, stretch, panel, gene))
        tables.write_parquet(tables.from_rows(CONTROL_TESTS, rows), self.tests.part(part))

    def _tests(self, gene: Gene, group: ScanGroup, window: Panel) -> list[dict[str, Any]]:
        records = self.scan.records(gene)[group.units]
        test = WindowTest(self.options.permutations, self.options.test)
        if not len(window.rows) or not enough_molecules(records, DISPERSION):
            return []
        cells, rows = self.scan.cells(gene, group), []
        store, adjustment = self.scan.store, group.adjustments[DISPERSION.name]
        pool = Pool(store.counts(gene.partition, gene.row), store.size_factors, **self.shares)
        for shuffle in range(self.options.shuffles):
            rng = generator(self.options.seed, gene.gene_id, group.name, "control", shuffle)
            found = control_pvalues(*cells, pool, adjustment, window, test, rng)
            key = {"group": group.name, "gene_id": gene.gene_id, "shuffle": shuffle}
            rows += [key | {"method": method, "p_beta": pvalue} for method, pvalue in found]
        return rows


def _write_tables(scan: Scan, parts: Parts, folder: Folder) -> list[dict[str, Any]]:
    """Write every test and each method's rates, and return the rates."""
    tests = tables.read_parts(CONTROL_TESTS, parts)
    tables.write_parquet(tests, folder.path / CONTROL_TESTS.file)
    frame = tests.to_pandas()
    rates = (
        frame.assign(at_05=frame["p_beta"] <= 0.05, at_01=frame["p_beta"] <= 0.01)
        .groupby(["group", "method"])
        .agg(
            n_genes=("gene_id", "nunique"),
            n_tests=("gene_id", "size"),
            false_positive_rate=("at_05", "mean"),
            false_positive_rate_01=("at_01", "mean"),
        )
        .reindex(
            pd.MultiIndex.from_product(
                [[g.name for g in scan.groups], list(METHODS)], names=["group", "method"]
            )
        )
        .fillna({"n_genes": 0, "n_tests": 0})
    )
    rows = tables.build(CONTROL_RATES, rates.reset_index())
    tables.write_tsv(rows, folder.path / CONTROL_RATES.file)
    return list(rows.to_pylist())

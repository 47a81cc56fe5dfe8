"""The negative control on the user's own counts, for every method side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from varqtl import interrupts
from varqtl.analyses.control.spec import CONTROL, CONTROL_RATES, CONTROL_TESTS, ControlOptions
from varqtl.analyses.control.stats import Pool, control_pvalues, plant
from varqtl.analyses.joint.spec import JOINT
from varqtl.folder import tables
from varqtl.folder.analysis import Request
from varqtl.folder.atomic import Parts
from varqtl.folder.folder import Folder
from varqtl.folder.record import chosen_options
from varqtl.folder.steps import Facts, Workspace
from varqtl.options import ScanFiles, ScanOptions
from varqtl.readers.columns import check_stated
from varqtl.scan.contamination import settle
from varqtl.scan.inputs import ScanInputs, scannable_store
from varqtl.scan.opened import Key, Scan
from varqtl.scan.plan import prepare_scan
from varqtl.scan.recall import INPUTS, inputs_of, keep_frames, recorded_files
from varqtl.scan.walk import MainTraits, Neighbours, small_windows, walk
from varqtl.seeds import generator
from varqtl.stats.permutation.scan import WindowTest
from varqtl.stats.regression.prepared import PreparedTrait, prepare_trait
from varqtl.stats.traits.kinds import DISPERSION
from varqtl.stats.traits.methods import METHODS
from varqtl.stats.traits.records import enough_molecules
from varqtl.wording import counted

# These leave the scan's genes, donors, covariates and genotypes as they are.
_OF_THE_TEST = ("test", "permutations", "seed", "contamination")


def request(
    source: Folder, target: Folder, files: ScanFiles, asked: ControlOptions, afresh: bool
) -> Request:
    """Return the control of the fits behind `source`. What is not given is as in its scan."""
    store, scan = scannable_store(source), source.finished("map") or {"options": {}, "inputs": {}}
    options, link = asked.over(scan["options"]), store.folder.link_from(target)
    if not files.given and _is_same_scan(scan, options, scan["inputs"]):
        inputs = {name: each for name, each in scan["inputs"].items() if name != "fits"}
        return Request(CONTROL, options, inputs | link, Scan.of(source), afresh)
    files = files.over(recorded_files(source, scan, set(INPUTS) - files.given))
    opened = ScanInputs.open(store, files, options := asked.over(chosen_options(scan)))
    columns = [*store.options["confounders"], *opened.covariate_names]
    check_stated(columns, asked.categorical, asked.numeric)
    opened.check()
    return Request(CONTROL, opened.options, opened.fingerprints | link, opened, afresh)


def _is_same_scan(scan: Mapping[str, Any], options: ScanOptions, inputs: Mapping[str, Any]) -> bool:
    before, now = ScanOptions.of(scan["options"]).as_record(), options.as_record()
    digests = [{name: each["digest"] for name, each in i.items()} for i in (scan["inputs"], inputs)]
    same = all(before[name] == now[name] for name in before if name not in _OF_THE_TEST)
    return same and bool(inputs) and digests[0] == digests[1]


def run(options: ControlOptions, work: Workspace) -> Facts:
    scan = _scan(options, work)
    work.inputs_read()
    # A scan that allows for less than the cells are likely to hold should fail.
    likely = settle(scan.store, None, scan.genes).share
    allowed = likely if options.contamination is None else options.contamination
    shares, parts = {"planted": max(likely, allowed), "allowed": allowed}, work.scratch("tests")
    groups = sum(group.status is None for group in scan.groups)
    work.executor.complete(
        _Control(scan, options, shares, parts),
        range(len(scan.parts)),
        parts.part,
        f"Thinning and scanning, {counted(options.shuffles, 'shuffle')} of each gene",
        small_windows(scan) * groups * options.shuffles * len(METHODS),
    )
    facts = {"rates": _write_tables(scan, parts, work), "contamination": shares}
    if (joint := scan.folder.finished(JOINT.name)) and scan.path == Scan.of(scan.folder).path:
        names = tuple(each["trait"] for each in joint["traits"])
        shuffles = [_Planted(scan, names, shares, options.seed, n) for n in range(options.shuffles)]
        facts["joint"] = JOINT.part("control", "false_calls")(scan, shuffles, options.seed, work)
    return facts


def _scan(options: ControlOptions, work: Workspace) -> Scan:
    """Return the folder's scan if it has the same genes, donors and variants, or else make one."""
    if isinstance(opened := work.opened.get(CONTROL.name), Scan):
        return opened
    main, inputs = work.folder.finished("map"), work.folder.record()[CONTROL.name]["inputs"]
    if opened is None and main and _is_same_scan(main, options, inputs):
        return Scan.of(work.folder)
    keep_frames(opened := inputs_of(CONTROL.name, work), work)
    return prepare_scan(opened, work, work.scratch("scan"), work.scratch("dropped"))


@dataclass(frozen=True)
class _Control:
    scan: Scan
    options: ControlOptions
    shares: dict[str, float]
    tests: Parts

    def __call__(self, part: int) -> None:
        walked = walk(self.scan, MainTraits(self.scan, (DISPERSION.name,)), self.scan.parts[part])
        rows = [row for some in walked for one in some.singly() for row in self._tests(one)]
        tables.write_parquet(tables.from_rows(CONTROL_TESTS, rows), self.tests.part(part))

    def _tests(self, one: Neighbours) -> list[dict[str, Any]]:
        interrupts.check()
        (gene,), (window,), group = one.phenotypes, one.windows, one.group
        records = one.records[0][group.units]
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


@dataclass(frozen=True)
class _Planted(MainTraits):
    """The scan's traits, where one variant has changed a gene's mean before dispersion is taken.

    All groups get that variant and one kind of foreign RNA, so that their errors can add up.
    """

    shares: dict[str, float]
    seed: int
    shuffle: int

    def prepare(
        self, some: Neighbours, key: Key, given: Sequence[int] = ()
    ) -> list[PreparedTrait | str]:
        if key["trait"] != DISPERSION.name:
            return super().prepare(some, key, given)
        return [self._dispersion(one) for one in some.singly()]

    def _dispersion(self, one: Neighbours) -> PreparedTrait | str:
        (gene,), (window,), group, store = one.phenotypes, one.windows, one.group, self.scan.store
        if not len(window.rows) or not enough_molecules(one.records[0][group.units], DISPERSION):
            return "not_tested"
        shared = generator(self.seed, gene.gene_id, "joint control", self.shuffle)
        ambient, turns = shared.random() < 0.5, shared.random(len(one.stretch.positions))
        (causal,) = window.dosages_of([window.rows[turns[window.rows].argmax()]])
        pool = Pool(store.counts(gene.partition, gene.row), store.size_factors, **self.shares)
        rng = generator(self.seed, gene.gene_id, group.name, "joint control", self.shuffle)
        cells, units = self.scan.cells(gene, group)
        records = METHODS[self.scan.plan["method"]](plant(cells, units, causal, pool, rng, ambient))
        return prepare_trait(records[0, units], DISPERSION, group.adjustments[DISPERSION.name])


def _write_tables(scan: Scan, parts: Parts, work: Workspace) -> list[dict[str, Any]]:
    """Write every test and each method's rates, and return the rates."""
    tests = tables.read_parts(CONTROL_TESTS, parts)
    tables.write_parquet(tests, work.root / CONTROL_TESTS.file)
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
    tables.write_tsv(rows, work.root / CONTROL_RATES.file)
    return list(rows.to_pylist())

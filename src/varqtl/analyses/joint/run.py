"""Find each gene's signals, learn the prior from them, and write what it makes of each."""

from collections import Counter
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from varqtl import interrupts
from varqtl.analyses.cis.spec import MAP
from varqtl.analyses.joint import files
from varqtl.analyses.joint.spec import JOINT_EFFECTS, JOINT_GENES, JointOptions
from varqtl.analyses.joint.stats.calls import OWN_SHARE, calls, qvalues
from varqtl.analyses.joint.stats.posterior import SHARING, Posterior, interpret
from varqtl.analyses.joint.stats.prior import Prior, learn_prior, teaching_genes
from varqtl.analyses.joint.stats.signals import find_signals
from varqtl.analyses.joint.windows import scanned_windows
from varqtl.folder import tables
from varqtl.folder.atomic import Parts
from varqtl.folder.folder import Folder
from varqtl.folder.steps import Facts, Workspace
from varqtl.scan.opened import Scan
from varqtl.wording import counted

_GENE = ["gene_id", "trait"]


def run(options: JointOptions, work: Workspace) -> Facts:
    scan, tally = Scan.of(work.folder), work.folder.require(MAP.name)["hits"]
    traits = tuple(dict.fromkeys(each["trait"] for each in tally if each["tested"]))
    finder, parts = (
        _Finder(scan, traits, work.scratch("signals")),
        range(len(scan.parts) * bool(traits)),
    )
    # Most of a gene's work here holds Python's lock, however large its window is.
    size = sum(map(len, scan.parts)) * len(traits) // max(len(parts), 1)
    label = f"Joining the groups of {counted(sum(map(len, scan.parts)), 'gene')}"
    work.executor.complete(finder, parts, finder.file, label, 4 * size)
    work.directory.mkdir(exist_ok=True)
    work.executor.complete(
        _Learner(work.folder, [finder.file(part) for part in parts]),
        traits,
        lambda trait: files.prior_file(work.folder, trait),
        "Learning how the groups share effects",
    )
    genes, effects = (work.scratch(f"{name}-{options.fdr}") for name in ("genes", "effects"))
    priors = files.read_priors(work.folder, traits)
    judge = _Judge(finder, priors, options.fdr, genes, effects)
    work.executor.complete(judge, parts, genes.part, "Weighing the signals", size)
    found = _tables(scan, genes, effects, options.fdr)
    for table, rows in zip((JOINT_GENES, JOINT_EFFECTS), found, strict=True):
        work.write(table, tables.build(table, rows))
    return _facts(scan, priors, *found, options.fdr)


@dataclass(frozen=True)
class _Finder:
    scan: Scan
    traits: tuple[str, ...]
    signals: Parts

    def file(self, part: int) -> Path:
        return self.signals.part(part, files.SUFFIX)

    def __call__(self, part: int) -> None:
        labels, found = [], []
        for scores, window in scanned_windows(self.scan, part, self.traits):
            for place, signal in enumerate(find_signals(window)):
                key = *scores.phenotype.labels.values(), *scores.key.values()
                labels.append((*key, place, scores.rows[signal.lead]))
                found.append(signal)
        files.write_signals(labels, found, self.file(part))


@dataclass(frozen=True)
class _Learner:
    folder: Folder
    parts: list[Path]

    def __call__(self, trait: str) -> None:
        def firsts(path: Path) -> pa.Table:
            interrupts.check()
            rows = files.read_rows(path)
            own = np.array(rows["trait"].to_pylist(), str) == trait
            return rows.filter(own & (rows["place"].to_numpy() == 0))

        evidence = [firsts(path)["log_bf"].to_numpy().copy() for path in self.parts]
        chosen, counts = teaching_genes(np.concatenate(evidence))
        starts = np.cumsum([0, *map(len, evidence)])
        signals = [
            signal
            for part, own in enumerate(np.split(chosen, chosen.searchsorted(starts[1:-1])))
            if len(own)
            for signal in files.signals_in(firsts(self.parts[part]).take(own - starts[part]))
        ]
        files.write_prior(learn_prior(signals, counts), files.prior_file(self.folder, trait))


@dataclass(frozen=True)
class _Judge:
    finder: _Finder
    priors: dict[str, Prior]
    fdr: float
    genes: Parts
    effects: Parts

    def __call__(self, part: int) -> None:
        """Write the effects of a part's genes that may pass, and then all its genes."""
        rows, scan = files.read_rows(self.finder.file(part)), self.finder.scan
        stretch, genes, effects = scan.stretch(scan.parts[part]), [], []
        labels = rows.select([*_GENE, "row"]).to_pylist()
        labelled = zip(labels, files.signals_in(rows), strict=True)
        for (gene, trait), own in groupby(labelled, lambda each: itemgetter(*_GENE)(each[0])):
            interrupts.check()
            labels, signals = map(list, zip(*own, strict=True))
            leads = {each.lead: label["row"] for label, each in zip(labels, signals, strict=True)}
            lfdr, found = interpret(signals, self.priors[trait])
            sites = [stretch.describe(leads[each.signal.lead]) for each in found]
            key, n_groups = {"gene_id": gene, "trait": trait}, signals[0].tested.sum()
            facts = {"lfdr": lfdr, "signals": len(found), "sharing": found[0].sharing}
            genes.append(key | facts | {"n_groups": n_groups, "variant": sites[0]["variant"]})
            if OWN_SHARE * lfdr <= self.fdr:
                for number, (each, site) in enumerate(zip(found, sites, strict=True), 1):
                    shared = key | site | {"signal": number, "sharing": each.sharing}
                    effects += [shared | row for row in self._by_group(each)]
        # Until the q-values are known, their column holds the probability of no effect.
        tables.write_parquet(tables.from_rows(JOINT_EFFECTS, effects), self.effects.part(part))
        tables.write_parquet(tables.from_rows(JOINT_GENES, genes), self.genes.part(part))

    def _by_group(self, found: Posterior) -> list[dict[str, Any]]:
        signal = found.signal
        columns = {"beta": signal.beta, "se": signal.se, "posterior_beta": found.beta}
        columns |= {"posterior_sd": found.sd, "lfsr": found.lfsr, "qvalue": found.absence}
        values = zip(*(each.tolist() for each in columns.values()), strict=True)
        return [
            {"group": group.name}
            | (dict(zip(columns, next(values), strict=True)) if tested else {})
            for group, tested in zip(self.finder.scan.groups, signal.tested, strict=True)
            if group.status is None
        ]


def _with_qvalues(errors: pd.Series) -> pd.Series:
    known = errors.dropna()
    return pd.Series(qvalues(known.to_numpy()), known.index).reindex(errors.index)


def _tables(
    scan: Scan, genes: Parts, effects: Parts, fdr: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give the q-values, which need all genes, and keep the effects of the genes that pass."""
    every = scan.qtls(["gene_id", "symbol", "trait"]).drop_duplicates(_GENE)
    found = tables.read_parts(JOINT_GENES, genes).drop_columns(["symbol", "n_present"]).to_pandas()
    found["qvalue"] = found.groupby("trait")["lfdr"].transform(_with_qvalues)
    passed = found["qvalue"] <= fdr
    found.loc[~passed, ["signals", "sharing"]] = 0, SHARING[-1]
    rows = tables.read_parts(JOINT_EFFECTS, effects).drop_columns("symbol").to_pandas()
    rows = every.merge(found.loc[passed, _GENE]).merge(rows, on=_GENE)
    absence = rows["qvalue"]
    rows = rows.assign(qvalue=rows.groupby(["group", "trait"])["lfsr"].transform(_with_qvalues))
    rows["effect"] = calls(rows["qvalue"].astype(float), absence, fdr)
    present = rows[rows["effect"] == "present"].groupby(_GENE)["group"].nunique()
    found = every.merge(found, how="left").join(present.rename("n_present"), on=_GENE)
    return found.fillna({"n_groups": 0, "signals": 0, "n_present": 0}), rows


def _facts(
    scan: Scan, priors: dict[str, Prior], genes: pd.DataFrame, rows: pd.DataFrame, fdr: float
) -> Facts:
    qtls = scan.qtls(["group", *_GENE, "qvalue"]).dropna()
    alone = qtls[qtls["qvalue"] <= fdr].value_counts(["group", "trait"])
    together = rows[rows["effect"] == "present"].groupby(["group", "trait"])["gene_id"].nunique()

    def of_trait(trait: str) -> Facts:
        own = genes[(genes["trait"] == trait) & (genes["n_groups"] > 0)]
        passed = own[own["signals"] > 0]
        labels = Counter(passed["sharing"])
        return {
            "trait": trait,
            "tested": len(own),
            "hits": len(passed),
            "sharing": {label: labels[label] for label in SHARING},
            "several_signals": int((passed["signals"] > 1).sum()),
            "learned": priors[trait].learned,
        }

    return {
        "traits": [of_trait(trait) for trait in priors],
        "groups": [
            {"group": group.name, "trait": trait}
            | {"alone": int(alone.get((group.name, trait), 0))}
            | {"together": int(together.get((group.name, trait), 0))}
            for group in scan.groups
            if group.status is None
            for trait in priors
        ],
    }

"""Find each gene's signals, learn the prior from them, and write what it makes of each."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa

from varqtl import interrupts
from varqtl.analyses.joint import files
from varqtl.analyses.joint.spec import JOINT_EFFECTS, JOINT_GENES, JointOptions
from varqtl.analyses.joint.stats.calls import EVEN_ODDS, calls, qvalues
from varqtl.analyses.joint.stats.posterior import SHARING, Posterior, interpret
from varqtl.analyses.joint.stats.prior import Prior, learn_prior, teaching_genes
from varqtl.analyses.joint.stats.signals import Signal
from varqtl.analyses.joint.windows import Scanned
from varqtl.analyses.meta.spec import META
from varqtl.folder import tables
from varqtl.folder.atomic import Parts
from varqtl.folder.columns import VARIANT
from varqtl.folder.steps import Facts, Workspace
from varqtl.wording import counted

_GENE = ["gene_id", "trait"]


class Source(Protocol):
    """Where the signals come from: a scan, or cohorts' statistics. It is sent to the workers."""

    @property
    def groups(self) -> Sequence[str]: ...
    @property
    def traits(self) -> Sequence[str]: ...
    @property
    def sizes(self) -> Sequence[int]:
        """The genes of each part."""

    def qtls(self) -> pd.DataFrame:
        """Return each group's own `qvalue`, by `group`, `gene_id`, `symbol` and `trait`."""

    def signals(self, part: int) -> Iterator[tuple[str, str, list[Signal], Callable[[int], dict]]]:
        """Yield each gene, trait, its signals, and what gives a variant's columns."""


def run(options: JointOptions, work: Workspace) -> Facts:
    source = META.part("signals", "Pooled") if work.folder.is_pooled else Scanned
    return join(source.of(work.folder), options.fdr, work)


def join(source: Source, fdr: float, work: Workspace) -> Facts:
    """Write the joint tables and priors into the step of `work`."""
    traits, signals, n_genes = source.traits, work.scratch("signals"), sum(source.sizes)
    paths = [signals.part(part, files.SUFFIX) for part in range(len(source.sizes) * bool(traits))]
    # Most of a gene's work here holds Python's lock, however large its window is.
    parts, size = range(len(paths)), n_genes * len(traits) // max(len(paths), 1)
    label = f"Joining the groups of {counted(n_genes, 'gene')}"
    work.executor.complete(
        partial(_find, source, signals), parts, paths.__getitem__, label, 4 * size
    )
    work.directory.mkdir(exist_ok=True)
    prior_file, label = partial(files.prior_file, work.directory), "Learning how effects are shared"
    work.executor.complete(_Learner(work.directory, paths), traits, prior_file, label)
    priors = {trait: files.read_prior(prior_file(trait)) for trait in traits}
    genes, effects = (work.scratch(f"{name}-{fdr}") for name in ("genes", "effects"))
    judge = _Judge(signals, list(source.groups), priors, fdr, genes, effects)
    work.executor.complete(judge, parts, genes.part, "Weighing the signals", size)
    found = _tables(qtls := source.qtls(), genes, effects, fdr)
    for table, rows in zip((JOINT_GENES, JOINT_EFFECTS), found, strict=True):
        work.write(table, tables.build(table, rows))
    return _facts(source.groups, qtls, priors, *found, fdr)


def _find(source: Source, signals: Parts, part: int) -> None:
    labels, found = [], []
    for gene, trait, own, describe in source.signals(part):
        found += own
        labels += [
            {"gene_id": gene, "trait": trait, "place": place, **describe(signal.lead)}
            for place, signal in enumerate(own)
        ]
    files.write_signals(labels, found, signals.part(part, files.SUFFIX))


@dataclass(frozen=True)
class _Learner:
    directory: Path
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
        files.write_prior(learn_prior(signals, counts), files.prior_file(self.directory, trait))


@dataclass(frozen=True)
class _Judge:
    signals: Parts
    groups: list[str]
    priors: dict[str, Prior]
    fdr: float
    genes: Parts
    effects: Parts

    def __call__(self, part: int) -> None:
        """Write the effects of a part's genes that may pass, and then all its genes."""
        rows, genes, effects = files.read_rows(self.signals.part(part, files.SUFFIX)), [], []
        variants = rows.select([column.name for column in VARIANT]).to_pylist()
        keys = rows.select(_GENE).to_pylist()
        labelled = zip(keys, files.signals_in(rows), variants, strict=True)
        for key, own in groupby(labelled, lambda each: each[0]):
            interrupts.check()
            _, signals, described = zip(*own, strict=True)
            leads = {each.lead: site for each, site in zip(signals, described, strict=True)}
            lfdr, found = interpret(signals, self.priors[key["trait"]])
            sites, n_groups = [leads[each.signal.lead] for each in found], signals[0].tested.sum()
            facts = {"lfdr": lfdr, "signals": len(found), "sharing": found[0].sharing}
            genes.append(key | facts | {"n_groups": n_groups, "variant": sites[0]["variant"]})
            if lfdr <= max(EVEN_ODDS, self.fdr):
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
            {"group": group} | (dict(zip(columns, next(values), strict=True)) if tested else {})
            for group, tested in zip(self.groups, signal.tested, strict=True)
        ]


def _with_qvalues(errors: pd.Series) -> pd.Series:
    known = errors.dropna()
    return pd.Series(qvalues(known.to_numpy()), known.index).reindex(errors.index)


def _tables(
    qtls: pd.DataFrame, genes: Parts, effects: Parts, fdr: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give the q-values, which need all genes, and keep the effects of the genes that pass."""
    every = qtls[["gene_id", "symbol", "trait"]].drop_duplicates(_GENE)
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
    groups: Sequence[str],
    qtls: pd.DataFrame,
    priors: dict[str, Prior],
    genes: pd.DataFrame,
    rows: pd.DataFrame,
    fdr: float,
) -> Facts:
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
            {"group": group, "trait": trait, "alone": int(alone.get((group, trait), 0))}
            | {"together": int(together.get((group, trait), 0))}
            for group in groups
            for trait in priors
        ],
    }

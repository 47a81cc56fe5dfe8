"""The joint signals' credible sets, which fine-mapping asks for."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from varqtl.analyses.joint import files
from varqtl.analyses.joint.spec import JOINT_EFFECTS, JOINT_PIPS, JOINT_SETS
from varqtl.analyses.joint.stats.prior import Prior
from varqtl.analyses.joint.stats.sets import joint_sets
from varqtl.analyses.joint.stats.signals import Window
from varqtl.analyses.joint.windows import Scanned
from varqtl.folder import tables
from varqtl.folder.atomic import Parts
from varqtl.folder.steps import Facts, Workspace
from varqtl.results import Results
from varqtl.scan.scores import Scores, stored_scores
from varqtl.wording import counted

_SIGNAL = ["gene_id", "trait", "signal"]


def write_sets(work: Workspace) -> list[Facts]:
    """Write the sets and PIPs into the step of `work`, and return each trait's counts."""
    rows, source = Results(work.folder).table(JOINT_EFFECTS), Scanned.of(work.folder)
    groups = rows[rows["effect"] == "present"].groupby(_SIGNAL)["group"].agg(",".join)
    signals = rows.drop_duplicates(_SIGNAL)[[*_SIGNAL, "symbol", "variant"]]
    signals = signals.assign(groups=[groups.get(key) for key in signals.set_index(_SIGNAL).index])
    pips, sets, tasks = work.parts(JOINT_PIPS), work.scratch("joint"), source.scan.by_part(signals)
    work.executor.complete(
        _PartMapper(source, files.read_priors(work.folder, set(signals["trait"])), pips, sets),
        tasks,
        lambda task: sets.part(task[0]),
        f"Fine-mapping {counted(len(signals), 'joint signal')}",
        4 * len(signals) // max(len(tasks), 1),
    )
    tables.finish_parts(JOINT_PIPS, pips)
    work.write(JOINT_SETS, found := tables.read_parts(JOINT_SETS, sets))
    sizes = found.to_pandas().drop_duplicates(_SIGNAL)
    return [
        {"trait": trait, "signals": int(n), "sets": len(own), "single": int((own == 1).sum())}
        | {"median_size": float(own.median()) if len(own) else None}
        for trait, n in signals["trait"].value_counts(sort=False).items()
        for own in [sizes["set_size"][sizes["trait"] == trait]]
    ]


@dataclass(frozen=True)
class _PartMapper:
    source: Scanned
    priors: dict[str, Prior]
    pips: Parts
    sets: Parts

    def __call__(self, task: tuple[int, pd.DataFrame]) -> None:
        (part, signals), scan, sets = task, self.source.scan, [JOINT_SETS.schema.empty_table()]
        wanted = dict(iter(signals.groupby(["gene_id", "trait"])))
        traits, genes = list(signals["trait"].unique()), scan.genes_of(part, signals)
        with tables.parquet_writer(JOINT_PIPS, self.pips.part(part)) as write:
            for scores, window in self.source.windows(stored_scores(scan, part, traits, genes)):
                key = *scores.phenotype.labels.values(), *scores.key.values()
                if (own := wanted.get(key)) is not None:
                    pips, *members = self._map(own, scores, window)
                    write(pips)
                    sets += members
        tables.write_parquet(pa.concat_tables(sets), self.sets.part(part))

    def _map(self, signals: pd.DataFrame, scores: Scores, window: Window) -> list[pa.Table]:
        """Return a gene's rows of the PIPs, and then those of each set."""
        first, stretch, n = signals.iloc[0], scores.stretch, len(scores.rows)
        leads = scores.rows.searchsorted([stretch.row_of(each) for each in signals["variant"]])
        fit, sets = joint_sets(window, leads.tolist(), self.priors[first["trait"]])
        variants = stretch.variants.take(scores.rows)
        shared = {name: _repeated(first[name], n) for name in ("gene_id", "symbol", "trait")}
        shared |= dict(zip(variants.column_names, variants.columns, strict=True))
        shared["pip"] = pa.array(fit.pips())
        offsets = np.arange(n + 1, dtype=np.int32) * len(leads)
        own = {
            "af": window.dosages.mean(axis=1, dtype=float) / 2,
            "log_bfs": pa.ListArray.from_arrays(offsets, fit.log_bfs.T.ravel()),
        }
        found = [tables.build(JOINT_PIPS, shared | own)]
        for each in sorted(sets, key=lambda each: each.effect):
            size = len(each.members)
            columns = {name: values.take(each.members) for name, values in shared.items()}
            about = {"signal": each.effect + 1, "set_size": size, "purity": each.purity}
            columns |= {name: np.full(size, value) for name, value in about.items()}
            columns["groups"] = _repeated(signals["groups"].iloc[each.effect], size)
            found.append(tables.build(JOINT_SETS, columns))
        return found


def _repeated(text: str | None, n: int) -> pa.Array:
    return pa.repeat(pa.scalar(text, pa.string(), from_pandas=True), n)

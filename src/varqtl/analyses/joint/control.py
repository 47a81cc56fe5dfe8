"""The joint calls in the negative control: how many genes without a QTL would be called."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import pandas as pd

from varqtl.analyses.joint import files
from varqtl.analyses.joint.spec import JOINT_GENES
from varqtl.analyses.joint.stats.posterior import interpret
from varqtl.analyses.joint.stats.prior import Prior
from varqtl.analyses.joint.stats.signals import isolate
from varqtl.analyses.joint.windows import Scanned
from varqtl.folder import tables
from varqtl.folder.atomic import Parts
from varqtl.folder.steps import Facts, Workspace
from varqtl.results import Results
from varqtl.scan.opened import Scan
from varqtl.scan.scores import scores_of
from varqtl.scan.walk import Traits
from varqtl.seeds import generator

LEVEL = 0.05


def false_calls(scan: Scan, shuffles: list[Traits], seed: int, work: Workspace) -> list[Facts]:
    """Judge each shuffle's genes as the real ones were: by their prior, and at their threshold."""
    parts, real = (
        work.scratch("joint"),
        Results(scan.folder).table(JOINT_GENES).dropna(subset="lfdr"),
    )
    priors = files.read_priors(scan.folder, set(real["trait"]))
    task = _Shuffler(Scanned.of(scan.folder), priors, shuffles, seed, parts)
    size = 10 * len(shuffles) * sum(map(len, scan.parts)) // len(scan.parts)
    work.executor.complete(task, range(len(scan.parts)), parts.part, "Shuffling all groups", size)
    found = tables.read_parts(JOINT_GENES, parts).to_pandas()
    return [
        _rates(real[real["trait"] == trait], own["lfdr"], priors[trait]) | {"trait": trait}
        for trait, own in found.groupby("trait", sort=False)
    ]


def _rates(real: pd.DataFrame, shuffled: pd.Series, prior: Prior) -> Facts:
    hits = real["lfdr"][real["qvalue"] <= LEVEL]
    called = int((shuffled <= hits.to_numpy().max(initial=LEVEL)).sum())
    without = len(real) * (1 - prior.share)
    counts = {"n_tests": len(shuffled), "called": called, "real_hits": len(hits)}
    return counts | {"expected_false": called / len(shuffled) * without}


@dataclass(frozen=True)
class _Shuffler:
    source: Scanned
    priors: dict[str, Prior]
    shuffles: list[Traits]
    seed: int
    parts: Parts

    def __call__(self, part: int) -> None:
        scan, genes, rows = self.source.scan, self.source.scan.parts[part], []
        real = scan.stretch(genes)
        for number, traits in enumerate(self.shuffles):
            # All groups get one shuffle, so that they share their donors' noise as they really do.
            rng = generator(self.seed, genes[0].gene_id, "joint shuffle", number)
            values = np.ascontiguousarray(rng.permutation(real.values, axis=1))
            stretch = dataclasses.replace(real, values=values)
            found = scores_of(scan, traits, genes, stretch)
            for scores, window in self.source.windows(found, traits):
                if signal := isolate(window, []):
                    lfdr, _ = interpret([signal], self.priors[str(scores.key["trait"])])
                    rows.append({**scores.key, "lfdr": lfdr})
        tables.write_parquet(tables.from_rows(JOINT_GENES, rows), self.parts.part(part))

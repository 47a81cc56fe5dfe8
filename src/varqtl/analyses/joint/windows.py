"""A scan's genes, as the joint model takes them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import cast

import numpy as np
import pandas as pd

from varqtl.analyses.cis.spec import MAP
from varqtl.analyses.joint.stats.signals import Scores as Arrays
from varqtl.analyses.joint.stats.signals import Signal, Window, find_signals
from varqtl.analyses.joint.stats.trees import donor_lineages
from varqtl.arrays import BoolArray, FloatArray
from varqtl.folder.folder import Folder
from varqtl.scan.opened import Gene, Scan, gathered
from varqtl.scan.scores import Scores, scores_given, stored_parts, stored_scores
from varqtl.scan.walk import MainTraits, Neighbours, Traits, walk
from varqtl.stats.regression.variants import distances_to
from varqtl.stats.traits.kinds import KINDS
from varqtl.stats.traits.leakage import is_faint

_GENES_FOR_A_TREE = 100


@dataclass(frozen=True)
class Scanned:
    """A scan as the source of the joint step."""

    scan: Scan
    traits: tuple[str, ...]
    groups: list[str]  # those that were scanned
    branches: BoolArray

    @classmethod
    def of(cls, folder: Folder) -> "Scanned":
        scan, tally = Scan.of(folder), folder.require(MAP.name)["hits"]
        traits = tuple(dict.fromkeys(each["trait"] for each in tally if each["tested"]))
        groups = [group.name for group in scan.groups if group.status is None]
        return cls(scan, traits, groups, donor_lineages(_parts(scan, traits, groups), len(groups)))

    @property
    def sizes(self) -> list[int]:
        return [len(part) for part in self.scan.parts]

    def qtls(self) -> pd.DataFrame:
        return self.scan.qtls(["group", "gene_id", "symbol", "trait", "qvalue"])

    def signals(self, part: int) -> Iterator[tuple[str, str, list[Signal], Callable[[int], dict]]]:
        found = stored_scores(self.scan, part, self.traits, self.scan.parts[part])
        for scores, window in self.windows(found):
            gene, trait = cast(Gene, scores.phenotype).gene_id, str(scores.key["trait"])
            yield gene, trait, find_signals(window), partial(_described, scores)

    def windows(
        self, found: Iterator[Scores], traits: Traits | None = None
    ) -> Iterator[tuple[Scores, Window]]:
        """Take the scores of one stretch, which are of the scan's own `traits` by default."""
        scan, tested = self.scan, traits or MainTraits(self.scan, self.traits)
        scanned = np.array([group.status is None for group in scan.groups])
        groups = [group for group in scan.groups if group.status is None]
        units, partition = [group.units for group in groups], cache(scan.partition)
        walked: dict[str, list[Neighbours]] = {}

        def arrays(own: Scores) -> Arrays:
            return Arrays(*(a[scanned] for a in (own.z, own.beta, own.se, own.parts)))

        def given(scores: Scores, variants: list[int]) -> Arrays:
            if (gene := cast(Gene, scores.phenotype)).gene_id not in walked:
                walked.clear()
                walked[gene.gene_id] = list(walk(scan, tested, [gene], stretch=scores.stretch))
            rows = scores.rows[variants].tolist()
            return arrays(scores_given(scan, tested, scores, walked[gene.gene_id], rows))

        stretch = None
        for scores in found:
            gene = cast(Gene, scores.phenotype)
            if scores.stretch is not stretch:
                stretch, filled = scores.stretch, _filled(scores.stretch.dosages)
            dosages = filled[scores.rows]
            distances = distances_to(scores.stretch.positions[scores.rows], gene.tss, gene.span)
            trait, own = KINDS[str(scores.key["trait"])], partial(given, scores)
            faint = is_faint(gathered([gene], partition)[0], trait, units)
            prior = groups[0].adjustments[trait.name].prior_of(gene.fold)
            window = Window(arrays(scores), dosages, distances, own, self.branches, faint, prior)
            yield scores, window


def _filled(dosages: FloatArray) -> FloatArray:
    """Give each missing genotype its variant's mean."""
    missing = np.isnan(dosages)
    counts = np.maximum(np.sum(~missing, axis=1, keepdims=True, dtype=dosages.dtype), 1)
    return np.where(missing, np.nansum(dosages, axis=1, keepdims=True) / counts, dosages)


def _parts(scan: Scan, traits: Sequence[str], groups: list[str]) -> Iterator[FloatArray]:
    """Yield the first trait's parts (groups, samples), in some genes from all over the genome."""
    step = max(sum(map(len, scan.parts)) // _GENES_FOR_A_TREE, 1)
    none = np.zeros(len(scan.genotypes.samples))
    for part in range(0, len(scan.parts) * bool(traits), step):
        parts = stored_parts(scan, part, traits[:1])
        for gene in scan.parts[part]:
            yield np.array([parts.get((g, gene.gene_id, traits[0]), none) for g in groups], float)


def _described(scores: Scores, variant: int) -> dict:
    return scores.stretch.describe(scores.rows[variant])

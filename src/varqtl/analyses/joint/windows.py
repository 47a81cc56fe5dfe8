"""A scan's genes, as the joint model takes them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import cast

import numpy as np
import pandas as pd

from varqtl.analyses.cis.spec import MAP, NOMINAL
from varqtl.analyses.joint.stats import signals
from varqtl.folder.atomic import part_name
from varqtl.scan.genotypes import Stretch
from varqtl.scan.opened import Gene, Scan
from varqtl.scan.scores import Scores, read_stored, scores_given, scores_of
from varqtl.scan.walk import MainTraits, Neighbours, Traits, walk


@dataclass(frozen=True)
class Scanned:
    """A scan as the source of the joint step."""

    scan: Scan
    traits: tuple[str, ...]

    @property
    def groups(self) -> list[str]:
        return [group.name for group in self.scan.groups if group.status is None]

    @property
    def sizes(self) -> list[int]:
        return [len(part) for part in self.scan.parts]

    def qtls(self) -> pd.DataFrame:
        return self.scan.qtls(["group", "gene_id", "symbol", "trait", "qvalue"])

    def signals(
        self, part: int
    ) -> Iterator[tuple[str, str, list[signals.Signal], Callable[[int], dict]]]:
        for scores, window in scanned_windows(self.scan, part, self.traits):
            gene, trait = cast(Gene, scores.phenotype).gene_id, str(scores.key["trait"])
            yield gene, trait, signals.find_signals(window), partial(_described, scores)


def _described(scores: Scores, variant: int) -> dict:
    return scores.stretch.describe(scores.rows[variant])


def scanned_windows(
    scan: Scan, part: int, traits: Sequence[str], genes: Sequence[Gene] | None = None
) -> Iterator[tuple[Scores, signals.Window]]:
    """Yield each tested gene and trait of a part, or of some of its genes."""
    stretch = scan.stretch(scan.parts[part])
    stored = read_stored(scan.folder.home(MAP.name) / NOMINAL.file / part_name(part), stretch)
    tested = MainTraits(scan, tuple(traits))
    found = scores_of(scan, tested, genes or scan.parts[part], stretch, stored)
    return windows_of(scan, tested, stretch, found)


def windows_of(
    scan: Scan, traits: Traits, stretch: Stretch, found: Iterator[Scores]
) -> Iterator[tuple[Scores, signals.Window]]:
    scanned = np.array([group.status is None for group in scan.groups])

    def arrays(scores: Scores) -> signals.Scores:
        return signals.Scores(
            *(a[scanned] for a in (scores.z, scores.beta, scores.se, scores.parts))
        )

    @lru_cache(1)
    def walked(gene: Gene) -> list[Neighbours]:
        return list(walk(scan, traits, [gene], stretch=stretch))

    def given(scores: Scores, variants: list[int]) -> signals.Scores:
        rows = scores.rows[variants].tolist()
        return arrays(
            scores_given(scan, traits, scores, walked(cast(Gene, scores.phenotype)), rows)
        )

    for scores in found:
        gene, dosages = scores.phenotype, stretch.dosages[scores.rows]
        if (missing := np.isnan(dosages)).any():
            np.copyto(dosages, np.nanmean(dosages, axis=1, keepdims=True), where=missing)
        offsets = stretch.positions[scores.rows] - gene.tss
        distances = np.maximum(np.maximum(-offsets, offsets - gene.span), 0)
        yield scores, signals.Window(arrays(scores), dosages, distances, partial(given, scores))

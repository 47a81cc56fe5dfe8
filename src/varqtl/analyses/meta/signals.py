"""A meta-analysis as the source of the joint step."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from scipy import special

from varqtl import interrupts
from varqtl.analyses.joint.spec import JOINT
from varqtl.analyses.meta.spec import META, NOISE, POOLED_NOMINAL
from varqtl.folder.atomic import part_name
from varqtl.folder.columns import KEY, VARIANT
from varqtl.folder.folder import Folder
from varqtl.scan.opened import Scan
from varqtl.stats.regression.variants import distances_to

_SITE = [column.name for column in VARIANT]
_STATISTICS = ["neg_log_pvalue", "beta", "se", "plain_se"]


@dataclass(frozen=True)
class Pooled:
    scan: Scan
    traits: tuple[str, ...]

    @classmethod
    def of(cls, folder: Folder) -> "Pooled":
        tested = (each["trait"] for each in folder.require(META.name)["hits"] if each["tested"])
        return cls(Scan.of(folder), tuple(dict.fromkeys(tested)))

    @property
    def groups(self) -> list[str]:
        return [each["name"] for each in self.scan.plan["groups"] if each["status"] is None]

    @property
    def sizes(self) -> list[int]:
        return [len(part) for part in self.scan.parts]

    def qtls(self) -> pd.DataFrame:
        return self.scan.qtls(["group", "gene_id", "symbol", "trait", "qvalue"])

    def signals(self, part: int) -> Iterator[tuple[str, str, list[Any], Callable[[int], dict]]]:
        scan, groups, name = self.scan, pd.Index(self.groups), part_name(part)
        file = scan.folder.home(META.name) / POOLED_NOMINAL.file / name
        rows = pq.ParquetFile(file).read([*KEY, *_SITE, *_STATISTICS]).to_pandas()
        if rows.empty:
            return
        genes, traits, k = scan.parts[part], scan.plan["traits"], len(groups)
        table = pd.read_parquet(scan.path / NOISE / name)
        noise, faint = (table[c].to_numpy().reshape(len(genes), -1, k, k) for c in table)
        places = {gene.gene_id: place for place, gene in enumerate(genes)}
        group, values = groups.get_indexer(rows["group"]), rows[_STATISTICS].to_numpy().T
        (variant, _), positions = pd.factorize(rows["variant"]), rows["position"].to_numpy()
        signal_of = JOINT.part("stats.signals", "from_statistics")
        for (gene_id, trait), own in rows.groupby(["gene_id", "trait"], sort=False).indices.items():
            interrupts.check()
            _, first, column = np.unique(variant[own], return_index=True, return_inverse=True)
            arrays, gene = np.full((4, k, len(first)), np.nan), genes[places[gene_id]]
            arrays[:, group[own], column] = values[:, own]
            z = np.copysign(special.ndtri_exp(-arrays[0] * np.log(10) - np.log(2)), arrays[1])
            distances = distances_to(positions[own[first]], gene.tss, gene.span)
            at, donors = (places[gene_id], traits.index(trait)), scan.plan["donors"]
            signal = signal_of(z, *arrays[1:], distances, noise[at], donors, faint[at][:, 0])
            yield gene_id, trait, [signal], partial(_described, rows, own[first])


def _described(rows: pd.DataFrame, places: np.ndarray, variant: int) -> dict:
    return {name: rows[name].iloc[places[variant]] for name in _SITE}

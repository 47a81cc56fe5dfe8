"""The variants to ask a study for: each hit's lead, and then those that can stand in for it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from varqtl.analyses.replicate.spec import PROXY_R2
from varqtl.folder import tables
from varqtl.folder.atomic import Parts
from varqtl.readers.gwas import SITE
from varqtl.results import Results
from varqtl.scan.opened import Scan
from varqtl.stats.regression.variants import cis_windows

_MOST_PROXIES = 100
VARIANT = ["variant", *SITE, "af"]


@dataclass(frozen=True)
class ProxyFinder:
    """Writes `gene_id`, `lead`, `VARIANT` and the correlation `r`, the lead first and then by r².

    The `probes` also get a row without a lead for each variant of their windows.
    """

    scan: Scan
    probes: frozenset[str]
    parts: Parts

    def __call__(self, task: tuple[int, pd.DataFrame]) -> None:
        part, hits = task
        stretch = self.scan.stretch(genes := self.scan.genes_of(part, hits))
        means = np.nanmean(stretch.dosages, axis=1, keepdims=True)
        units = np.nan_to_num(stretch.dosages - means)
        units /= np.maximum(np.linalg.norm(units, axis=1, keepdims=True), 1e-6)
        found = []
        for gene in genes:
            ends = cis_windows(stretch.positions, gene.tss, self.scan.plan["window"], gene.span)
            window = np.arange(*ends)
            for lead in hits.loc[hits["gene_id"] == gene.gene_id, "variant"].unique():
                r = (units[slice(*ends)] @ units[row := stretch.row_of(lead)]).clip(-1, 1)
                apart = np.abs(stretch.positions[window] - stretch.positions[row])
                order = np.lexsort((apart, -(r * r).round(5), window != row))
                order = order[r[order] ** 2 >= PROXY_R2][: _MOST_PROXIES + 1]
                found += [(gene.gene_id, lead, window[each], r[each]) for each in order]
            if gene.gene_id in self.probes:
                found += [(gene.gene_id, "", each, np.nan) for each in window]
        rows = pd.DataFrame(found, columns=["gene_id", "lead", "row", "r"])
        at = rows.pop("row").to_numpy()
        rows = rows.join(stretch.variants.take(at).to_pandas()).assign(af=means[at, 0] / 2)
        tables.write_frame(rows.astype({"r": float, "af": float}), self.parts.part(part))


class LeadFinder(ProxyFinder):
    """A meta-analysis has no genotypes, and so no proxies."""

    def __call__(self, task: tuple[int, pd.DataFrame]) -> None:
        part, hits = task
        rows = Results(self.scan.folder).nominal(gene=list(hits["gene_id"].unique()))
        rows = rows[["gene_id", *VARIANT]].drop_duplicates(["gene_id", "variant"])
        leads = rows.merge(hits.drop_duplicates().assign(lead=hits["variant"], r=1.0))
        windows = rows[rows["gene_id"].isin(self.probes)].assign(lead="", r=np.nan)
        tables.write_frame(pd.concat([leads, windows]), self.parts.part(part))

"""Small results folders, each made once for the tests of the plots and of the report."""

from functools import cache, cached_property

import anndata
import numpy as np
import pandas as pd

import varqtl
from varqtl.simulation.cohort import simulate_cohort
from varqtl.simulation.files import as_anndata, write_vcf
from varqtl.simulation.recipe import Recipe

AWKWARD = ["<b>", "</script>", "$x^$", "_a", "a/b", "=1+1", "<!--<script>", "{{ 7 * 7 }}"]
FIT = {"donor": "donor", "size_factor": "total_molecules", "threads": 1}


class Folders:
    def __init__(self, root):
        self.root = root
        root.mkdir()
        recipe = Recipe(
            donors=90,
            cells=(50, 90),
            genes=8,
            variants=8,
            mean_qtls=1,
            dispersion_qtls=1,
            mean_effect=0.6,
            dispersion_effect=0.9,
            molecules=(3, 5),
            covariate_sd=0.3,
        )
        self.cohort = simulate_cohort(recipe)
        self.planted = self.cohort.truth.set_index("trait")
        self.vcf = root / "genotypes.vcf.gz"
        donors = list(self.cohort.covariates.index)
        write_vcf(self.vcf, donors, [(self.cohort.variants, self.cohort.dosages)])

    def cells(self):
        return as_anndata(self.cohort).copy()

    def fit(self, name, cells=None, **options):
        cells = self.cells() if cells is None else cells
        return varqtl.fit(cells, out=self.root / name, **FIT, **options)

    def map(self, fits, name=None, **options):
        defaults = {"genes": self.cohort.genes.drop(columns="tss"), "permutations": 200}
        out = name and self.root / name
        return varqtl.map(fits, genotypes=self.vcf, out=out, threads=1, **defaults | options)

    def genotypes(self, variant):
        return self.cohort.dosages[list(self.cohort.variants["variant"]).index(variant)]

    @cached_property
    def fitted(self):
        """Fits alone, with diagnostics and no confounder."""
        return self.fit("fitted", diagnostics=True)

    @cached_property
    def scanned(self):
        """Fits, a scan with hits of each trait, and a control."""
        fits = self.fit("scanned", confounders="batch")
        results = self.map(fits, covariates=self.cohort.covariates, conditional=True, fdr=0.04)
        return varqtl.control(results, threads=1)

    @cached_property
    def study(self):
        """Named genes in three cell types and a rare one, with every step that follows a scan."""
        recipe = {"genes": 8, "variants": 8, "mean_qtls": 2, "dispersion_qtls": 0}
        effects = {"mean_effect": 0.6, "interactions": 1, "interaction_effect": 0.5}
        files = varqtl.simulate(self.root / "inputs", donors=70, cells=90, **recipe, **effects)
        cells, genes = anndata.read_h5ad(files.cells), pd.read_csv(files.genes, sep="\t")
        types = np.resize(["cd4nc", "monoc", "B memory"], len(cells)).astype(object)
        types[:20] = "rare"
        cells.obs["cell_type"] = types
        shared = files.gwas_truth.query("shared")["gene_id"]
        first = [*files.truth["gene_id"].sort_values(key=lambda ids: ~ids.isin(shared))]
        order = dict.fromkeys([*first, *files.interactions["gene_id"], *genes["gene_id"]])
        names = ["LYZ", "ERAP2", "IL7R", "CD74", "CD40", "TESK1", "GNLY", "MUTE"]
        genes["symbol"] = genes["gene_id"].map(dict(zip(order, names, strict=True)))
        cells.X = cells.X.toarray() * (genes["symbol"] != "MUTE").to_numpy()
        cells.var_names = genes["gene_id"] = [f"ENSG{n:011d}" for n in range(8)]
        options = {"genes": genes, "permutations": 200, "context": "state", "threads": 1}
        results = varqtl.map(self.fit("study", cells), genotypes=files.genotypes, **options)
        return varqtl.coloc(results, gwas=files.gwas, threads=1)

    @cached_property
    def awkward(self):
        """Names that mean something to HTML, JavaScript, jinja or matplotlib."""
        cells = self.cells()
        ids = dict(zip(cells.var_names, AWKWARD, strict=True))
        cells.var_names = AWKWARD
        cells.obs["cell_type"] = np.resize(["$x^$", "</script><b>"], len(cells))
        cells.obs["donor"] = cells.obs["donor"].cat.rename_categories({"donor01": "<b>gone"})
        genes = self.cohort.genes.drop(columns="tss").replace({"gene_id": ids})
        genes["symbol"] = [f"<i>${index}^$" for index in range(len(genes))]
        return self.map(self.fit("<b>awkward", cells), genes=genes, traits="mean", fdr=0.99)

    @cached_property
    def bulk(self):
        genes, file = self.cohort.genes, self.root / "bulk.bed"
        bed = genes.assign(start=genes["tss"] - 1, end=genes["tss"])
        bed = bed[["chromosome", "start", "end", "gene_id"]].rename(columns={"chromosome": "#chr"})
        values = dict(zip(self.cohort.covariates.index, np.log(self.cohort.means).T, strict=True))
        bed.assign(**values).to_csv(file, sep="\t", index=False)
        return self.map(None, "bulk", genes=None, phenotypes=file)

    @cached_property
    def compared(self):
        """Two conditions, with the first gene doubled in the one that is not the reference."""
        cells = self.cells()[self.cohort.cells["donor"].cat.codes.to_numpy() < 12].copy()
        cells.obs["state"] = np.resize(["_a", "$x^$"], len(cells))
        counts = cells.X.toarray()
        counts[1::2, 0] *= 2
        cells.X = counts
        out = self.root / "compared"
        return varqtl.compare(
            cells, condition="state", reference="_a", out=out, no_report=True, **FIT
        )


@cache
def folders_in(session_folder):
    return Folders(session_folder / "pictured")

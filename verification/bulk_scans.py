"""Scan real or made-up phenotypes against the genotypes of GEUVADIS chromosome 22."""

import tempfile

import pandas as pd

import varqtl


class Geuvadis:
    """Some people in order of id, with the first covariates. A tiny run has a few genes."""

    def __init__(self, settings, folder, people, covariates, first=0):
        self.settings, self.folder, data = settings, folder, settings.data / "geuvadis_chr22"
        self.genotypes = data / "genotypes.chr22.vcf.gz"
        bed = pd.read_csv(
            data / "genes.50percent.chr22.bed.gz", sep="\t", nrows=6 if settings.tiny else None
        )
        self.people = sorted(bed.columns[6:])[first : first + people]
        self.sites, self.values = bed.iloc[:, :3], bed[self.people].to_numpy()
        table = pd.read_csv(data / "genes.covariates.pc50.txt.gz", sep=r"\s+", index_col=0)
        self.covariates = table[self.people].to_numpy()[:covariates].T

    def scan(self, sites, values, genotyped_as=None, **options):
        """Return the QTL table, in which a gene's id is its row of `sites` and `values`."""
        people = self.people if genotyped_as is None else genotyped_as
        bed = sites.reset_index(drop=True).assign(gene_id=range(len(sites)))
        bed = bed.join(pd.DataFrame(values, columns=people))
        bed.to_csv(self.folder / "genes.bed", sep="\t", index=False, float_format="%.7g")
        covariates = pd.DataFrame(self.covariates, pd.Index(people, name="donor")).add_prefix("c")
        with tempfile.TemporaryDirectory(dir=self.folder) as out:
            return varqtl.map(
                phenotypes=self.folder / "genes.bed",
                genotypes=self.genotypes,
                covariates=covariates.reset_index(),
                out=out,
                threads=self.settings.threads,
                no_report=True,
                **options,
            ).qtls

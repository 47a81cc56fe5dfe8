import cyvcf2
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import varqtl


@pytest.mark.parametrize("by", [None, "none"])
@pytest.mark.parametrize("confounders", [None, "batch"])
def test_permuted_genotypes_give_calibrated_tests(data, tmp_path, by, confounders):
    results = varqtl.run(
        data / "onek1k_cells" / "counts.h5ad",
        donor="donor",
        size_factor="total_molecules",
        by=by,
        confounders=confounders,
        genotypes=data / "onek1k_cells" / "genotypes.permuted.vcf.gz",
        genes=data / "gene_coords" / "genes.GRCh37.tsv.gz",
        out=tmp_path,
    )
    assert len(results.qtls) == 3000 * (1 if by else 4)
    for _, pvalues in results.qtls.query("status == 'tested'").groupby("trait")["p_beta"]:
        assert len(pvalues) > 400
        assert (pvalues <= 0.05).mean() <= 0.08


@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("hsiao2020_ipsc/counts.h5ad", {"confounders": "chip", "size_factor": "total_molecules"}),
        (
            "cellbench/celseq2_5lines.h5ad",
            {"confounders": "batch", "size_factor": "total_molecules"},
        ),
        ("tung2017/counts.h5ad", {}),
        ("kang2018/ctrl_8donors.h5ad", {}),
        ("kang2018/ctrl_stim_2donors.h5ad", {"size_factor": "total_molecules"}),
        ("kang2018/ctrl_stim_3donors.h5ad", {"size_factor": "total_molecules"}),
    ],
)
def test_real_counts_converge(data, tmp_path, file, options):
    status = varqtl.fit(data / file, donor="donor", out=tmp_path, **options).fits()["status"]
    assert status.isin(["converged", "boundary"]).mean() > 0.5
    assert (status == "not_converged").mean() < 0.001


def test_a_bulk_scan_equals_least_squares_and_finds_the_genes_of_its_peers(data, tmp_path):
    folder = data / "geuvadis_chr22"
    files = {
        "phenotypes": folder / "genes.50percent.chr22.bed.gz",
        "genotypes": folder / "genotypes.chr22.vcf.gz",
        "covariates": folder / "genes.covariates.pc50.txt.gz",
    }
    results = varqtl.map(**files, out=tmp_path)
    assert len(results.hits) >= 315
    assert (results.hits["p_beta"] >= results.hits["pvalue"].clip(upper=1 / 1001)).all()
    assert results.record["map"]["inputs"]["genotypes"]["chr_prefix"]

    vcf = cyvcf2.VCF(str(files["genotypes"]))
    values = pd.read_csv(files["phenotypes"], sep="\t", index_col="gene")[vcf.samples]
    covariates = pd.read_csv(files["covariates"], sep=r"\s+", index_col=0)[vcf.samples].to_numpy()
    for row in pd.concat(
        [results.nominal().sample(40, random_state=0), results.hits[:5]]
    ).itertuples():
        record = next(r for r in vcf(f"chr22:{row.position}-{row.position}") if [row.alt] == r.ALT)
        dosage = record.genotype.array()[:, :2].sum(axis=1)
        peer = sm.OLS(
            values.loc[row.gene_id].to_numpy(),
            sm.add_constant(np.column_stack([dosage, covariates.T])),
        ).fit()
        np.testing.assert_allclose(
            [row.beta, row.se, row.pvalue],
            [peer.params[1], peer.bse[1], peer.pvalues[1]],
            rtol=1e-6,
        )

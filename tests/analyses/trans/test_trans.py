import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure

import varqtl
from tests.executors import Scripted, interrupt
from varqtl.errors import InputError
from varqtl.simulation.files import write_vcf
from verification.findings import Settings
from verification.geuvadis import Genomes, fit_cells, gene_table

N = 200
POSITIONS = np.tile(np.arange(1, 301) * 100_000, 2)
CHROMOSOMES = np.repeat(["1", "2"], 300)
# All genes are on chromosome 1. The last has no variant in its window.
GENES = gene_table([f"g{i}" for i in range(6)], "1", [*(np.arange(1, 6) * 10**6), 40 * 10**6])
PLANTED = {"g0": ("mean", 450), "g1": ("dispersion", 520), "g2": ("mean", 250), "g5": ("mean", 333)}
CIS, LINKED = 39, 400


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("trans"), np.random.default_rng(0)
    people = (rng.random((N, 2, 600)) < rng.uniform(0.1, 0.5, 600)).astype(np.int8)
    people[10:, :, LINKED] = people[10:, :, CIS]
    genomes = Genomes.of(CHROMOSOMES, POSITIONS, people, 1, rng)
    effects = PLANTED | {"g3": ("mean", CIS), "g4": ("mean", 80)}
    shifts = {g: {t: genomes.effect([row], [14], t)} for g, (t, row) in sorted(effects.items())}
    fits = fit_cells(genomes, shifts, folder / "fits", Settings(True, 1, None, None), rng)
    return genomes, fits, {"genotypes": genomes.write(folder / "g.vcf.gz"), "genes": GENES}


@pytest.fixture(scope="module")
def found(study, tmp_path_factory):
    return varqtl.map(study[1], **study[2], trans=True, out=tmp_path_factory.mktemp("found"))


def test_planted_effects_are_found_and_cis_effects_are_not(found):
    hits = found.trans.query("qvalue <= 0.05 and trait != 'variance'")
    expected = {(gene, trait, f"v{row}") for gene, (trait, row) in PLANTED.items()}
    assert set(zip(hits["gene_id"], hits["trait"], hits["variant"], strict=True)) == expected
    (echo,) = found.trans.query("gene_id == 'g3' and trait == 'mean'").itertuples()
    assert (echo.variant, echo.pvalue < 1e-12, echo.qvalue > 0.5) == (f"v{LINKED}", True, True)
    near = sum((np.abs(POSITIONS[:300] - tss) <= 5e6).sum() for tss in GENES["start"])
    assert {each["pairs"] for each in found.record["trans"]["scans"]} == {6 * 600 - near}


def test_a_locus_has_the_statistics_of_a_cis_scan_that_reaches_it(found, study, tmp_path):
    wide = varqtl.map(study[1], **study[2], window=30_000_000, gene_list="g2", out=tmp_path)
    both = found.trans.merge(wide.nominal(), on=["gene_id", "trait", "variant"])
    assert len(both)
    for name in ("af", "ma_samples", "n", "beta", "se", "neg_log_pvalue"):
        assert list(both[f"{name}_x"]) == pytest.approx(list(both[f"{name}_y"]))


def test_it_resumes_and_follows_the_false_discovery_rate(found, study, tmp_path):
    genomes, fits, _ = study
    halves = [tmp_path / f"{name}.vcf.gz" for name in "ab"]
    for path, rows in zip(halves, (slice(300), slice(300, None)), strict=True):
        write_vcf(path, genomes.donors, [(genomes.variants[rows], genomes.dosages[rows])])
    inputs = {"genotypes": halves, "genes": GENES, "out": tmp_path / "out", "threads": 1}
    with pytest.raises(InputError, match="--trans"):
        _ = varqtl.map(fits, **inputs).trans
    with pytest.raises(KeyboardInterrupt):
        varqtl.map(fits, **inputs, trans=True, scheduler=Scripted(4, interrupt))
    resumed = varqtl.map(fits, **inputs, trans=True, scheduler=(rest := Scripted()))
    pd.testing.assert_frame_equal(resumed.trans, found.trans)
    strict = varqtl.map(fits, **inputs, fdr=0, scheduler=rest)
    assert rest.tasks == 1  # The three traits and the first file were done.
    assert [each["hits"] for each in strict.record["trans"]["scans"]] == [0, 0, 0]
    assert "No locus" in varqtl.plot.trans_map(strict, ax=Figure().subplots()).texts[0].get_text()


def test_a_bulk_file_gets_least_squares_and_outliers_make_no_hit(study, tmp_path):
    genomes, rng = study[0], np.random.default_rng(1)
    values, covariate = rng.standard_normal((6, N)), rng.standard_normal(N)
    values[0] += 1.2 * genomes.dosages[450] + covariate
    rare = 300 + genomes.dosages[300:].sum(axis=1).argmin()
    values[1, np.argsort(genomes.dosages[rare])[-2:]] += 60
    bed = pd.DataFrame({"#chr": 1, "start": GENES["start"] - 1, "end": GENES["start"]})
    bed = bed.assign(gene_id=GENES["gene_id"]).join(pd.DataFrame(values, columns=genomes.donors))
    bed.to_csv(tmp_path / "bulk.bed", sep="\t", index=False)
    loci = varqtl.map(
        phenotypes=tmp_path / "bulk.bed",
        genotypes=study[2]["genotypes"],
        covariates=pd.DataFrame({"donor": genomes.donors, "c": covariate}),
        trans=True,
        out=tmp_path / "out",
    ).trans.set_index("gene_id")
    fit = sm.OLS(values[0], np.column_stack([genomes.dosages[450], covariate, np.ones(N)])).fit()
    expected = [fit.params[0], fit.bse[0], fit.pvalues[0]]
    assert list(loci.loc["g0", ["beta", "se", "pvalue"]]) == pytest.approx(expected, 1e-4, 0)
    assert loci.loc[["g1"], "pvalue"].min() < 1e-6
    assert list(loci.index[loci["qvalue"] <= 0.05]) == ["g0"]


def test_the_map_has_a_mark_for_each_hit(found):
    ax = varqtl.plot.trans_map(found, trait="mean", ax=Figure().subplots())
    (marks,) = ax.collections
    assert len(marks.get_offsets()) == 3


def test_a_cluster_gives_the_same_loci_and_sets(found, study, tmp_path):
    distributed = pytest.importorskip("distributed")
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        options = {"trans": True, "finemap": True, "scheduler": client}
        there = varqtl.map(study[1], **study[2], **options, out=tmp_path)
    pd.testing.assert_frame_equal(there.trans, found.trans)
    assert f"v{CIS}" in set(there.credible_sets.query("gene_id == 'g3'")["variant"])

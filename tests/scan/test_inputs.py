"""What a scan makes of several tables, of groups, and of genotypes that need mending."""

import anndata
import numpy as np
import pandas as pd
import pytest

import varqtl
from varqtl.errors import InputError
from varqtl.simulation.files import write_vcf

QUICK = {"traits": "mean", "permutations": 20, "pcs": 0, "threads": 1}
NAIVE, OTHER = "CD4, naive_ctrl", "B_ctrl"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    made = varqtl.simulate(
        folder / "study", donors=40, cells=(50, 60), genes=4, variants=6, mean_qtls=1,
        dispersion_qtls=0,
    )  # fmt: skip
    cells = anndata.read_h5ad(made.cells)
    cells.obs = cells.obs.assign(kind=np.resize(["B", "CD4, naive"], len(cells)), state="ctrl")
    given = {"cells": cells, "donor": "donor", "size_factor": "total_molecules"}
    fits = varqtl.fit(**given, by=["kind", "state"], out=folder / "fits", threads=1)
    return made, given, fits


@pytest.fixture
def scan(study, tmp_path_factory):
    made, _, fits = study

    def scan(**options):
        files = {"genotypes": made.genotypes, "genes": made.genes}
        return varqtl.map(fits, **files | QUICK | options, out=tmp_path_factory.mktemp("scan"))

    return scan


def pvalues(results, group=OTHER):
    return results.qtls.query("group == @group")["pvalue"].to_numpy()


def factors(study, seed, n=2):
    donors = pd.Index(sorted(set(study[1]["cells"].obs["donor"])), name="donor")
    values = np.random.default_rng(seed).normal(size=(len(donors), n))
    return pd.DataFrame(values, donors).add_prefix("PC")


def test_tables_are_joined_even_where_their_names_agree(study, scan, tmp_path):
    one, other = factors(study, 1), factors(study, 2)
    one.to_csv(tmp_path / "c1.csv")
    other[::-1].T.to_csv(tmp_path / "c2.csv")
    expected = pvalues(scan(covariates=one.join(other, rsuffix="b")))
    assert not np.allclose(pvalues(scan(covariates=other)), expected)
    for given in ([one, tmp_path / "c2.csv"], tmp_path / "c?.csv"):
        np.testing.assert_allclose(pvalues(scan(covariates=given)), expected)
    with pytest.raises(InputError, match=r"absent\.csv: no such file"):
        scan(covariates=[tmp_path / "absent.csv", one])


def test_each_group_is_scanned_with_its_own_covariates(study, scan):
    own = {NAIVE: factors(study, 1), OTHER: factors(study, 2, 3)}
    together = scan(covariates=pd.concat([t.assign(group=group) for group, t in own.items()]))
    for group, table in own.items():
        alone = scan(covariates=table, group=group)
        np.testing.assert_allclose(pvalues(together, group), pvalues(alone, group))
        assert set(alone.qtls.query("group != @group")["status"]) == {"not_selected"}
    partial = scan(covariates=own[OTHER].assign(group=OTHER))
    assert set(partial.qtls.query("group == @NAIVE")["status"]) == {"too_few_donors"}
    assert "no covariates" in partial.summary()


def test_groups_are_named_whole(scan):
    assert set(scan(group=f"{NAIVE},{OTHER}").qtls["status"]) == {"tested"}
    with pytest.raises(InputError, match=r"--group CD4 is not one of its groups.*'B_ctrl'"):
        scan(group="CD4")


def test_a_run_with_no_donor_left_is_refused(study, tmp_path):
    made, given, _ = study
    given = given | {"genotypes": made.genotypes, "genes": made.genes, "out": tmp_path / "out"}
    with pytest.raises(InputError, match="no donor has 100 cells"):
        varqtl.run(**given, min_cells=100)
    cells = given["cells"].copy()
    cells.obs["sample"] = cells.obs["donor"]
    with pytest.raises(InputError, match=r"no group has the \d+ donors.*has 1\."):
        varqtl.run(**given | {"cells": cells}, by="sample")
    assert not given["out"].exists()


def rewritten(study, path, change):
    """Write the study's VCF with its records, as a data frame, changed."""
    records = pd.read_csv(study[0].genotypes, sep="\t", header=None, comment="#", dtype=str)
    samples = "\t".join(factors(study, 0).index)
    header = f"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{samples}\n"
    path.write_text(header + change(records).to_csv(sep="\t", header=False, index=False))
    return path


def test_poor_variants_are_dropped_with_their_reasons_unless_asked_for(study, scan, tmp_path):
    def spoil(records):
        records.iloc[0, 7], records.iloc[1, 6], records.iloc[2, 4] = "R2=0.02", "LowQual", "*"
        return records

    path = rewritten(study, tmp_path / "g.vcf", spoil)
    dropped = scan(genotypes=path).record["map"]["dropped"]["variants"]
    assert dropped.items() >= {("below_min_r2", 1), ("failed_filter", 1), ("spanning_deletion", 1)}
    kept = scan(genotypes=path, min_r2=0, keep_filtered=True)
    assert kept.qtls["n_variants"].equals(scan().qtls["n_variants"])
    path = rewritten(
        study, tmp_path / "h.vcf", lambda r: r.assign(x="q10")[[*range(6), "x", *r.columns[7:]]]
    )
    with pytest.raises(InputError, match=r"failed_filter: 24.*--keep-filtered"):
        scan(genotypes=path)


def test_merged_vcfs_without_reference_calls_are_refused(study, scan, tmp_path):
    path = rewritten(study, tmp_path / "g.vcf", lambda records: records.replace("0/0", "./."))
    with pytest.raises(InputError, match="no 0/0 call"):
        scan(genotypes=path)


def test_men_count_in_full_on_x(study, scan, tmp_path):
    covariates = factors(study, 0, 0).assign(sex=np.resize(["M", "F"], 40))
    genes = pd.read_csv(study[0].genes, sep="\t").assign(chromosome="X")
    genes[["start", "end"]] += 10**7  # Beyond the pseudoautosomal region.

    def on_x(scale):
        def change(records):
            calls = records.iloc[:, 9:].map(lambda call: call.count("1"))
            calls.iloc[:, ::2] = scale * (calls.iloc[:, ::2] > 0)
            records[0], records[1], records[8] = "X", records[1].astype(int) + 10**7, "DS"
            return pd.concat([records.iloc[:, :9], calls], axis=1)

        path = rewritten(study, tmp_path / f"{scale}.vcf", change)
        return scan(genotypes=path, genes=genes, covariates=covariates).qtls

    pd.testing.assert_frame_equal(on_x(1), on_x(2))


def test_the_window_of_an_interval_lies_around_all_of_it(tmp_path):
    rng, donors = np.random.default_rng(0), [f"d{i}" for i in range(40)]
    positions = np.arange(10, 3000, 10)
    variants = pd.DataFrame({"variant": positions, "chromosome": 1, "position": positions})
    write_vcf(tmp_path / "g.vcf.gz", donors, [(variants, rng.binomial(2, 0.5, (299, 40)))])
    sites = pd.DataFrame({"#chr": 1, "start": [199, 300, 2499], "end": [1500, 399, 2500]})
    values = pd.DataFrame(rng.normal(size=(3, 40)), columns=donors)
    sites.assign(id=list("abc")).join(values).to_csv(tmp_path / "p.bed", sep="\t", index=False)
    files = {"phenotypes": tmp_path / "p.bed", "genotypes": tmp_path / "g.vcf.gz"}
    varqtl.map(**files, window=100, permutations=20, threads=1, out=tmp_path / "out")
    tested = pd.read_parquet(tmp_path / "out/nominal.parquet").groupby("gene_id", observed=True)
    assert {gene: list(rows["position"]) for gene, rows in tested} == {
        "a": list(range(100, 1601, 10)),
        "b": list(range(210, 491, 10)),
        "c": list(range(2400, 2601, 10)),
    }

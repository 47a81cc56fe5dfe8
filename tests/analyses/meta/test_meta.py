import gzip
import io
import json
import re
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import varqtl
from varqtl import InputError
from varqtl.simulation.files import write_vcf

KEY = ["group", "gene_id", "trait", "position"]
QUIET = {"threads": 1, "no_report": True}


@pytest.fixture(scope="module")
def shared(halves, tmp_path_factory):
    """The second cohort's file."""
    out = tmp_path_factory.mktemp("shared")
    return out / varqtl.export(halves.second, format="meta", out=out)["file"].item()


@pytest.fixture(scope="module")
def pooled(halves, shared, tmp_path_factory):
    return varqtl.meta([halves.first, shared], out=tmp_path_factory.mktemp("pooled"), **QUIET)


def rewritten(source, target, about=None, **changes):
    """Return a cohort's file with other facts, and with a function applied to some tables."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name == "cohort.json":
                content = json.dumps(json.loads(content) | (about or {}))
            elif change := changes.get(name.replace("/", ".").split(".")[0]):
                content = change(pd.read_parquet(io.BytesIO(content))).to_parquet()
            new.writestr(name, content)
    return target


def scan_again(halves, folder, cells=None, line=lambda fields: fields, **options):
    """Scan the second cohort's donors, with a change to each record of the genotypes."""
    text = gzip.decompress(halves.genotypes.read_bytes()).decode().splitlines()
    records = (each.split("\t") for each in text)
    lines = filter(None, (each if each[0][0] == "#" else line(each) for each in records))
    folder.mkdir()
    (folder / "g.vcf").write_text("".join("\t".join(each) + "\n" for each in lines))
    cells = halves.cells if cells is None else cells
    return varqtl.run(
        cells[cells.obs["donor"].isin(halves.second.donors["donor"]).to_numpy()].copy(),
        **{"donor": "donor", "size_factor": "total_molecules", "model": "nb", "permutations": 100},
        **{"genotypes": folder / "g.vcf", "genes": halves.cohort.genes.drop(columns="tss")}
        | options,
        out=folder / "again",
        **QUIET,
    )


def test_effects_are_the_inverse_variance_means_and_the_planted_genes_are_hits(halves, pooled):
    a, b, both = (
        each.nominal().set_index(KEY).sort_index() for each in (halves.first, halves.second, pooled)
    )
    # A cohort's `se` is the plain one where its interval is even, and as wide as that makes it.
    a, b = (x[np.isclose(x["beta_high"] + x["beta_low"], 2 * x["beta"], 0, 1e-12)] for x in (a, b))
    a, b = (x[x["beta_high"] - x["beta_low"] > 3.98 * x["se"]] for x in (a, b))
    both = both.loc[rows := a.index.intersection(b.index)]
    assert len(rows) > 2000
    beta, weights = np.array(
        [[x.loc[rows, "beta"], x.loc[rows, "se"] ** -2] for x in (a, b)]
    ).swapaxes(0, 1)
    mean, total = np.average(beta, axis=0, weights=weights, returned=True)
    assert both["beta"].to_numpy() == pytest.approx(mean, abs=1e-3)
    assert both["plain_se"].to_numpy() == pytest.approx(total**-0.5, rel=5e-3)
    cochran = stats.chi2.sf((weights * (beta - mean) ** 2).sum(axis=0), 1)
    assert both["p_heterogeneity"].to_numpy() == pytest.approx(cochran, abs=5e-3)

    truth = halves.cohort.truth[["gene_id", "trait"]]
    assert len(pooled.hits.merge(truth)) == 2 * len(truth)
    assert len(pooled.hits.query("trait != 'variance'")) <= 2 * len(truth) + 4
    joint = pooled.joint.query("trait != 'variance'")
    assert set(joint["gene_id"]) == set(truth["gene_id"])
    assert set(joint["sharing"]) == {"all"}
    drivers = pooled.hits.query("trait == 'variance'").merge(truth, on="gene_id")
    assert (drivers["driver"] == drivers["trait_y"]).mean() > 0.9
    assert len(pooled.cohort_effects) == 2 * len(pooled.hits)


def test_a_folder_and_its_export_are_one_cohort_in_any_order(halves, pooled, command, tmp_path):
    words = "--out", tmp_path, "--threads", 1, "--no-report"
    outcome = command("meta", halves.second.path, halves.first.path, *words)
    assert "Combined 150 donors of 2 cohorts: second (70) and first (80)." in outcome.output
    assert "Without genotypes there is no fine-mapping" in outcome.output
    pd.testing.assert_frame_equal(varqtl.Results(tmp_path).qtls, pooled.qtls)
    with pytest.raises(InputError, match="from other cohorts"):
        varqtl.meta([halves.first, halves.second], out=tmp_path, **QUIET)


def test_alleles_in_another_order_or_on_the_other_strand_change_nothing(halves, pooled, tmp_path):
    def turned(fields):
        fields[2], kind = f"other{fields[1]}", int(fields[1]) % 4
        fields[3:5] = ("AG", "GA", "TC", "CT")[kind]
        if kind % 2:
            fields[9:] = [call.translate(str.maketrans("01", "10")) for call in fields[9:]]
        return fields

    other = scan_again(halves, tmp_path / "turned", line=turned)
    rows = varqtl.meta([halves.first, other], out=tmp_path / "out", **QUIET).nominal()
    pd.testing.assert_frame_equal(rows, pooled.nominal(), rtol=1e-4, atol=1e-5)
    with pytest.raises(InputError, match="these are the same donors"):
        varqtl.meta([halves.first, other, halves.second], out=tmp_path / "twice", **QUIET)


def test_cohorts_may_differ_in_genes_variants_and_groups(halves, tmp_path):
    cells, genes = halves.cells[:, 2:].copy(), halves.cohort.genes.drop(columns="tss")
    cells.obs["cell_type"] = cells.obs["cell_type"].map({"B": "b", "CD4 T": "helper"})
    cells.var_names = "ENSG0" + cells.var_names.str[-2:]
    genes = genes.assign(symbol=genes["gene_id"], gene_id="ENSG0" + genes["gene_id"].str[-2:])
    twinless = {"line": lambda fields: None if fields[2].endswith("b") else fields}
    cohorts = {
        "a": halves.first,
        "b": scan_again(halves, tmp_path / "b", cells, genes=genes, **twinless),
    }
    results = varqtl.meta(cohorts, out=tmp_path / "out", **QUIET)
    assert "Only one cohort has CD4 T and helper" in results.summary()
    rows, statuses = results.nominal(), results.qtls.set_index(KEY[:3])["status"]
    assert statuses["helper", "gene01", "mean"] == "not_in_any_cohort"
    in_both = (
        (rows["group"] == "B") & (rows["gene_id"] > "gene02") & (rows["variant"].str[-1] != "b")
    )
    assert (rows["n_cohorts"][~in_both] == 1).all()
    assert (rows["n_cohorts"][in_both] == 2).mean() > 0.95

    # One cohort alone keeps its own allowance for foreign RNA.
    alone = rows.query("group == 'CD4 T' and trait != 'mean'").merge(halves.first.nominal(), on=KEY)
    assert (alone["pvalue_y"] == 1).any()
    for name in ("beta", "beta_low", "beta_high"):
        assert alone[f"{name}_x"].to_numpy() == pytest.approx(alone[f"{name}_y"], abs=0.003)

    table = pd.DataFrame({"group": ["CD4 T"], "cohort_group": "helper"})
    results = varqtl.meta(cohorts, out=tmp_path / "out", groups=table, **QUIET)
    assert [(g["name"], g["donors"]) for g in results.record["map"]["groups"]] == [
        ("B", 150),
        ("CD4 T", 150),
    ]
    for change, message in (
        ({"group": "b"}, "two of its groups"),
        ({"cohort": "a"}, "there is none"),
    ):
        with pytest.raises(InputError, match=message):
            varqtl.meta(cohorts, out=tmp_path / "out", groups=table.assign(**change), **QUIET)


def test_bulk_files_in_other_units_are_put_in_sds_and_shared_donors_count_once(tmp_path):
    rng, donors = np.random.default_rng(0), np.array([f"d{n}" for n in range(100)])
    calls, tss = rng.binomial(2, 0.25, (400, 100)), 300_000 * np.arange(1, 401)
    variants = pd.DataFrame({"variant": ".", "chromosome": "1", "position": tss})
    write_vcf(tmp_path / "g.vcf.gz", donors, [(variants, calls)])
    values = 0.5 * calls + rng.standard_normal(calls.shape)
    scans, fits = {}, []
    for name, own, unit in (("a", slice(0, 70), 1), ("b", slice(30, 100), 50)):
        bed = pd.DataFrame({"#chr": 1, "start": tss - 1, "end": tss, "gene_id": tss})
        bed = bed.join(pd.DataFrame(unit * values[:, own], columns=donors[own]))
        bed.to_csv(tmp_path / "y.bed", sep="\t", index=False)
        files = {"phenotypes": tmp_path / "y.bed", "genotypes": tmp_path / "g.vcf.gz"}
        options = {"pcs": 0, "kinship": "none", "permutations": 100, "out": tmp_path / name}
        scans[name] = varqtl.map(**files, **options, **QUIET)
        fits.append(stats.linregress(calls[0, own], stats.zscore(values[0, own], ddof=1)))
    results = varqtl.meta(scans, out=tmp_path / "out", fdr=0, **QUIET)
    beta, total = np.average(
        [each.slope for each in fits], weights=[each.stderr**-2 for each in fits], returned=True
    )
    row = results.nominal(gene=str(tss[0])).iloc[0]
    assert row["beta"] == pytest.approx(beta, rel=1e-4)
    assert row["se"] == pytest.approx(np.sqrt((1 + 40 / 70) / total), rel=0.04)
    shared = re.search(r"a and b seem to share about (\d+) donors", results.summary())
    assert int(shared[1]) == pytest.approx(40, abs=6)
    assert results.cohort_effects.empty


def test_the_export_holds_no_donors_id_or_value(halves, shared):
    donors = halves.second.donors["donor"]
    fits, scan = halves.second.fits(), halves.second.scan
    records = scan.records_of([gene for part in scan.parts for gene in part])
    values = [each[name] for each in (fits, records) for name in ("mean", "variance", "dispersion")]
    values = np.concatenate([np.ravel(each) for each in values]).astype(np.float32)
    numbers, tables = [], {}
    with zipfile.ZipFile(shared) as archive:
        texts = [archive.read("cohort.json").decode()]
        for name in set(archive.namelist()) - {"cohort.json"}:
            rows = tables[name.split("/")[0]] = pd.read_parquet(io.BytesIO(archive.read(name)))
            texts.append(name + rows.to_csv())
            numbers.append(rows.select_dtypes("floating").to_numpy(np.float32).ravel())
    for private in (
        *donors,
        *halves.cells.obs_names[-5:].map("{},".format),
        str(halves.second.path.parent),
    ):
        assert not any(private in text for text in texts), private
    # Among so many numbers, one in a thousand agrees with some other by chance.
    assert np.isin(values[np.abs(values) % 1 > 0], np.concatenate(numbers)).mean() < 0.005
    # Every row is of a gene, a test or a variant, and no list is as long as the donors are many.
    assert not tables["tests"].duplicated(KEY[:3]).any()
    assert not tables["scores"].duplicated(["test", "site"]).any()
    assert set(tables["tests"]["correlation"].map(len)) == {2}
    assert not {"af", "ma_samples"} & {*tables["scores"], *tables["tests"]}


def test_a_variant_of_one_or_two_donors_stays_at_home(halves, tmp_path):
    def rare(fields):
        carriers = 1 + int(fields[1]) % 4
        return fields[:9] + ["0/0"] * (len(fields) - 9 - carriers) + ["0/1"] * carriers

    scan = scan_again(halves, tmp_path / "rare", line=rare, maf=0, traits="mean", kinship="none")
    assert set(scan.nominal()["ma_samples"]) == {1, 2, 3, 4}
    with zipfile.ZipFile(varqtl.export(scan, format="meta")["file"].item()) as archive:
        sites = pd.read_parquet(io.BytesIO(archive.read("sites/0-0.parquet")))
    assert set(sites["ma_samples"]) == {3, 4}


def test_what_cannot_be_combined_is_refused(halves, shared, pooled, tmp_path):
    def changed(name, about=None, **tables):
        return rewritten(shared, tmp_path / f"{name}.meta.zip", about, **tables)

    def moved(column):
        return lambda rows: rows.assign(**{column: rows[column] + 777})

    def on(build, scan):
        return changed(build, {"genome": {"build": build, "x_number": 23}, "scan": scan})

    (cut := tmp_path / "cut.meta.zip").write_bytes(shared.read_bytes()[:5000])
    renamed = [{"name": name, "status": None, "donors": 70} for name in "xy"]
    for cohorts, message in (
        ([], "two cohorts or more"),
        ([halves.first], "the same cohort"),
        ([halves.second, shared], "the same cohort"),
        ([pooled], "a meta-analysis already"),
        ([on("GRCh37", "a"), on("GRCh38", "b")], "is on genome build GRCh38"),
        ([changed("moved", sites=moved("position"), genes=moved("tss"))], "another genome build"),
        ([changed("method", {"method": "bulk"})], "its method is bulk"),
        ([changed("newer", {"format": 2})], "Upgrade varqtl"),
        ([changed("groups", {"groups": renamed})], "Pair them with --groups"),
        ([changed("genes", genes=lambda g: g.assign(gene_id="x" + g["gene_id"]))], "no gene that"),
        ([cut], "not a whole file"),
        ([tmp_path], "files that end in .meta.zip"),
        ([tmp_path / "absent"], "no such file"),
    ):
        with pytest.raises(InputError, match=message):
            varqtl.meta([halves.first, *cohorts], out=tmp_path / "out", **QUIET)
    with pytest.raises(InputError, match="results of one cohort"):
        varqtl.meta([halves.first, shared], out=halves.second, overwrite=True, **QUIET)
    assert not (tmp_path / "out").exists()


def test_the_folder_opens_like_any_other(halves, pooled, command, tmp_path):
    results = varqtl.Results(shutil.copytree(pooled, tmp_path / "pooled"))
    hit = results.hits.iloc[0]
    ax = varqtl.plot.by_cohort(results, hit.gene_id, hit.trait, hit.group)
    own = [
        each.nominal(*hit[KEY[:3]], hit.variant)["beta"].item()
        for each in (halves.first, halves.second)
    ]
    assert list(
        ax.findobj(lambda a: a.get_gid() == "cohorts")[0].get_offsets()[:, 0]
    ) == pytest.approx(own)
    for words in (["--gene", hit.gene_id], ["--figure", "manhattan"]):
        assert command("plot", results.path, *words, "--out", tmp_path / "a.png").exit_code == 0

    files = varqtl.export(results, out=tmp_path / "export")
    assert set(files["format"]) == {"sumstats", "mashr"}
    study = files.query("format == 'sumstats' and group == 'B' and trait == 'mean'")["file"].item()
    rows = varqtl.replicate(results, study=study, threads=1).replication
    rows = rows.query("trait == 'mean' and group == 'B'")
    assert rows["study_beta"].to_numpy() == pytest.approx(rows["beta"].to_numpy(), rel=1e-4)
    page = (varqtl.report(results).path / "report.html").read_text(encoding="utf-8")
    for text in (
        'id="cohorts"',
        'id="joint"',
        'id="replication"',
        "Cochran",
        "varqtl meta first second.meta.zip --out pooled",
    ):
        assert text in page

    with pytest.raises(InputError, match="a cohort in common"):
        varqtl.replicate(results, study=halves.first)
    for attempt in (
        lambda: varqtl.map(results, finemap=True),
        lambda: varqtl.control(results),
        lambda: varqtl.coloc(results, gwas=study),
        lambda: varqtl.power(results),
        results.fits,
    ):
        with pytest.raises(InputError, match="a meta-analysis has none"):
            attempt()

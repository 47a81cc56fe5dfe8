import subprocess

import pandas as pd
import pysam
import pytest

import varqtl
from tests.plotting.folders import folders_in
from tests.reporting.browsers import program


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return folders_in(tmp_path_factory.getbasetemp())


def read(file):
    return pd.read_csv(file, sep="\t", dtype={"chromosome": str})


def test_a_supplement_has_the_tables_their_columns_the_figures_and_the_methods(folders, tmp_path):
    study = folders.study
    files = varqtl.export(study, format="supplement", out=tmp_path)
    meanings = read(tmp_path / "supplement.columns.tsv")
    names = {f"supplement.{file.name}" for file in study.path.glob("*.tsv")}
    assert {*meanings["file"]} == names - {"supplement.donors.tsv"}
    for name, own in meanings.groupby("file"):
        table = read(tmp_path / name)
        assert list(table) == list(own["column"])
        pd.testing.assert_frame_equal(table, read(study.path / name[11:])[list(table)])
    assert len(read(tmp_path / "supplement.qtls.hits.tsv")) == len(study.hits)
    methods = (tmp_path / "supplement.methods.txt").read_text("utf-8")
    assert "fine-mapped by SuSiE" in methods
    assert str(folders.root) not in methods
    assert files["note"].notna().all()
    assert files.loc[files["individual_level"], "file"].str.contains(r"\.gene-").sum() == 2
    for kind in ("manhattan-mean", "sharing", "colocalisation-", "gene-"):
        assert list(tmp_path.glob(f"supplement.{kind}*.pdf"))
    assert not any(b"/Type3" in file.read_bytes() for file in tmp_path.glob("*.pdf"))
    best = study.interactions.nsmallest(1, "p_beta").iloc[0]
    for kind in ("along-context", "effect-by-level"):
        (file,) = tmp_path.glob(f"supplement.{kind}-{best['gene_id']}*.pdf")
        text = subprocess.check_output([program("pdftotext"), file, "-"], text=True)
        assert f"{best['symbol']} in {best['group']}, at {best['variant']}" in text


def test_a_supplement_is_of_a_whole_study(folders):
    with pytest.raises(varqtl.InputError, match="Leave out --group"):
        varqtl.export(folders.study, format="supplement", traits="mean")
    with pytest.raises(varqtl.InputError, match="needs a scan"):
        varqtl.export(folders.fitted, format="supplement")


def test_interactions_are_summary_statistics_of_their_own(folders, tmp_path):
    files = varqtl.export(folders.study, format="sumstats", group="monoc", out=tmp_path)
    (file,) = files.query("format == 'interaction_sumstats'")["file"]
    expected = folders.study.interaction_nominal(group="monoc").dropna(subset="pvalue")
    both = read(file).merge(expected, left_on=["gene_id", "rsid"], right_on=["gene_id", "variant"])
    assert len(both) == len(expected) == len(list(pysam.TabixFile(file).fetch())) > 0
    for name in ("beta", "se", "pvalue"):
        assert list(both[f"{name}_x"]) == pytest.approx(list(both[f"{name}_y"]))

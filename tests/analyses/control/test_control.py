import shutil

import pandas as pd
import pytest

import varqtl


def test_only_the_default_method_survives_thinning(scanned, tmp_path):
    folder = shutil.copytree(scanned.path, tmp_path / "results")
    results = varqtl.control(folder, shuffles=12, permutations=200)
    rates = pd.read_csv(folder / "control.tsv", sep="\t").set_index("method")
    assert list(rates.index) == ["weighted", "two-stage", "counts", "log-counts"]
    assert rates.loc["weighted", ["n_genes", "n_tests"]].tolist() == [24, 288]
    assert rates.loc["weighted", "false_positive_rate"] < 0.09
    assert (rates.loc[["counts", "log-counts"], "false_positive_rate"] > 0.5).all()
    assert list(results.control["false_positive_rate"]) == pytest.approx(
        list(rates["false_positive_rate"])
    )


def test_a_control_needs_no_scan_and_takes_the_options_of_one(
    scanned, fit_arguments, map_arguments, tmp_path
):
    fits = varqtl.fit(**fit_arguments, out=tmp_path / "fits")
    with pytest.raises(varqtl.InputError, match="--genes is missing"):
        varqtl.control(fits)
    direct = varqtl.control(fits, **map_arguments, window=50_000)
    inherited = varqtl.control(scanned, window=50_000, out=tmp_path / "narrow")
    wide = varqtl.control(scanned, out=tmp_path / "wide")
    tests = [
        pd.read_parquet(each.path / "control_tests.parquet") for each in (direct, inherited, wide)
    ]
    assert tests[0].equals(tests[1])
    assert not tests[0].equals(tests[2])

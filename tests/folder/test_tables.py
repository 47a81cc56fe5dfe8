import csv

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from varqtl.analyses.cis.spec import QTLS
from varqtl.folder import tables
from varqtl.folder.atomic import atomic
from varqtl.scan.genotypes import GenotypeCopy, write_piece


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    names = ["=1+1", "+A", "-2+3", "@x", " =1", "-", "a\tb", "007"]
    rows = [{"gene_id": name, "beta": -0.5} for name in names] + [{"gene_id": "x", "n": 3}]
    tables.write_tsv(tables.from_rows(QTLS, rows), tmp_path / "t.tsv")
    with (tmp_path / "t.tsv").open(newline="") as file:
        read = list(csv.DictReader(file, delimiter="\t"))
    assert [row["gene_id"] for row in read[:-1]] == ["'" + name for name in names[:5]] + names[5:]
    assert [(row["beta"], row["n"]) for row in read[-2:]] == [("-0.5", ""), ("", "3")]


def test_floats_keep_their_own_digits_and_nan_is_empty(tmp_path):
    values = np.array([0.1, 1e-7, np.nan])
    tables.write_tsv(pa.table({"a": values, "=b": values.astype(np.float32)}), tmp_path / "t.tsv")
    assert (tmp_path / "t.tsv").read_text() == "a\t'=b\n0.1\t0.1\n1e-07\t1e-07\n\t\n"


def test_an_undeclared_column_is_a_bug():
    with pytest.raises(KeyError, match="slope"):
        tables.build(QTLS, {"slope": [1.0]})


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    def fail():
        with atomic(tmp_path / "file") as temporary:
            temporary.write_text("half")
            raise OSError

    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError):  # noqa: PT011
        fail()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_the_genotype_copy_is_exact_sorted_and_has_unique_ids(tmp_path):
    def block(rows, dosages):
        columns = ["variant", "chromosome", "position", "ref", "alt"]
        return pa.table(pd.DataFrame(rows, columns=columns)), np.array(dosages, np.float32)

    calls = block([("rs1", "1", 30, "A", "T"), ("rs1", "1", 30, "A", "C")], [[0, np.nan], [2, 1]])
    fractions = block(
        [("rs2", "1", 10, "G", "C")] * 2 + [("rs3", "1", 31, "G", "C")], [[0.123, np.nan]] * 3
    )
    write_piece([calls, block([("rs9", "2", 30, "A", "T")], [[1, 1]])], tmp_path / "part-0.arrow")
    write_piece([fractions], tmp_path / "part-1.arrow")
    copy = GenotypeCopy(tmp_path)
    copy.index(["a", "b"])
    stretch = copy.read("1", 10, 30)
    ids = ["rs2_1_10_G_C", "rs2_1_10_G_C_2", "rs1_1_30_A_C", "rs1_1_30_A_T"]
    assert stretch.variants["variant"].to_pylist() == ids
    expected = np.array([[0.123, np.nan], [0.123, np.nan], [2, 1], [0, np.nan]], np.float32)
    np.testing.assert_array_equal(stretch.dosages, expected)
    assert copy.positions("1").tolist() == [10, 10, 30, 30, 31]
    assert copy.read("2", 1, 99).variants["variant"].to_pylist() == ["rs9"]


def test_shortened_floats_keep_their_digits_and_claim_no_more():
    rng = np.random.default_rng(0)
    values = rng.normal(size=1000) * 10.0 ** rng.integers(-300, 300, 1000)
    values[:4] = np.nan, np.inf, 0, np.finfo(float).tiny
    rows = pa.table({"beta": pa.array(values, from_pandas=True), "se": np.abs(values)})
    short = tables.shortened(rows, 4, ["se"])
    assert short["beta"].null_count == 1
    beta, se = (short[name].to_numpy() for name in ("beta", "se"))
    np.testing.assert_allclose([beta, se], [values, np.abs(values)], rtol=5e-4)
    assert ((np.abs(beta) <= np.abs(values)) & (np.abs(values) <= se))[1:].all()

import numpy as np
import pandas as pd
import pytest

from varqtl.errors import InputError
from varqtl.readers.covariates import covariates_from_columns, read_covariates

DONORS = ["007", "1_1", "NA", "d4", "d5", "d6"]
TABLE = pd.DataFrame(
    {"pc": [0.5, -1.25, np.nan, 2, 3, 4], "sex": list("FMFMFM"), "batch": [1, 2, 3, 1, 2, 3]},
    index=pd.Index(DONORS, name="donor"),
)


def assert_is_the_table(table):
    assert table.loc[DONORS].to_csv() == TABLE.to_csv()
    assert list(table.dtypes) == [np.float64, "category", "category"]


def read(text, tmp_path, donors=DONORS, name="c.txt", **options):
    (tmp_path / name).write_text(text)
    return read_covariates(tmp_path / name, donors, **options)[0].table


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("sep", "\t,; ")
@pytest.mark.parametrize("decimal", ".,")
def test_every_layout_gives_the_same_covariates(transposed, sep, decimal, tmp_path):
    table = TABLE[::-1].assign(pc=TABLE["pc"].map(str).str.replace(".", decimal))
    text = (table.T if transposed else table).to_csv(sep=sep, index_label="id")
    assert_is_the_table(read(text, tmp_path))


@pytest.mark.parametrize(
    "frame", [TABLE, TABLE.T, TABLE.reset_index(), TABLE.reset_index().iloc[[0, 2, 1, 3, 4, 5]]]
)
def test_data_frames(frame):
    assert_is_the_table(read_covariates(frame, DONORS)[0].table)


@pytest.mark.parametrize(
    ("text", "donors"),
    [
        ("f a 0.1 0.2\nf b 0.3 0.4\n", ["a", "b"]),
        ("#FID\tIID\tPC1\tPC2\nf\ta\t0.1\t0.2\nf\tb\t0.3\t0.4\n", ["f_a", "f_b"]),
        ("#IID\tPC1\tPC2\na\t0.1\t0.2\nb\t0.3\t0.4\n", ["a", "b"]),
    ],
)
def test_plinks_eigenvectors(text, donors, tmp_path):
    table = read(text, tmp_path, donors, "pca.eigenvec")
    assert table.loc[donors].to_dict("list") == {"PC1": [0.1, 0.3], "PC2": [0.2, 0.4]}


def test_row_numbers_are_not_taken_for_numeric_donors(tmp_path):
    table = read(",donor,pc\n1,3,0.5\n2,9,1.5\n3,1,2.5\n", tmp_path, ["1", "2", "3"])
    assert table["pc"].to_dict() == {"3": 0.5, "1": 2.5}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,pc\n007,1\nd4,2\n007,3\n", "duplicate donors: '007'"),
        ("id,007,d4,d4\npc,1,2,3\n", "duplicate donors: 'd4'"),
        ("id,pc,pc\n007,1,2\n", "duplicate covariate names"),
        ("id,pc\n7,1\nD4,2\n", "Donors begin '007'.*begins '7', 'D4'"),
        ("007,1\nd4,2\nd5,3\n", "no header"),
        ("id,pc\n007,NA\nd4,\n", "'pc' has no values"),
    ],
)
def test_refusals(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(text, tmp_path)


def test_columns_of_the_cells():
    covariates = covariates_from_columns(TABLE, ["Sex", "batch"], source="c", numeric=["batch"])
    assert covariates.table.dtypes.to_dict() == {"sex": "category", "batch": np.float64}
    assert len(covariates.notes) == 2
    with pytest.raises(InputError, match=r"Did you mean 'batch'.*constant within donors"):
        covariates_from_columns(TABLE, ["bacth"], source="c")


def test_real_covariates(data):
    path = data / "geuvadis_chr22/genes.covariates.pc50.txt.gz"
    expected = pd.read_csv(path, sep=" ", index_col=0).T
    table = read_covariates(path, list(expected.index))[0].table
    pd.testing.assert_frame_equal(table, expected, check_names=False, check_index_type=False)


NUMBERED = ["1", "2", "3", "4"]
SHUFFLED = ["3,0.3", "1,0.1", "4,0.4", "2,0.2"]


def numbered(header, labels="1234", rows=SHUFFLED):
    return "\n".join([header, *map(",".join, zip(labels, rows, strict=True))])


@pytest.mark.parametrize(
    ("header", "labels"),
    [
        (",line,pc", "1234"),
        ("Unnamed: 0,line,pc", "0123"),
        ("X,genotype_id,pc", "1234"),
        ("id,donor,pc", "1234"),
        ("id,donor,pc", "2143"),
        (",IID,pc", "1234"),
        ("sample,donor,pc", "3142"),
    ],
)
def test_the_ids_win_over_row_numbers(header, labels, tmp_path):
    (tmp_path / "c.csv").write_text(numbered(header, labels))
    (found,) = read_covariates(tmp_path / "c.csv", NUMBERED)
    assert found.table.to_dict() == {"pc": {"1": 0.1, "2": 0.2, "3": 0.3, "4": 0.4}}
    assert f"in its column {header.split(',')[1]!r}" in found.notes[0]


@pytest.mark.parametrize("name", ["", "line", "donor"])
def test_donors_in_order_are_not_taken_for_row_numbers(name, tmp_path):
    text = numbered(f"{name},visits,pc", rows=["2,0.1", "2,0.2", "1,0.3", "1,0.4"])
    table = read(text, tmp_path, NUMBERED)
    assert list(table) == ["visits", "pc"]
    assert table["pc"].to_dict() == {"1": 0.1, "2": 0.2, "3": 0.3, "4": 0.4}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (numbered("line,order,pc"), "'line' and its column 'order' could both"),
        (numbered("id,line,pc"), "could both"),
        (numbered(",line,pc", "2143"), "column 1 and its column 'line' could both"),
        (numbered(",donor,pc", rows=["11,.1", "12,.2", "13,.3", "14,.4"]), "none of the donors"),
    ],
)
def test_doubtful_ids_are_refused(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(text, tmp_path, NUMBERED)


@pytest.mark.parametrize(
    "text",
    ["#IID\tPC1\na_a\t0.1\nb_b\t0.3\n", "id,PC1\n0_a,0.1\n0_b,0.3\n", "id,a_a,b_b\nPC1,.1,.3\n"],
)
def test_ids_that_plink_joined(text, tmp_path):
    assert read(text, tmp_path, ["a", "b"]).to_dict() == {"PC1": {"a": 0.1, "b": 0.3}}


@pytest.mark.parametrize(
    ("header", "first"), [("FID IID", np.nan), ("#FID IID", np.nan), ("id donor", -9)]
)
def test_minus_nine_is_missing_only_in_plinks_layout(header, first, tmp_path):
    table = read(f"{header} age\na a -9\nb b -9.0\nc c -9.5\n", tmp_path, list("abc"))
    np.testing.assert_array_equal(table["age"], [first, first, -9.5])


def by_group(text, groups, tmp_path):
    (tmp_path / "c.csv").write_text(text)
    found = read_covariates(tmp_path / "c.csv", ["a", "b"], groups)
    return {each.group: each.table.to_dict() for each in found}


@pytest.mark.parametrize("name", ["group", "Cell.Type", "annotation"])
def test_each_group_has_its_own_rows_and_columns(name, tmp_path):
    text = f"{name},donor,f1,f2\nT,a,.1,\nB,b,.4,.6\nB,a,.3,.5\nT,b,.2,\n"
    found = by_group(text, ["B", "NK", "T"], tmp_path)
    assert found["B"] == {"f1": {"a": 0.3, "b": 0.4}, "f2": {"a": 0.5, "b": 0.6}}
    assert found["T"] == {"f1": {"a": 0.1, "b": 0.2}}
    assert not any(found["NK"].values())
    with pytest.raises(InputError, match="duplicate donors: 'a in T'"):
        by_group(text + "T,a,.7,\n", ["B", "T"], tmp_path)
    with pytest.raises(InputError, match=r"a column of groups \('Bc', 'Tc'\)"):
        by_group(text, ["Bc", "Tc"], tmp_path)


@pytest.mark.parametrize("levels", [("case", "control"), ("1", "2")])
def test_a_covariate_may_be_named_group(levels, tmp_path):
    found = by_group("donor,group\na,{}\nb,{}\n".format(*levels), ["1", "2"], tmp_path)
    assert list(found) == [None]
    assert list(found[None]) == ["group"]

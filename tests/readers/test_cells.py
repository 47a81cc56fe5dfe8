import numpy as np
import pandas as pd
import pytest

from tests.readers.writers import make_cells
from varqtl.errors import InputError
from varqtl.readers.cells import describe_cells, donor_columns
from varqtl.readers.counts import open_counts


def describe(columns, n_cells=6, **options):
    cells = make_cells(n_cells)
    cells.obs = cells.obs.assign(**columns)
    defaults = {"donor": "donor", "by": None, "size_factor": "sum", "confounders": []}
    return describe_cells(open_counts([cells]), **defaults | options)


def test_each_dropped_cell_has_its_reason():
    columns = {
        "donor": pd.Categorical(["007", None, "NA", "NA", "007", "007"], ["unused", "NA", "007"]),
        "Cell.Type": ["T/NK", "B cell", "", "T/NK", "B cell", "B cell"],
        "total": [5, 5, 5, 0, np.nan, 7],
        "mito": [0.1, 0.2, 0.3, 0.4, 0.5, np.nan],
    }
    table = describe(columns, size_factor="total", confounders=["mito"])
    assert list(table.dropped[1:]) == [
        "no donor",
        "no cell type",
        "size factor is 0",
        "no size factor",
        "no value of confounder mito",
    ]
    assert pd.isna(table.dropped[0])
    assert list(table.donor.categories) == ["007", "NA"]
    assert (table.by, list(table.group.categories)) == ("Cell.Type", ["B cell", "T/NK"])
    assert any("Cell.Type" in note for note in table.notes)


def test_none_pools_and_numbers_become_text():
    table = describe({"cell_type": "T", "donor": [1, 1, 2, 2, np.nan, 10]}, by="none")
    assert (table.by, set(table.group), table.size_factors) == (None, {"all"}, None)
    assert list(table.donor.categories) == ["1", "10", "2"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"donor": "dnor"}, "'dnor' for --donor. Did you mean 'donor'"),
        ({"size_factor": None}, r"only 12 genes.*'total_umis'.*--size-factor sum"),
        ({"size_factor": "score"}, "negative"),
        ({"size_factor": "name"}, "not a finite number"),
        ({"donor": "name"}, "--donor name has 300 levels among 300 cells"),
        ({"confounders": ["name"]}, "300 levels among 300 values"),
        ({"by": "empty"}, "no cell can be used"),
    ],
)
def test_refusals(options, message):
    names = [f"c{i}" for i in range(300)]
    with pytest.raises(InputError, match=message):
        describe({"total_umis": 9, "score": -1.5, "name": names, "empty": ""}, 300, **options)


def test_a_coded_batch_is_a_category_unless_stated():
    columns = {"day": [1, 2, 3, 1, 2, 3]}
    table = describe(columns, confounders=["day"])
    assert list(table.confounders["day"].cat.categories) == ["1", "2", "3"]
    assert any("day is categorical" in note and "--numeric day" in note for note in table.notes)
    stated = describe(columns, confounders=["day"], numeric=["day"])
    assert stated.confounders["day"].tolist() == [1.0, 2.0, 3.0] * 2


def test_donor_columns_are_those_constant_within_units(tmp_path):
    cells = pd.DataFrame(
        {
            "age": [30, 41, 30, 99],
            "sex": pd.Categorical(["F", "M", "F", "?"]),
            "bmi": [np.nan, 2.5, np.nan, 1],
            "mixed": [1, "x", 1, 2],
            "total": [1, 2, 3, 4],
            "lists": [[1], [2], [1], [2]],
        }
    )
    donor_columns(cells, np.array([1, 0, 1, -1])).to_parquet(tmp_path / "d.parquet")
    table = pd.read_parquet(tmp_path / "d.parquet")
    assert table.drop(columns="bmi").to_dict("list") == {
        "age": [41, 30],
        "sex": ["M", "F"],
        "mixed": ["x", "1"],
    }
    np.testing.assert_array_equal(table["bmi"], [2.5, np.nan])
    assert (table["age"].dtype, table["sex"].dtype) == (np.int64, "category")


def test_one_odd_cell_among_many_makes_a_column_vary():
    units = np.arange(50_000) % 10
    cells = pd.DataFrame({"age": units, "odd": np.where(np.arange(50_000) == 777, 99, units)})
    assert list(donor_columns(cells, units)) == ["age"]


def test_a_missing_value_takes_that_of_the_units_other_cells():
    cells = pd.DataFrame(
        {
            "age": [30, np.nan, np.nan, 41, np.nan],
            "sex": ["F", "", "M", "NA", "F"],
            "varies": [1, 2, np.nan, 3, 4],
        }
    )
    table = donor_columns(cells, np.array([0, 0, 1, 1, 2]))
    assert list(table) == ["age", "sex"]
    np.testing.assert_array_equal(table["age"], [30, 41, np.nan])
    assert list(table["sex"]) == ["F", "M", "F"]


def test_a_demultiplexers_failures_are_no_donors():
    labels = ["0", "1", "doublet", "Unassigned", "Negative", "0/1", "DBL-0-1-0.500", "0/7", "AMB"]
    table = describe({"donor": labels}, n_cells=9)
    assert list(table.donor.categories) == ["0", "0/7", "1", "AMB"]
    assert list(table.dropped[2:7]) == ["doublet or unassigned"] * 5
    assert table.dropped.notna().sum() == 5


def test_groups_by_several_columns():
    columns = {"type": ["B", "B", "T", "T", "", "B"], "Dose": [0, 1, 0, 0, 1, np.nan]}
    table = describe(columns, by="type, dose")
    assert (table.by, list(table.group[:4])) == ("type,Dose", ["B_0", "B_1", "T_0", "T_0"])
    assert list(table.group.categories) == ["B_0", "B_1", "T_0"]
    assert list(table.dropped[4:]) == ["no value of type", "no value of Dose"]
    with pytest.raises(InputError, match="duplicate names of groups: 'a_b_c'"):
        describe({"x": ["a_b", "a"] * 3, "y": ["c", "b_c"] * 3}, by="x,y")
    with pytest.raises(InputError, match="both --donor and --by"):
        describe(columns, by="type,Donor")

import numpy as np
import pandas as pd
import pytest

from varqtl.errors import InputError
from varqtl.readers.columns import as_numbers, as_predictor, find_column

SPREAD = [20 + 3 * i for i in range(15)] * 2


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1.5", "-2e3", "NA", "", "."], [1.5, -2000, np.nan, np.nan, np.nan]),
        (["0,5", "1,234", "−2"], [0.5, 1.234, -2]),
        (["1,234", "0.5", "1,234,567"], [1234, 0.5, 1234567]),
        (["1\xa0234,5", "2,25"], [1234.5, 2.25]),
    ],
)
def test_numbers_as_people_write_them(texts, expected):
    np.testing.assert_array_equal(as_numbers(pd.Series(texts, name="x"), "f"), expected)


@pytest.mark.parametrize(
    ("values", "message"),
    [(["1,234", "17"], "decimals or thousands"), (["1", "two"], "'two'"), ([1, np.inf], "'inf'")],
)
def test_doubtful_numbers_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        as_numbers(pd.Series(values, name="x"), "f")


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    ("name", "values", "is_category"),
    [
        ("x", [1, 2, 3] * 4, True),
        ("x", [1, 2, 5] * 4, True),
        ("x", list(range(1, 31)) * 2, True),
        ("seqBatch", SPREAD, True),
        ("age_group", [1, 2, 3] * 4, True),
        ("x", [True, False], True),
        ("x", ["01", "02", "17"], True),
        ("x", ["a", "b", "NA", "1"], True),
        ("x", SPREAD, False),
        ("age", [21, 22, 23] * 4, False),
        ("library_size", SPREAD, False),
        ("days_since_run", SPREAD, False),
        ("daysSinceRun", [3, 10, 17] * 4, False),
        ("cells_per_pool", SPREAD, False),
        ("n_lanes_in_batch", [1, 2, 3] * 4, False),
        ("km_to_site", SPREAD, False),
        ("library_complexity", SPREAD, False),
        ("run_date", SPREAD, True),
        ("Pool No.", SPREAD, True),
        ("batch_10x", SPREAD, True),
        ("site_of_collection", SPREAD, True),
        ("batch_score", [0.5, 1.5] * 4, False),
    ],
)
def test_a_column_is_read_alike_from_any_file(name, values, is_category, as_text):
    column = pd.Series(values, name=name)
    typed = as_predictor(column.astype(str) if as_text else column, "f", (), ())
    assert typed.dtype == ("category" if is_category else np.float64)


def test_ages_saved_as_a_category_are_numbers():
    ages = pd.Series(SPREAD, name="age").astype(str).astype("category")
    assert as_predictor(ages, "f", (), ()).tolist() == SPREAD
    assert as_predictor(ages, "f", ["age"], ()).dtype == "category"


@pytest.mark.parametrize(
    ("values", "message"),
    [(["1.5", "2.5", "3.5", "#DIV/0!"], "but also '#DIV/0!'"), (["M", "m", "F"], "letter case")],
)
def test_a_dirty_column_is_not_taken_for_a_category(values, message):
    with pytest.raises(InputError, match=message):
        as_predictor(pd.Series(values, name="x"), "f", (), ())


def test_an_exact_name_wins_and_a_tie_is_refused():
    assert find_column(["Donor ID", "x"], "donor_id", "f", "--donor") == "Donor ID"
    assert find_column(["Donor", "donor"], "donor", "f", "--donor") == "donor"
    with pytest.raises(InputError, match="could mean"):
        find_column(["Donor", "donor"], "DONOR", "f", "--donor")

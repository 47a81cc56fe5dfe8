"""A file's columns are checked against each other, and its alleles against the cohort."""

import numpy as np  # noqa: I001
import pandas as pd
import pytest
from scipy import special

from tests.readers.gwas.studies import (
    A1, A2, AF, ALT, B1, BETA, CHROM, F1, FLIP, FULL, LOG_P, PLAIN, POS, REF, SE, SSF,
    P, assert_right, matched,
)  # fmt: skip
from varqtl.errors import InputError

PLACE = {"CHR": CHROM, "BP": POS}
TWINS = ((REF == "A") & (ALT == "T")).to_numpy()
STRONG = 5 * B1  # Some z are over 38, where p is too small for a float.
LOG10_P = (special.log_ndtr(-np.abs(STRONG / SE)) + np.log(2)) / np.log(10)
STRONG_P = [f"{10 ** (each % 1):.5f}e{each // 1:.0f}" for each in LOG10_P]


@pytest.mark.parametrize(
    ("columns", "note"),
    [
        (FULL | {"beta": np.exp(B1)}, "beta holds odds ratios"),
        (PLAIN | {"beta": np.exp(B1)}, "beta holds odds ratios"),
        (SSF | {"beta": np.exp(B1), "p": P}, "beta holds odds ratios"),
        (SSF | {"OR": B1, "SE": SE}, "OR has negative values"),
        (SSF | {"OR": np.exp(B1), "SE": SE * np.exp(B1), "P": P}, "SE is that of the ratio"),
        (SSF | {"beta": B1, "P": LOG_P}, "P is read as −log10 p"),
    ],
)
def test_a_column_that_is_not_what_it_is_called_is_corrected(columns, note, tmp_path):
    assert_right(found := matched(tmp_path, columns))
    assert note in found.notes[0]


@pytest.mark.parametrize("scale", [1, 12])
def test_effects_of_the_raising_allele_are_no_odds_ratios(scale, tmp_path):
    alleles = {"effect_allele": ALT.where(BETA > 0, REF), "other_allele": REF.where(BETA > 0, ALT)}
    effects = {"beta": scale * np.abs(BETA), "standard_error": scale * SE, "p": P}
    assert_right(matched(tmp_path, SSF | alleles | effects), beta=scale * BETA, se=scale * SE)


def test_columns_that_contradict_each_other_are_refused(tmp_path):
    with pytest.raises(InputError, match="beta over standard_error does not give its p-values"):
        matched(tmp_path, FULL | {"standard_error": SE**2})
    found = matched(tmp_path, FULL | {"p_value": [1e-90, *P[1:]]})
    assert found.left_out == {"effect and p-value disagree": 1}


def test_p_values_too_small_for_a_float_give_errors(tmp_path):
    assert LOG10_P.min() < -330
    assert_right(matched(tmp_path, SSF | {"beta": STRONG, "p": STRONG_P}), beta=5 * BETA)


@pytest.mark.parametrize("floor", ["0", "1e-50", "< 2.2e-16"])
def test_a_floor_is_no_p_value(floor, tmp_path):
    floored = np.log10(max(float(floor.strip("<")), 1e-200)) > LOG10_P
    columns = SSF | {"beta": STRONG, "p": np.where(floored, floor, STRONG_P)}
    for more in ({"se": SE}, {"eaf": F1}):
        assert_right(matched(tmp_path, columns | more), beta=5 * BETA)
    # With nothing to go by, those variants count as strong ones that the scan lacks.
    assert_right(found := matched(tmp_path, columns), ~floored, beta=5 * BETA)
    assert list(found.others["position"]) == list(POS[floored])


def test_rounded_errors_are_mended_by_p(tmp_path):
    found = matched(tmp_path, FULL | {"standard_error": SE.round(2)}).sites
    strong = np.abs(BETA / SE) > 3
    assert found["se"][strong].to_numpy() == pytest.approx(SE[strong])


@pytest.mark.parametrize(
    ("columns", "taken", "note"),
    [
        ({"A1": REF, "A2": ALT, "FRQ": AF, "BETA": BETA}, "A2", "FRQ is the other's"),
        ({"Allele1": REF, "Allele2": ALT, "BETA": BETA}, "Allele2", "SAIGE"),
        ({"A1": REF, "A2": ALT, "BETA": -BETA}, "A1", "nothing shows"),
        ({"A1": REF, "A2": ALT, "FRQ": 1 - AF, "BETA": -BETA}, "A1", ""),
        ({"A1": A1, "A2": A2, "MAF": np.minimum(AF, 1 - AF), "BETA": B1}, "A1", ""),
        ({"A1": A1, "A2": A2, "AF": AF, "BETA": B1}, "A1", ""),
    ],
)
def test_the_effect_allele_is_found_and_named(columns, taken, note, tmp_path):
    assert_right(found := matched(tmp_path, PLACE | columns | {"SE": SE}))
    assert (found.effect_allele, len(found.notes)) == (taken, bool(note))
    assert note in "".join(found.notes)


def test_the_other_alleles_frequency_leaves_the_effect_in_doubt(tmp_path):
    with pytest.raises(
        InputError, match="the frequency of the allele that is not in effect_allele"
    ):
        matched(tmp_path, FULL | {"effect_allele_frequency": 1 - F1})


def on_the_other_strand(columns, rows):
    other, rows = str.maketrans("ACGT", "TGCA"), rows & (REF != "CT")
    names = ("effect_allele", "other_allele")
    return columns | {n: columns[n].mask(rows, columns[n].str.translate(other)) for n in names}


def test_the_strand_of_a_palindrome_comes_from_other_snps_or_its_frequency(tmp_path):
    assert_right(matched(tmp_path, on_the_other_strand(PLAIN, POS > 0)))
    assert_right(matched(tmp_path, on_the_other_strand(FULL, ~FLIP)))
    assert_right(matched(tmp_path, on_the_other_strand(FULL, TWINS)))
    assert_right(found := matched(tmp_path, on_the_other_strand(PLAIN, ~FLIP)), ~TWINS)
    assert found.left_out == {"strand unknown": 10}


@pytest.mark.parametrize("evidence", ["order", "frequency"])
def test_an_insertion_is_not_taken_for_a_deletion(evidence, tmp_path):
    if evidence == "order":
        rows = pd.DataFrame(PLACE | {"REF": REF, "ALT": ALT, "BETA": BETA, "SE": SE})
        insertions = rows[REF == "CT"].assign(REF="C", ALT="CT", BETA=0.001)
    else:
        rows = pd.DataFrame(PLACE | {"A1": A1, "A2": A2, "EAF": F1, "BETA": B1, "SE": SE})
        insertions = rows[REF == "CT"].assign(A1="CT", A2="C", EAF=0.002, BETA=0.001)
    assert_right(found := matched(tmp_path, pd.concat([rows, insertions])))
    assert found.left_out == {"another indel": 10}
    assert_right(matched(tmp_path, pd.concat([rows[REF != "CT"], insertions])), REF != "CT")

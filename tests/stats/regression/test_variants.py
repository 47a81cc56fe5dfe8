import numpy as np

from varqtl.stats.regression.variants import REASONS, Panel, centre, screen, tally

NAN = np.nan
DOSAGES = np.array(
    [
        [0, 1, 2, 0, 0, 2],
        [0, 0, 0, 0, 0, 2],
        [1, 1, 1, 1, 1, 0],
        [0, 2, NAN, NAN, NAN, 1],
        [2, 2, 2, 2, 1, 0],
        [0, 1, NAN, 2, 2, 0],
        [0, 1, 2, 0, 0, 1],
    ],
    np.float32,
)
FIRST_FIVE = np.arange(5)


def test_each_variant_gets_its_reason_among_the_chosen_donors():
    reasons = [REASONS[code] for code in screen(DOSAGES, FIRST_FIVE, 0.2)]
    assert reasons[:5] == ["usable", "one_genotype", "one_genotype", "mostly_missing", "below_maf"]
    assert REASONS[screen(DOSAGES, FIRST_FIVE, 0.1)[4]] == "usable"


def test_a_panel_fills_gaps_and_holds_identical_variants_once():
    panel = Panel.of(DOSAGES, FIRST_FIVE, 0.2)
    assert panel.rows.tolist() == [0, 5, 6]
    assert panel.dosages.tolist() == [[0, 1, 2, 0, 0], [0, 1, 1.25, 2, 2]]
    window = panel.window(6, 7)
    assert window.dosages[window.patterns].tolist() == [[0, 1, 2, 0, 0]]
    assert window.shuffled(FIRST_FIVE[::-1]).dosages_of([6]).tolist() == [[0, 0, 2, 1, 0]]


def test_a_missing_call_makes_no_carrier():
    dosages = np.array([[1] * 9 + [NAN] * 20 + [2] * 3 + [0] * 18], np.float32)
    panel = Panel.of(dosages, np.arange(50), 0.05)
    assert tally(panel.dosages, np.arange(50) > 0, panel.called)[1].tolist() == [11]


def test_frequencies_and_carriers_are_of_the_donors_used():
    dosages, used = DOSAGES[[0, 4]], np.arange(6) < 5
    frequencies, carriers = tally(dosages, used, ~np.isnan(dosages))
    np.testing.assert_allclose(frequencies, [0.3, 0.9])
    assert carriers.tolist() == [2, 1]
    np.testing.assert_allclose(centre(dosages, used)[1], [0.2, 0.2, 0.2, 0.2, -0.8])

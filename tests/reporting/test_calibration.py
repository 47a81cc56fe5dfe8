import pytest

from varqtl.reporting.calibration import Share, UpperHalf, judge, upper_halves

EVEN = UpperHalf("mean", Share(500, 1000), Share(250, 500))
LEANING = UpperHalf("mean", Share(300, 1000), Share(100, 300))


def verdict(false=None, halves=(EVEN,), method="weighted", **control_options):
    """Judge a scan whose control found `false[group]`: false positives, and tests."""
    options = {"method": method, "window": 100}
    scan = {"method": method, "options": options, "inputs": {}}
    control = false and {
        "options": options | {"shuffles": 2} | control_options,
        "inputs": {},
        "rates": [
            {
                "group": g,
                "method": method,
                "n_tests": n,
                "false_positive_rate": k / n if n else None,
            }
            for g, (k, n) in false.items()
        ],
    }
    return judge(scan, control, list(halves), "my results")


@pytest.mark.parametrize(
    ("false", "level", "words"),
    [
        ({"a": (52, 1000)}, "good", "passed"),
        ({"a": (0, 10)}, "open", "too small"),
        ({"a": (2, 12)}, "open", "too small"),
        ({"a": (0, 0)}, "open", "no test"),
        ({"a": (6000, 100_000)}, "caution", "slight excess"),
        ({"a": (500, 10_000), "b": (30, 100)}, "caution", "some groups"),
        ({"a": (150, 1000)}, "bad", "too many"),
    ],
)
def test_the_control_is_read_with_its_sampling_error(false, level, words):
    found = verdict(false)
    assert found.level == level
    assert words in found.headline


def test_a_small_control_says_how_to_grow():
    assert verdict({"a": (0, 10)}).command == "varqtl control 'my results' --shuffles 20"


def test_without_a_control_nothing_passes():
    found = verdict()
    assert (found.level, found.command) == ("open", "varqtl control 'my results'")


def test_many_true_qtls_are_not_called_inflation():
    assert UpperHalf("mean", Share(1000, 10_000), Share(490, 1000)).reading == "even"


def test_large_pvalues_that_lean_small_count_even_beside_a_passed_control():
    assert verdict(halves=[LEANING]).level == "caution"
    assert verdict({"a": (50, 1000)}, [LEANING]).level == "caution"


def test_too_many_large_pvalues_are_conservative():
    assert UpperHalf("mean", Share(700, 1000), Share(350, 700)).reading == "conservative"


@pytest.mark.parametrize(
    ("method", "level"), [("counts", "bad"), ("log-counts", "bad"), ("two-stage", "caution")]
)
def test_other_methods_are_warned_of_whatever_the_control_says(method, level):
    found = verdict({"a": (50, 1000)}, method=method)
    assert found.level == level
    assert method in found.reasons[0]


def test_bulk_is_not_sent_to_a_control_that_it_cannot_run():
    assert verdict(method="bulk").command is None


def test_a_control_of_other_settings_is_pointed_out():
    assert verdict({"a": (50, 1000)}, window=5).reasons[-1].endswith("scan in: window.")


def test_upper_halves_count_the_gene_level_pvalues(folders):
    halves = upper_halves(folders.scanned)
    assert [half.trait for half in halves] == ["dispersion", "variance", "mean"]
    for half in halves:
        pvalues = folders.scanned.qtls.query("trait == @half.trait")["p_beta"]
        assert half.above_half == ((pvalues > 0.5).sum(), len(pvalues))
        assert half.top_quarter == ((pvalues > 0.75).sum(), (pvalues > 0.5).sum())

"""The tiny run of each verification and benchmark gives a figure that a broken one would miss.

A rate here comes from about a dozen tests, so the limits are those that chance keeps to. The
figures in the docs come from full runs only.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from verification.__main__ import CHECKS, main

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
NULL = (0, 34)  # At a true 5%, five or more of twelve come once in 5,000.

# For each script: columns of the first row that has them, with the limits of their first number.
# A pair in place of a column also names the row, by the text of one of its cells.
CHECKED = {
    "no_effect": {"mean": NULL, "variance": NULL, "dispersion": NULL},
    "mean_effect": {"gamma": NULL, "lognormal": NULL, "constant": NULL},
    "constant_expression": {"weighted": NULL, "counts": (75, 100)},
    "log_variance": {("100", "exact"): (0.0099, 0.01), ("100", "as printed"): (0.019, 0.02)},
    "real_cells": {"weighted": (0, 20), "counts": (75, 100)},
    "foreign_rna": {"default": NULL},
    "foreign_real": {"default": (0, 24)},
    "foreign_heavy": {"default": NULL, "allowed for": (25, 50)},
    "leakage": {"mean": (50, 100), "marked `leakage`": (50, 100)},
    "mean_tail": {"t test": (2, 20), "`pvalue`": (0, 2)},
    "dispersion_power": {"found": (33, 100)},
    "foreign_power": {"both": (25, 100), "power kept": (80, 100)},
    "mean_power": {"varqtl": (15, 90)},
    "real_linkage": {"eGenes, `summed`": (1, 6), "p ≤ 0.001": (0, 0)},
    "window_edge": {("4.5", "`best`"): (50, 100), ("4.5", "`summed`"): (33, 100)},
    "effect_sizes": {"beta / true slope": (0.85, 1.15), "95% intervals cover": (66, 100)},
    "dispersion_sizes": {"beta / true slope": (0.6, 1.4), "bounds cover": (66, 100)},
    "large_effects": {"beta / effect": (0.8, 1.2), ("+6", "beta / effect"): (0.9, 1.1)},
    "batch_effect": {"without `--confounders`": (75, 100), "with `--confounders`": NULL},
    "abundant_genes": {"dispersion": (0, 25)},
    "cell_numbers": {"dispersion": NULL, ("`compare`, paired", "dispersion"): NULL},
    "follow_up": {"driver `mean`": (75, 100), ("dispersion", "driver `dispersion`"): (66, 100)},
    "context_nulls": {"both QTLs: mean": NULL, "eQTL, 5% ambient RNA: mean": NULL},
    "context_power": {"beta / truth": (0.3, 1.7), "95% intervals that cover": (66, 100)},
    "context_real_cells": {"eQTL: mean": NULL, "found": (50, 100)},
    "cell_states": {"of them, not `state`": (0, 0)},
    "colocalisation": {
        ("one signal", "shared: found"): (66, 100),
        ("two signals, z 8 and 14", "shared: found"): (33, 100),
    },
    "meta_power": {"kept": (66, 134), "null genes, `meta`": NULL},
    "meta_droplets": {"genes": NULL, "hits": (0, 0)},
    "meta_groups": {"true genes": (4, 15), "false pairs": (0, 25)},
    "meta_real": {"eGenes, one scan": (3, 5), "`meta`": (3, 5)},
    "meta_effects": {"`beta`, in errors": (0, 0.001), "`study_beta`, relative": (0, 0.001)},
    "replication": {"r_b": (0.8, 1)},
    "fine_mapping": {"unrelated": (75, 100)},
    "coexpression_nulls": {"gene's eQTL": (0, 20), "partner's eQTL": NULL, "dispersion": (0, 20)},
    "coexpression_power": {"beta / effect": (0.7, 1.3), "varqtl": (25, 100)},
    "abundance_qtls": {"found of 3, at 45%": (2, 3), "mirrors": (0, 0), "p ≤ 10⁻⁶": (0, 2)},
    "trans_tail": {("bulk, exponential", "`p_robust`"): (0, 2)},
    "trans_null": {"loci where chance allows 5 a scan": (0, 15)},
    "trans_power": {"found: mean": (100, 100), "false: mean": (0, 1)},
    "conditions": {"no difference: mean": (0, 20), "found: mean × 1.5": (55, 100)},
    "foreign_conditions": {"default": NULL},
    "composition": {"mean": (0, 9), "induced genes found": (95, 100)},
    "own_pools": {"mean": (0, 17), "found: mean × 1.5": (33, 100)},
    "unequal_droplets": {"dispersion": (0, 17), "found: dispersion × 2": (50, 100)},
    "leaked_responses": {"A alone: default": NULL, "A alone: `--contamination 0`": (25, 100)},
    "library_shift": {"eQTL": (0, 17), "interaction": (0, 17)},
    "foreign_measured": {"allowed for": (5, 10), "default": (15, 100)},
    "kinship_files": {("`none`", "sibships of 4"): (1.6, 3), ("GRM", "sibships of 4"): (0.5, 1.6)},
    "other_species": {"led by their own eQTL": (30, 30)},
    "relatives": {"mean": NULL, "dispersion": NULL},
    "relatives_power": {"varqtl": (0, 0.34), "true covariance": (0, 0.34)},
    "mixed_model_peers": {"varqtl": (10, 10), "peer": (10, 10)},
    "joint_trial": {("together", "true pairs"): (10, 60), ("together", "false pairs"): (0, 15)},
    "joint_calls": {"together": (30, 170), "false pairs": (0, 15)},
    "joint_mashr": {("varqtl", "true pairs at 5% false"): (30, 170)},
    "joint_sets": {"hold a causal variant": (66, 100)},
    "joint_artefacts": {"true pairs": (3, 40), "dispersion genes": (0, 1)},
    "joint_real_cells": {"genes": (0, 0), ("in half", "pairs"): (3, 40)},
    "swaps": {
        "sound runs that name nobody": (1, 1),
        "swapped runs that name just the pair": (1, 1),
    },
    "hidden_factors": {"ratio": (1.2, 3), "null mean": NULL},
    "rare_types": {"`beta` over the truth": (0.5, 1.5), "abundance: simulated, 200 donors": NULL},
    "shared_variant": {"default": (12, 12)},
    "real_factors": {"shuffled": (0, 50)},
    "power_predictions": {"`map`": (0.3, 1), "`power`": (0.65, 0.8)},
}
# No test is timed. Where a table holds only times, the limits are of a ratio, and wide.
MEASURED = {
    "meta_memory": {("`meta`", "found"): (7, 10), ("`replicate`", "found"): (6, 10)},
    "context_cost": {"ratio": (0.01, 20)},
    "context_peers": {"genes": (1, 1), "mean z": (-3, 5)},
    "eqtl_peers": {"at its own 5%": (5, 6), "false ones there": (0, 2)},
    "factor_cost": {"peak GiB": (0.05, 1)},
    "finemap_speed": {"hits": (15, 30), "sets": (15, 40)},
    "first_run": {"× the second's CPU": (0.2, 5)},
    "fit_accuracy": {"within 0.01 nat": (100, 100), "median estimate / truth": (0.97, 1.03)},
    "fit_growth": {"donors": (20, 20), "× the first": (1, 1)},
    "fit_peers": {"of 3 fits, at the optimum": (100, 100), "failed": (0, 0)},
    "fit_speed": {"zeros": (5, 30), ("droplet, 50 donors × 200 cells", "zeros"): (85, 97)},
    "gwas_speed": {"rows": (20_000, 20_000), "peak MiB": (50, 500)},
    "joint_speed": {"groups": (2, 2), "its share": (1, 90)},
    "relatives": {"memory": (0.05, 1)},
    "report_size": {"rows of the tables": (900, 2000), "MB": (0.3, 2)},
    "scale": {"peak GiB": (0.05, 1)},
    "scan_cells": {"genes": (3, 3), ("one thread", ""): (1, float("inf"))},
    "scan_jaxqtl": {"of 2 eGenes, found at 5% FDR": (2, 2), "false ones": (0, 1)},
    "scan_speed": {"genes": (608, 608), "genes at 5%": (250, 320)},
    "coexpression_speed": {"pairs": (57, 95), "peak GiB": (0.05, 1)},
    "abundance_speed": {"tests": (30_000, 66_000), "peak GiB": (0.05, 1)},
    "trans_speed": {"variants": (1200, 1200), "peak GiB": (0.05, 1)},
    "whole_run": {"folder": (0.1, 5)},
    "vcf_speed": {"× varqtl": (1, 1)},
}


def figure(text, column, row=None):
    header, *lines = [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()
    ]
    for before, cells in zip([header, *lines], lines, strict=False):
        if cells[:1] and cells[0].startswith("---"):
            header = before
        elif column in header and len(cells) == len(header) and row in (None, *cells):
            number = re.search(r"-?\d[\d,]*(\.\d+)?", cells[header.index(column)])
            return float(number[0].replace(",", ""))
    raise AssertionError(f"no {column!r} in {row or 'any row'} of\n{text}")


def check_figures(text, limits):
    for place, (low, high) in limits.items():
        found = figure(text, *(place[::-1] if isinstance(place, tuple) else [place]))
        assert low <= found <= high, f"{place} is {found} in\n{text}"


@pytest.mark.parametrize("name", CHECKS)
def test_a_check_gives_its_figures_to_its_page(name, tmp_path, capsys):
    assert main([name, "--tiny", "--threads", "1", "--out", str(tmp_path)]) == 0
    verdict, table = capsys.readouterr().out.split("\n", 1)
    if "skipped" in verdict:
        pytest.skip(verdict)
    check_figures(table, CHECKED[name])
    (page,) = tmp_path.glob("*.md")
    assert f"<!-- {name} -->\n{table.strip()}\n<!-- /" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize("name", MEASURED)
def test_a_benchmark_gives_its_figures(name, request):
    real = (
        "finemap_speed",
        "fit_accuracy",
        "joint_speed",
        "scan_speed",
        "trans_speed",
        "vcf_speed",
    )
    if name in real:
        request.getfixturevalue("data")
    text = subprocess.check_output([sys.executable, BENCHMARKS / f"{name}.py", "--tiny"], text=True)
    check_figures(text, MEASURED[name])
    if name == "fit_speed":
        assert re.search(r"has \d{3,} arithmetic instructions on vectors and 0 calls", text)

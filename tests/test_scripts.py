"""The verification and the benchmarks still run. Their figures come from full runs only."""

import subprocess
import sys
from pathlib import Path

import pytest

from verification.__main__ import CHECKS, main

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@pytest.mark.parametrize("name", CHECKS)
def test_a_check_fills_its_place_on_its_page(name, tmp_path, capsys):
    assert main([name, "--tiny", "--threads", "1", "--out", str(tmp_path)]) == 0
    verdict, table = capsys.readouterr().out.split("\n", 1)
    if "skipped" in verdict:
        pytest.skip(verdict)
    (page,) = tmp_path.glob("*.md")
    assert f"<!-- {name} -->\n{table.strip()}\n<!-- /" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "name",
    [
        "context_cost",
        "context_peers",
        "finemap_speed",
        "first_run",
        "fit_accuracy",
        "fit_growth",
        "fit_peers",
        "fit_speed",
        "relatives",
        "scale",
        "scan_cells",
        "scan_jaxqtl",
        "scan_speed",
        "trans_speed",
        "vcf_speed",
    ],
)
def test_a_benchmark_prints_its_table(name, request):
    if name in ("finemap_speed", "fit_accuracy", "scan_speed", "trans_speed", "vcf_speed"):
        request.getfixturevalue("data")
    table = subprocess.check_output(
        [sys.executable, BENCHMARKS / f"{name}.py", "--tiny"], text=True
    )
    header, rule, first, *_ = table.splitlines()
    assert header.count("|") == rule.count("|") == first.count("|") > 3

"""Run the checks, and rewrite their tables and plots in the calibration page."""

import argparse
import importlib
import os
import re
import sys
from pathlib import Path

from verification.findings import Settings

ROOT = Path(__file__).parents[1]
CHECKS = (
    "no_effect",
    "mean_effect",
    "constant_expression",
    "log_variance",
    "real_cells",
    "foreign_rna",
    "foreign_real",
    "foreign_heavy",
    "leakage",
    "mean_tail",
    "dispersion_power",
    "foreign_power",
    "foreign_measured",
    "mean_power",
    "hidden_factors",
    "real_factors",
    "shared_variant",
    "rare_types",
    "real_linkage",
    "window_edge",
    "effect_sizes",
    "dispersion_sizes",
    "large_effects",
    "batch_effect",
    "abundant_genes",
    "library_shift",
    "cell_numbers",
    "follow_up",
    "context_nulls",
    "context_power",
    "context_real_cells",
    "cell_states",
    "fine_mapping",
    "trans_tail",
    "trans_null",
    "trans_power",
    "conditions",
    "composition",
    "own_pools",
    "foreign_conditions",
    "unequal_droplets",
    "relatives",
    "relatives_power",
    "mixed_model_peers",
    "swaps",
    "power_predictions",
)


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m verification", description=__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"of {', '.join(CHECKS)}")
    parser.add_argument("--tiny", action="store_true", help="only show that the checks still run")
    parser.add_argument("--out", type=Path, help="where page and plots go (default: docs)")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args(arguments)
    if unknown := set(options.checks) - set(CHECKS):
        parser.error(f"there is no check {unknown.pop()}")
    if options.tiny and options.out is None:
        parser.error("--tiny needs --out, as its figures do not belong in the docs")
    out = options.out or ROOT / "docs"
    (out / "figures").mkdir(parents=True, exist_ok=True)
    data = Path(os.environ.get("VARQTL_DATA", ROOT.parent / "shared" / "data"))
    settings = Settings(options.tiny, options.threads, data, out / "figures")

    failed = []
    for name in options.checks or CHECKS:
        finding = importlib.import_module(f"verification.{name}").check(settings)
        if finding is None:
            print(
                f"{name}: skipped, for want of its peers or of real data (VARQTL_DATA is {data})\n"
            )
            continue
        verdict = "ran" if options.tiny else "holds" if finding.holds else "FAILS"
        print(f"{name}: {verdict}\n{finding.table}\n", flush=True)
        _insert(name, finding.table, out / "calibration.md")
        failed += [] if finding.holds else [name]
    return 1 if failed and not options.tiny else 0


def _insert(name, table, page):
    text = (page if page.exists() else ROOT / "docs" / page.name).read_text(encoding="utf-8")
    marked = re.compile(rf"(<!-- {name} -->\n).*?(<!-- /{name} -->)", re.DOTALL)
    page.write_text(marked.sub(lambda m: f"{m[1]}{table}\n{m[2]}", text), encoding="utf-8")


if __name__ == "__main__":
    sys.exit(main())

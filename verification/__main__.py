"""Run the checks, and rewrite their tables and plots in the pages beside them."""

import argparse
import importlib
import os
import re
import sys
from pathlib import Path

from verification.findings import Settings

HERE = Path(__file__).parent
CHECKS = sorted(
    script.stem for script in HERE.glob("[a-z]*.py") if "\ndef check(" in script.read_text("utf-8")
)


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m verification", description=__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"of {', '.join(CHECKS)}")
    parser.add_argument("--tiny", action="store_true", help="only show that the checks still run")
    parser.add_argument("--out", type=Path, help="another folder for the pages and plots")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args(arguments)
    if unknown := set(options.checks) - set(CHECKS):
        parser.error(f"there is no check {unknown.pop()}")
    if options.tiny and options.out is None:
        parser.error("--tiny needs --out, as its figures do not belong in the docs")
    out = options.out or HERE
    (out / "figures").mkdir(parents=True, exist_ok=True)
    data = Path(os.environ.get("VARQTL_DATA", HERE.parents[1] / "shared" / "data"))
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
        _insert(name, finding.table, out)
        failed += [] if finding.holds else [name]
    return 1 if failed and not options.tiny else 0


def _insert(name, table, out):
    """Put a table between its marks, on the one page that has them."""
    marked = re.compile(rf"(<!-- {name} -->\n).*?(<!-- /{name} -->)", re.DOTALL)
    texts = {page.name: page.read_text("utf-8") for page in [*HERE.glob("*.md"), *out.glob("*.md")]}
    page = next((page for page, text in texts.items() if marked.search(text)), f"{name}.md")
    text = texts.get(page, f"# {name}\n\n<!-- {name} -->\n<!-- /{name} -->\n")
    (out / page).write_text(marked.sub(lambda m: f"{m[1]}{table}\n{m[2]}", text), "utf-8")


if __name__ == "__main__":
    sys.exit(main())

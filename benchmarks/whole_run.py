"""The CPU time and the bytes of a whole `run` of 12 cell types, beside those of another release."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from timing import ONE_THREAD, VARQTL, measure

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT))
from verification.cell_types import Cohort, Design  # noqa: E402
from verification.geuvadis import haplotypes  # noqa: E402

DATA = Path(os.environ.get("VARQTL_DATA", ROOT.parent / "shared" / "data"))


def cost(design, per_gene, sources, repeats):
    """Return each source's least CPU time in some runs, and the bytes of its folder."""
    positions, people = haplotypes(DATA, per_gene * design.genes)
    with tempfile.TemporaryDirectory() as folder:
        files = Cohort(design, positions, people.sum(axis=1).T, 0).write(Path(folder))
        words = ["run", files.pop("cells"), "--threads", 1]
        words += [f"--{name.replace('_', '-')}={value}" for name, value in files.items()]
        found = {}
        for turn, name in enumerate([*sources] * repeats):
            out = Path(folder) / str(turn)
            run = measure(*VARQTL, *words, "--out", out, **ONE_THREAD, PYTHONPATH=sources[name])
            size = sum(file.stat().st_size for file in out.rglob("*") if file.is_file())
            found[name] = min(found.get(name, (run.cpu_seconds, size)), (run.cpu_seconds, size))
        return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="only show that it still runs")
    parser.add_argument("--other", type=Path, help="the checkout of another release")
    parser.add_argument("--variants", type=int, default=160, help="on the chromosome, per gene")
    parser.add_argument("--repeats", type=int, default=2, help="the first may have to compile")
    options = parser.parse_args()
    design = Design(genes=4, types=2, donors=30) if options.tiny else Design(genes=500)
    sources = {"this one": str(ROOT / "src")}
    sources |= {"the other": str(options.other.resolve() / "src")} if options.other else {}
    found = cost(design, options.variants, sources, 1 if options.tiny else options.repeats)
    print("| release | CPU time | × the last | folder | × the last |\n" + "| --- " * 5 + "|")
    *_, (most_seconds, most_bytes) = found.values()
    for name, (seconds, size) in found.items():
        print(
            f"| {name} | {seconds:.1f} s | {seconds / most_seconds:.2f} | {size / 1e6:.1f} MB "
            f"| {size / most_bytes:.2f} |"
        )


if __name__ == "__main__":
    main()

"""Time the demo with nothing compiled, and again with the kernels in their cache."""

import argparse
import resource
import tempfile
from pathlib import Path

from timing import VARQTL, measure


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="only show that the script works")
    words = ["demo", "--help"] if parser.parse_args().tiny else ["demo"]
    rows = []
    with tempfile.TemporaryDirectory() as name:
        for run in ("first", "second"):
            before, out = cpu_seconds(), Path(name) / run
            cost = measure(*VARQTL, *words, "--out", out, NUMBA_CACHE_DIR=str(Path(name) / "cache"))
            rows.append((run, cost.seconds, cpu_seconds() - before))
    print("| demo | seconds | CPU seconds | × the second's CPU |")
    print("| --- | ---: | ---: | ---: |")
    for run, seconds, cpu in rows:
        print(f"| {run} | {seconds:.1f} | {cpu:.1f} | {cpu / rows[1][2]:.1f} |")


if __name__ == "__main__":
    main()

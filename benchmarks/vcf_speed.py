"""Time the decoding of a VCF into dosages, beside cyvcf2 and pysam, which both wrap htslib.

Times are CPU seconds, the least of several runs. cyvcf2 is left out where it is not installed.
"""

import argparse
import importlib.util
import time
from functools import partial
from pathlib import Path

import numpy as np
import pysam
from fit_inputs import DATA

from varqtl.readers.genotypes import open_genotypes


def read_varqtl(path: Path, end: int) -> np.ndarray:
    genotypes = open_genotypes([path])
    pieces = genotypes.pieces({"22": np.array([[1, end]])})
    return np.vstack([block.dosages for piece in pieces for block in piece.read(genotypes.samples)])


def read_cyvcf2(path: Path, end: int) -> np.ndarray:
    from cyvcf2 import VCF

    records = VCF(str(path), gts012=True)(f"chr22:1-{end}")
    return np.array([record.gt_types.copy() for record in records])


def read_pysam(path: Path, end: int) -> np.ndarray:
    with pysam.VariantFile(str(path)) as file:
        records = file.fetch("chr22", 0, end)
        return np.array([[sum(s["GT"]) for s in record.samples.values()] for record in records])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="only show that the script works")
    end, repeats = (16_200_000, 1) if parser.parse_args().tiny else (60_000_000, 3)
    path = DATA / "geuvadis_chr22" / "genotypes.chr22.vcf.gz"
    readers = {"varqtl": read_varqtl, "cyvcf2": read_cyvcf2, "pysam": read_pysam}
    expected, seconds = read_varqtl(path, end), {}
    print("| {:,} variants × {} samples | CPU seconds | × varqtl |".format(*expected.shape))
    print("| --- | ---: | ---: |")
    for name, read in readers.items():
        if importlib.util.find_spec(name):
            # pysam makes a Python object for each call, and is too slow to repeat.
            runs = range(1 if name == "pysam" else repeats)
            seconds[name] = min(cpu_seconds(partial(read, path, end), expected) for _ in runs)
            print(f"| {name} | {seconds[name]:.2f} | {seconds[name] / seconds['varqtl']:.1f} |")


def cpu_seconds(read, expected: np.ndarray) -> float:
    start = time.process_time()
    dosages = read()
    seconds = time.process_time() - start
    np.testing.assert_array_equal(dosages, expected)
    return seconds


if __name__ == "__main__":
    main()

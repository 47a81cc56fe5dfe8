"""Read a long GWAS in several layouts, beside PyArrow's parser of CSV on the same file.

The scan has 100,000 variants in 200 windows. Each reading runs in a process of its own.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from timing import ONE_THREAD, measure

from varqtl.readers.genome import HUMAN
from varqtl.readers.gwas import Chain, open_gwas

STEP, SHIFT = 280, 1234
LAYOUTS = ("GWAS Catalog", "with --chain", "padded", "GWAS-VCF", "Neale", "rsIDs alone")


def variants(chromosome, rows):
    ids = pc.binary_join_element_wise("rs", pa.array(chromosome * 10**7 + rows).cast("string"), "")
    return {"variant": ids, "position": STEP * (rows + 10), "af": 0.05 + rows % 90 / 100}


def write(path, layout, n):
    rng = np.random.default_rng(0)
    beta = rng.normal(0, 0.01, n).round(6)
    with path.open("wb") as file:
        file.write(b"##fileformat=VCFv4.2\n" * (layout == "GWAS-VCF"))
        for chromosome in range(1, 21):
            own = variants(chromosome, np.arange(n)) | {"beta": beta}
            own["position"] -= SHIFT * (layout == "with --chain")
            header, fields = _layout(layout, str(chromosome), pa.table(own))
            lines = pc.binary_join_element_wise(*fields, "   " if layout == "padded" else "\t")
            file.write(f"{header}\n".encode() * (chromosome == 1))
            file.write("\n".join([*lines.to_pylist(), ""]).encode())


def _layout(layout, chromosome, rows):
    rsid, position, af, beta = (column.cast("string") for column in rows.columns)
    if layout == "GWAS-VCF":
        header = "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT trait".replace(" ", "\t")
        values = pc.binary_join_element_wise(beta, "0.01", af, rsid, ":")
        return header, [chromosome, position, rsid, *"AG.", "PASS", ".", "ES:SE:AF:ID", values]
    header, fields = ["eaf", "beta", "se", "n"], [af, beta, "0.01", "100000"]
    if layout == "Neale":
        place = {"variant": pc.binary_join_element_wise(chromosome, position, "A", "G", ":")}
    else:
        place = {"rsid": rsid, "effect_allele": "G", "other_allele": "A"}
        if layout != "rsIDs alone":
            place |= {"chromosome": chromosome, "base_pair_location": position}
    separator = "  " if layout == "padded" else "\t"
    return separator.join([*place, *header]), [*place.values(), *fields]


def read(path, layout, n):
    rows = np.flatnonzero(np.arange(n) // (n // 1000) % 100 == 50)
    sites = pd.concat(
        pa.table(variants(own, rows)).to_pandas().assign(chromosome=str(own), ref="A", alt="G")
        for own in range(1, 21)
    )
    start = time.process_time()
    chain = Chain(path.with_suffix(".chain"), HUMAN) if layout == "with --chain" else None
    assert len(open_gwas(path, chain=chain).match(sites).sites) == len(sites)
    print(time.process_time() - start)


def parser_seconds(path, layout):
    start = time.process_time()
    options = pyarrow.csv.ReadOptions(use_threads=False, skip_rows=2)
    parsing = pyarrow.csv.ParseOptions(delimiter=" " if layout == "padded" else "\t")
    for _ in pyarrow.csv.open_csv(path, options, parsing):
        pass
    return time.process_time() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="only show that the script still runs")
    parser.add_argument("--only", choices=LAYOUTS)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    n = 1000 if options.tiny else 500_000
    if options.child:
        task, path = options.child
        sys.exit({"read": read, "write": write}[task](Path(path), options.only, n))
    print("| layout | rows | CPU seconds | over PyArrow's | peak MiB |\n" + "| --- " * 5 + "|")
    for layout in [options.only] if options.only else LAYOUTS[1:2] if options.tiny else LAYOUTS:
        with tempfile.TemporaryDirectory() as folder:
            path, size = Path(folder, "gwas.txt"), 2 * 10**8
            path.with_suffix(".chain").write_text(
                "".join(
                    f"chain 1 chr{c} {size} + 0 {size} chr{c} {size + SHIFT} + {SHIFT} "
                    f"{size + SHIFT} {c}\n{size}\n\n"
                    for c in range(1, 21)
                )
            )
            words = [sys.executable, __file__, "--only", layout, *["--tiny"] * options.tiny]
            _, cost = (measure(*words, "--child", t, path, **ONE_THREAD) for t in ("write", "read"))
            seconds = float(cost.output)
            ratio = seconds / parser_seconds(path, layout)
            cells = f"{20 * n:,} | {seconds:.1f} | {ratio:.1f} | {1024 * cost.peak_gib:.0f}"
            print(f"| {layout} | {cells} |", flush=True)

"""A hit's z scores and their correlations, as susieR's `susie_rss` takes them."""

import numpy as np
import pyarrow as pa

from varqtl.arrays import FloatArray
from varqtl.results.exports.destination import Destination
from varqtl.results.tables import write_tsv


def write_linkage(
    variants: pa.Table, matrix: FloatArray, names: tuple[str, str, str], destination: Destination
) -> None:
    stem, group, trait = names
    write_tsv(variants, destination.new(f"{stem}.z.tsv", "ld", group, trait))
    path = destination.new(f"{stem}.ld.tsv.gz", "ld", group, trait)
    with pa.output_stream(path, compression="gzip") as file:
        np.savetxt(file, matrix, "%.6f", "\t")

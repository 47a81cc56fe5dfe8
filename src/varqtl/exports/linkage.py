"""A hit's z scores and their correlations, as susieR's `susie_rss` takes them."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from isal import igzip

from varqtl.analyses.finemap.hits import Hits
from varqtl.analyses.finemap.stats import Whitened
from varqtl.arrays import FloatArray
from varqtl.errors import InputError
from varqtl.exports.destination import Destination, file_stems
from varqtl.folder.tables import write_tsv
from varqtl.progress import track
from varqtl.results import Choice, Results

_NUMBERS_AT_ONCE = 500_000


def write_linkage(
    variants: pa.Table, matrix: FloatArray, names: tuple[str, str, str], destination: Destination
) -> None:
    stem, group, trait = names
    write_tsv(variants, destination.new(f"{stem}.z.tsv", "ld", group, trait))
    path = destination.new(f"{stem}.ld.tsv.gz", "ld", group, trait)
    n, step = len(matrix), _NUMBERS_AT_ONCE // len(matrix) + 1
    with igzip.IGzipFile(path, "wb", compresslevel=1, mtime=0) as file:
        for start in range(0, n, step):
            texts = pa.array(matrix[start : start + step].astype(float).round(6).ravel())
            rows = pa.ListArray.from_arrays(range(0, len(texts) + 1, n), texts.cast(pa.string()))
            file.write("\n".join([*pc.binary_join(rows, "\t").to_pylist(), ""]).encode())


def export_linkage(
    results: Results,
    stems: dict[str, str],
    traits: Sequence[str],
    genes: Choice,
    destination: Destination,
) -> None:
    """Write the hits of some groups, traits and `genes`; of all genes if none is named."""
    hits, tasks = Hits.of(results)
    wanted = results.gene_ids(genes)
    gene_stems = file_stems(list(results.scan.genes["gene_id"]))
    for part, rows in track(tasks, "Exporting LD", len(tasks)):
        rows = rows[rows["context"].isna() & rows["gene_id"].isin(wanted)]
        rows = rows[rows["group"].isin(stems) & rows["trait"].isin(traits)]
        for hit in (each for own in hits.walk(part, rows) for each in own) if len(rows) else ():
            group, gene, trait = (hit.key[name] for name in ("group", "gene_id", "trait"))
            seen = Whitened.of(hit.given([]), hit.window)
            variants = hit.stretch.variants.take(seen.rows)
            columns = {"n": [seen.n] * len(seen.rows), "z": seen.scores()} | seen.statistics
            for name, values in columns.items():
                variants = variants.append_column(name, pa.array(values))
            stem = f"{stems[group]}.{trait}.{gene_stems[gene]}"
            write_linkage(variants, seen.correlations(), (stem, group, trait), destination)
    if not any(file["format"] == "ld" for file in destination.files):
        raise InputError(
            f"{results.name}: LD is exported for hits, and those groups, traits and genes have "
            "none. Choose others, or raise --fdr in `varqtl map`."
        )

"""From the text of VCF records to blocks of dosages, with no Python work for each record."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from varqtl.arrays import IntArray
from varqtl.calls import CallsOrDosages, as_dosages
from varqtl.errors import InputError
from varqtl.readers.genome import may_be_haploid
from varqtl.readers.genotypes import vcf_kernels as kernels
from varqtl.readers.genotypes.blocks import (
    BLOCK_DOSAGES,
    Regions,
    VariantBlock,
    in_regions,
    make_blocks,
    one_row_per_alt,
    stated_quality,
)
from varqtl.readers.genotypes.vcf_header import Header

_CHROM, _POS, _ID, _REF, _ALT, _QUAL, _FILTER, _INFO, _FORMAT = range(9)
_SHORT_LINE = 100
_FAULTS = {
    kernels.WRONG_SAMPLE_COUNT: "does not have one entry for each sample",
    kernels.BAD_CALL: "has a genotype (GT) that is malformed or names an allele that it lacks",
    kernels.BAD_DOSAGE: "has a dosage that is not from 0 to 2 for each ALT (DS) or 0 to 1 (HDS)",
}


def decode(
    data: bytes | pa.Buffer, header: Header, regions: Regions, columns: IntArray
) -> Iterator[VariantBlock]:
    """Decode the records in the regions from whole lines, for the samples at `columns`."""
    path, samples = header.path, header.samples
    text = np.frombuffer(memoryview(data).toreadonly(), np.uint8)  # Kernels see one type.
    starts, ends, comments = _find_records(text)
    _check_headers(comments, samples, path)
    if len(starts) == 0:
        return
    bounds = np.empty((len(starts), 18), np.int64)
    if (short := kernels.find_fields(text, starts, bounds)) >= 0:
        raise _damaged(path, text, starts[short], "has too few columns")
    # One array over the text holds every field, and the gaps between them, without a copy.
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(data)]
    fields = pa.Array.from_buffers(pa.large_binary(), bounds.size - 1, buffers)

    def texts(rows: IntArray, *wanted: int) -> list[pa.Array]:
        taken = fields.take(np.add.outer(2 * np.array(wanted), 18 * rows).ravel()).cast(pa.string())
        return [taken.slice(index * len(rows), len(rows)) for index in range(len(wanted))]

    rows = np.arange(len(starts))
    contigs, positions = texts(rows, _CHROM, _POS)
    contigs, positions = contigs.dictionary_encode(), positions.cast(pa.int64()).to_numpy()
    names = pa.array(map(header.chromosome, contigs.dictionary.to_pylist()), pa.string())
    chromosomes = pa.DictionaryArray.from_arrays(contigs.indices, names)
    rows = rows[in_regions(chromosomes, positions, regions)]
    step = max(BLOCK_DOSAGES // max(len(columns), 1), 1)
    for some in (rows[i : i + step] for i in range(0, len(rows), step)):
        ids, refs, alts, filters, formats = texts(some, _ID, _REF, _ALT, _FILTER, _FORMAT)
        table = {"variant": ids, "ref": refs, "alt": alts}
        table |= {"chromosome": chromosomes.take(some), "position": pa.array(positions[some])}
        n_alts = pc.count_substring(alts, ",").to_numpy() + 1
        places = _format_places(formats, n_alts)
        first_rows = n_alts.cumsum() - n_alts
        own = names.to_numpy(zero_copy_only=False)[contigs.indices.to_numpy()[some]]
        haploid = may_be_haploid(own, positions[some], header.build)
        records = np.column_stack(
            [bounds[some, -1] + 1, ends[some], n_alts, first_rows, places, haploid]
        )
        values = _values(text, np.ascontiguousarray(records), starts[some], header, columns)
        table |= stated_quality(filters, fields.take(18 * some + 2 * _INFO))
        called, dosed = places[:, 0] >= 0, places[:, 1] >= 0
        table["r2"] = pc.if_else(pc.and_(~dosed, pc.equal(table["r2"], "")), "1", table["r2"])
        if n_alts.max() > 1:
            table = one_row_per_alt(pa.table(table).to_pandas(use_threads=False))
        yield from make_blocks(table, values, (called | dosed).repeat(n_alts))


def _values(
    text: IntArray, records: IntArray, starts: IntArray, header: Header, columns: IntArray
) -> CallsOrDosages:
    """Run the kernels. A file of plain calls never has the general one compiled."""
    n_samples, n_alts = len(header.samples), records[:, kernels.N_ALTS]
    calls, done = np.zeros((n_alts.sum(), len(columns)), np.uint8), np.zeros(len(records), bool)
    columns = columns.astype(np.uint32)  # Unsigned indexes need no check of their sign.
    kernels.decode_plain_records(text, records, columns, np.empty(n_samples, np.uint8), calls, done)
    if done.all():
        return calls
    rest, ploidy = np.flatnonzero(~done), np.empty(n_samples, np.int64)
    dosages, scratch = as_dosages(calls), np.empty((2, n_alts.max(), n_samples), np.float32)
    status, record = kernels.decode_records(text, records[rest], columns, scratch, ploidy, dosages)
    if status != kernels.DECODED:
        raise _damaged(header.path, text, starts[rest[record]], _FAULTS[status])
    return dosages


def _find_records(text: IntArray) -> tuple[IntArray, IntArray, list[IntArray]]:
    """Return where each record starts and ends, and the lines of any header."""
    feeds = np.empty(len(text) // _SHORT_LINE, np.int64)
    while (n_lines := kernels.find_line_feeds(text, feeds)) > len(feeds):
        feeds = np.empty(n_lines, np.int64)
    feeds = feeds[:n_lines]
    starts = np.concatenate([[0], feeds + 1])[:-1]
    ends = feeds - (text[feeds - 1] == kernels.RETURN)
    ends -= text[ends - 1] == kernels.TAB
    comment = (text[starts] == ord("#")) | (text[starts] == 0xEF)  # The latter: a byte-order mark.
    kept = (ends > starts) & ~comment
    comments = [text[starts[line] : feeds[line]] for line in np.flatnonzero(comment)]
    return starts[kept], ends[kept], comments


def _check_headers(comments: list[IntArray], samples: list[str], path: Path) -> None:
    """Refuse files that were joined end to end, unless their samples are in the same order."""
    for comment in comments:
        line = comment.tobytes().decode("utf-8-sig", errors="replace")
        if line.startswith("#CHROM\t") and line.rstrip().split("\t")[9:] != samples:
            raise InputError(
                f"{path}: has a second #CHROM line, with other samples or another order of them, "
                "so it is several files joined end to end. Give each its own --genotypes."
            )


def _format_places(formats: pa.Array, n_alts: IntArray) -> IntArray:
    """Return the places in each FORMAT of the call and the dosage, or -1, and whether it is HDS."""
    encoded = formats.dictionary_encode()
    layouts = [layout.split(":") for layout in encoded.dictionary.to_pylist()]
    places = [[ks.index(k) if k in ks else -1 for k in ("GT", "DS", "HDS")] for ks in layouts]
    call, dosage, haplotypes = np.array(places, np.int64)[encoded.indices.to_numpy()].T
    # No program defines HDS for several ALTs.
    summed = (dosage < 0) & (haplotypes >= 0) & (n_alts == 1)
    return np.column_stack([call, np.where(summed, haplotypes, dosage), summed])


def _damaged(path: Path, text: IntArray, start: int, fault: str) -> InputError:
    line = text[start : start + 60].tobytes().partition(b"\n")[0].decode(errors="replace")
    return InputError(
        f"{path}: the record that begins {' '.join(line.split()[:3])!r} {fault}. The file is "
        "truncated or corrupt. Copy or export it again."
    )

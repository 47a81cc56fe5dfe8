"""Some records from all over a VCF, without reading the rest where the file allows it."""

import mmap
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
from isal import igzip

from varqtl.readers.files import BGZF_MAGIC, GZIP_MAGIC, is_bgzf, read_bytes

# Neighbours are linked, so they tell less than as many distant records, but each jump has a cost.
RECORDS_PER_SPOT = 4
_HEADER = (b"#", b"\xef\xbb\xbf")
_CHUNK = 1 << 23


def spread_lines(path: Path, wanted: int) -> Iterator[bytes]:
    """Yield about `wanted` lines in the file's order, or all of them if it has clearly fewer."""
    blocked, size = is_bgzf(path), path.stat().st_size
    if not blocked and read_bytes(path, 2) == GZIP_MAGIC:
        yield from _streamed(path, size, wanted)
        return
    n_spots = -(-wanted // RECORDS_PER_SPOT)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        starts = [0]
        for offset in (size * spot // n_spots for spot in range(n_spots)):
            if offset > starts[-1]:
                found = data.find(BGZF_MAGIC if blocked else b"\n", offset)
                starts.append(found if found > 0 else size)
        seen: set[bytes] = set()
        for start in starts:
            file.seek(start)
            lines = igzip.open(file) if blocked else file
            if start:
                lines.readline()
            records = (line for line in lines if not line.startswith(_HEADER))
            for line in islice(records, -(-wanted // len(starts))):
                # In a small file, the runs overlap.
                if (key := line[:80]) not in seen:
                    seen.add(key)
                    yield line if line.endswith(b"\n") else line + b"\n"


def _streamed(path: Path, size: int, wanted: int) -> Iterator[bytes]:
    """Ordinary gzip can only be read through. The share of it that is read gives the step."""
    with pa.OSFile(str(path)) as file, pa.CompressedInputStream(file, "gzip") as stream:
        rest, n_lines, due = b"", 0, 0.0
        while data := stream.read(_CHUNK):
            *lines, rest = (rest + data).split(b"\n")
            first, n_lines = n_lines, n_lines + len(lines)
            step = max(n_lines * size / file.tell() / wanted, 1)
            while due < n_lines:
                if not (line := lines[int(due) - first]).startswith(_HEADER):
                    yield line + b"\n"
                due += step

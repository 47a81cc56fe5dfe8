"""Reaching the lines of a text file, plain or BGZF: in ranges, at its end, or from all over it."""

import gzip
import io
import mmap
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa
from isal import igzip

from varqtl.readers.files import BGZF_END, BGZF_MAGIC, GZIP_MAGIC, is_bgzf, read_bytes

_MAX_BLOCK = 1 << 16
_IN_CACHE = 1 << 19
_RANGES = 48
_MIN_RANGE = 1 << 18
_MAX_RANGE = 1 << 24
_MAX_GZIP_TO_END = 1 << 22
# Neighbours are linked, so they tell less than as many distant records, but each jump has a cost.
RECORDS_PER_SPOT = 4
_HEADER = (b"#", b"\xef\xbb\xbf")
_CHUNK = 1 << 23


@dataclass(frozen=True)
class LineRange:
    """The lines that follow a line end in the bytes [start, stop); the first range has line 1."""

    path: Path
    compressed: bool
    start: int
    stop: int

    def chunks(self, size: int, ending: bytes = b"\n") -> Iterator[pa.Buffer]:
        """Yield whole lines, about `size` bytes at a time. `ending` closes an open last line."""
        with self._open(self.start, self.stop) as stream:
            if self.start and not stream.readline().endswith(b"\n"):
                return
            while True:
                # Arrow uses its memory again, where Python would ask the system for new pages.
                data = pa.allocate_buffer(size + _MAX_BLOCK, resizable=True)
                with memoryview(data).cast("B")[:size] as room:
                    filled = 0
                    while more := stream.readinto(room[filled : filled + _IN_CACHE]):
                        filled += more
                data.resize(filled)
                _extend(data, stream.readline())
                if not stream.peek(1):
                    break
                yield data
        with self._open(self.stop, self.path.stat().st_size) as stream:
            _extend(data, stream.readline())
        if data.size and data[-1] != ord("\n"):
            _extend(data, ending)
        yield data

    @contextmanager
    def _open(self, start: int, stop: int) -> Iterator[io.BufferedReader]:
        with pa.OSFile(str(self.path)) as file:
            stream = file.get_stream(start, stop - start)
            yield igzip.open(stream) if self.compressed else io.BufferedReader(stream)


def _extend(data: pa.ResizableBuffer, more: bytes) -> None:
    size = data.size
    data.resize(size + len(more))
    memoryview(data).cast("B")[size:] = more


def line_ranges(path: Path) -> list[LineRange]:
    size = path.stat().st_size
    compressed = read_bytes(path, 2) == GZIP_MAGIC
    step = min(max(size // _RANGES, _MIN_RANGE), _MAX_RANGE)
    cuts = list(range(step, size, step))
    if is_bgzf(path):
        found = [(cut, read_bytes(path, 2 * _MAX_BLOCK, cut).find(BGZF_MAGIC)) for cut in cuts]
        cuts = sorted({cut + offset for cut, offset in found if offset >= 0})
    elif compressed:  # Ordinary gzip can be read only from its start.
        cuts = []
    return [
        LineRange(path, compressed, *ends) for ends in zip([0, *cuts], [*cuts, size], strict=True)
    ]


def last_lines(path: Path) -> tuple[list[bytes], bool]:
    """Return the last two lines, and whether a line end closes the file.

    Large ordinary gzip gives none, since it can be read only from its start.
    """
    size, blocked = path.stat().st_size, is_bgzf(path)
    compressed = read_bytes(path, 2) == GZIP_MAGIC
    if compressed and not blocked and size > _MAX_GZIP_TO_END:
        return [], True
    lines: list[bytes] = []
    start, ended, reach = size, True, _MAX_BLOCK
    while len(lines) < 2 and start > 0:
        start = max(size - reach, 0) if blocked or not compressed else 0
        if blocked:
            start += read_bytes(path, 2 * _MAX_BLOCK, start).index(BGZF_MAGIC)
        lines, reach = [], 4 * reach
        chunks = LineRange(path, compressed, start, size).chunks(_MAX_RANGE, b"")
        for data in map(bytes, filter(None, chunks)):
            lines = [*lines, *filter(None, data.rstrip().rsplit(b"\n", 2)[-2:])][-2:]
            ended = data.endswith((b"\n", b"\r"))
    return lines, ended


def current_index(path: Path, notes: list[str]) -> tuple[Path, list[str]] | None:
    """Return the index and any contig names in it, if it describes the file as it is now."""
    found = [p for suffix in (".csi", ".tbi") if (p := Path(f"{path}{suffix}")).is_file()]
    for index in found if is_bgzf(path) else ():
        try:
            names, starts, end = _read_index(gzip.decompress(index.read_bytes()))
            # Where files were joined end to end, skipping could pass over a later header.
            if _is_end_of_data(path, end) and not any(_is_header(path, at) for at in starts[1:]):
                return index, names
        except (OSError, EOFError, ValueError, struct.error, zlib.error):
            continue
    if found:
        notes.append(f"{found[0]} does not fit its file, so the whole file is read without it.")
    return None


def _read_index(data: bytes) -> tuple[list[str], list[int], int]:
    """Return a TBI or CSI index's contigs, and the virtual offsets of their starts and its end."""
    csi = data.startswith(b"CSI\1")
    if csi:
        depth, n_extra = struct.unpack_from("<2I", data, 8)
        names, at = data[44 : 16 + n_extra], 20 + n_extra
        (n_contigs,) = struct.unpack_from("<I", data, at - 4)
    else:
        depth = 5
        n_contigs, n_bytes = struct.unpack_from("<I24xI", data, 4)
        names, at = data[36 : 36 + n_bytes], 36 + n_bytes
    summary_bin = (8 ** (min(depth, 10) + 1) - 1) // 7 + 1
    bin_header = struct.Struct("<I8xI" if csi else "<II")
    starts: list[int] = []
    end = 0
    for _ in range(n_contigs):
        (n_bins,) = struct.unpack_from("<I", data, at)
        at += 4
        for _ in range(n_bins):
            number, n_chunks = bin_header.unpack_from(data, at)
            at += bin_header.size + 16 * n_chunks
            if number != summary_bin and n_chunks:
                end = max(end, *struct.unpack_from("<Q", data, at - 8))
            elif n_chunks:
                starts += struct.unpack_from("<Q", data, at - 16 * n_chunks)
        if not csi:
            at += 4 + 8 * struct.unpack_from("<I", data, at)[0]
    return names.decode().split("\0")[:-1], sorted(starts), end


def _is_header(path: Path, virtual_offset: int) -> bool:
    block, within = divmod(virtual_offset, _MAX_BLOCK)
    with gzip.open(io.BytesIO(read_bytes(path, 2 * _MAX_BLOCK, block))) as stream:
        return stream.read(within + 6)[within:] in (b"##file", b"#CHROM")


def _is_end_of_data(path: Path, virtual_offset: int) -> bool:
    block, within = divmod(virtual_offset, _MAX_BLOCK)
    if not 0 <= path.stat().st_size - block <= _MAX_BLOCK + len(BGZF_END):
        return False
    return len(gzip.decompress(read_bytes(path, 2 * _MAX_BLOCK, block))) == within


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

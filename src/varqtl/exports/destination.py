"""The folder that exports go to: safe file names, and bgzipped text with its index."""

import filecmp
import json
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pysam
import xxhash

from varqtl.errors import InputError
from varqtl.folder.atomic import write_json
from varqtl.folder.fingerprints import describe_files
from varqtl.folder.lock import exclusive_scratch
from varqtl.folder.tables import as_inert_text, write_tsv
from varqtl.readers.files import BGZF_END, BGZF_MAGIC

_MANIFEST = "files.tsv"
_LEDGER = "varqtl-export.json"
_LISTED = ["file", "format", "group", "trait", "note", "individual_level"]
# The formats that have a value for each donor.
_INDIVIDUAL_LEVEL = ("h5ad", "tensorqtl", "qtltools", "covariates")
_COME_ALONG = ("covariates", "interaction_sumstats")  # with a format that is asked for
_BLOCK = 0xFF00
_TBI_REACH = 2**29  # Longer chromosomes, such as wheat's, need a CSI index.
_PLAIN = pa.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")


def file_stems(groups: Sequence[str]) -> dict[str, str]:
    """Return a name for each group that any file system takes, and keeps apart from the others."""
    plain = {group: re.sub(r"[^A-Za-z0-9+-]+", "_", group).strip("_-")[:80] for group in groups}
    uses = Counter(stem.lower() for stem in plain.values())
    return {
        group: stem
        if stem and uses[stem.lower()] == 1
        else f"{stem}_{xxhash.xxh32_hexdigest(group.encode())}"
        for group, stem in plain.items()
    }


def with_prefix(chromosomes: pd.Series) -> pd.Series:
    return "chr" + chromosomes.replace("MT", "M")


@dataclass
class Destination:
    """Files are written in `work`, and moved to `path` together.

    A ledger in `path` holds the digest of each exported file and the ids of the steps behind it.
    """

    path: Path
    work: Path
    fits_id: str | None
    scan_id: str | None
    files: list[dict[str, Any]] = field(default_factory=list)

    def new(
        self,
        name: str,
        kind: str,
        group: str | None = None,
        trait: str | None = None,
        note: str | None = None,
        of_donors: bool = False,
    ) -> Path:
        row = (name, kind, group, trait, note, of_donors or kind in _INDIVIDUAL_LEVEL)
        self.files.append(dict(zip(_LISTED, row, strict=True)))
        return self.work / name

    def note(self, file: Path, text: str) -> None:
        entry = next(entry for entry in self.files if entry["file"] == file.name)
        entry["note"] = " ".join(filter(None, (entry["note"], text)))

    def publish(self, overwrite: bool) -> pd.DataFrame:
        """Move the files into place, remove those of other results, and return the list."""
        listing = pd.DataFrame(self.files, columns=_LISTED)
        formats = [name for name in listing["format"].unique() if name not in _COME_ALONG]
        manifest = f"{'+'.join(formats)}.{_MANIFEST}"
        write_tsv(pa.Table.from_pandas(listing), self.work / manifest)
        made = sorted(self.work.iterdir())
        for file in made:
            target = self.path / file.name
            if target.exists() and not overwrite and not filecmp.cmp(file, target, shallow=False):
                raise InputError(
                    f"{target}: this file exists, with other content. Choose another --out, or "
                    "add --overwrite."
                )
        ledger = self._ledger()
        stale = [
            file
            for file in sorted(self.path.iterdir())
            if file.name in ledger
            and not (self.work / file.name).exists()
            and not ledger[file.name]["steps"].items() <= self._steps(file).items()
            and ledger[file.name]["digest"] == _digest(file)  # Else the user has made it theirs.
        ]
        if stale and not overwrite:
            raise InputError(
                f"{stale[0]}: this was exported from other fits or another scan. Choose another "
                "--out, or add --overwrite to remove the files of that export."
            )
        for file in stale:
            file.unlink()
        ledger = {name: entry for name, entry in ledger.items() if (self.path / name).exists()}
        ledger |= {
            file.name: {"steps": self._steps(file), "digest": _digest(file)} for file in made
        }
        write_json(ledger, self.work / _LEDGER)
        for file in (self.work / _LEDGER, *made):
            file.replace(self.path / file.name)
        return listing.assign(file=[str(self.path / name) for name in listing["file"]])

    def _steps(self, file: Path) -> dict[str, str]:
        """Return the ids of the steps that a file of this name is made from."""
        of_fits = file.suffix == ".h5ad" or file.name == f"h5ad.{_MANIFEST}"
        ids = {"fit": self.fits_id, "map": None if of_fits else self.scan_id}
        return {step: each for step, each in ids.items() if each}

    def _ledger(self) -> dict[str, dict[str, Any]]:
        file = self.path / _LEDGER
        try:
            entries = json.loads(file.read_text(encoding="utf-8")) if file.exists() else {}
            return {
                name: {"steps": dict(entry["steps"]), "digest": entry["digest"]}
                for name, entry in entries.items()
            }
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{file}: this record of earlier exports is damaged. Remove it, or choose another "
                "--out."
            ) from error


@contextmanager
def work_folder(path: Path) -> Iterator[Path]:
    """Yield a folder for the files of an export to `path`, and remove it afterwards."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path}: this is a file. Give --out the name of a folder.")
    path.mkdir(parents=True, exist_ok=True)
    with exclusive_scratch(path, ".export-work") as work:
        try:
            yield work
        except OSError as error:
            # htslib does not say why an index could not be written. One more write does.
            try:
                largest = max(work.iterdir(), key=os.path.getsize, default=work / "x")
                with largest.open("ab") as file:
                    file.write(bytes(1 << 20))
            except OSError as cause:
                raise InputError(
                    f"{path}: {cause.strerror}, so nothing was exported. Make room, or choose "
                    "another --out."
                ) from error
            raise


def _digest(file: Path) -> str:
    return str(describe_files([file])["digest"])


@contextmanager
def indexed_text(
    path: Path, header: Sequence[str], **index: Any
) -> Iterator[Callable[[pa.Table], None]]:
    """Yield a function that appends sorted rows; `index` is how tabix finds their positions.

    The third column has the last position of a row.
    """
    last = 0
    with path.open("wb") as file:

        def write(rows: pa.Table) -> None:
            sink = pa.BufferOutputStream()
            pa.csv.write_csv(_unquoted(as_inert_text(rows)), sink, _PLAIN)
            file.writelines(_bgzf_blocks(memoryview(sink.getvalue())))

        write(pa.Table.from_arrays([pa.array([name]) for name in header], names=list(header)))

        def append(rows: pa.Table) -> None:
            nonlocal last
            last = max(last, pc.max(rows[2]).as_py() or 0)
            write(rows)

        yield append
        file.write(BGZF_END)
    pysam.tabix_index(str(path), force=True, csi=last >= _TBI_REACH, **index)


def _bgzf_blocks(data: memoryview) -> Iterator[bytes]:
    # pysam's writer crashes the process when the disk is full.
    for start in range(0, len(data), _BLOCK):
        body = zlib.compress(data[start : start + _BLOCK], wbits=31)[10:]  # Less gzip's own header.
        yield BGZF_MAGIC + (len(BGZF_MAGIC) + len(body) + 1).to_bytes(2, "little") + body


def _unquoted(rows: pa.Table) -> pa.Table:
    """Replace the characters that would need quotes, which the tools of this field do not read."""
    for index, column in enumerate(rows.schema):
        if pa.types.is_string(column.type):
            rows = rows.set_column(
                index, column, pc.replace_substring_regex(rows[index], '[\t\r\n"]', "_")
            )
    return rows

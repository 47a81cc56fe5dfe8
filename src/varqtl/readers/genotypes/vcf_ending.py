"""The last record of a VCF, which shows whether the text was cut short."""

import re
from pathlib import Path

from varqtl.errors import InputError
from varqtl.readers.genotypes.bgzf import last_lines


def last_record(path: Path, n_samples: int) -> list[str]:
    """Return the last record's fields, if they are near at hand, and refuse one that is cut."""
    lines, ended = last_lines(path)
    records = [line.decode(errors="replace").rstrip().split("\t") for line in lines]
    if not records or records[-1][0].startswith("#"):
        return []
    if len(records[-1]) < 9 + n_samples:
        raise InputError(
            f"{path}: its last record is incomplete, so the file is truncated. Copy or "
            "download it again."
        )
    if not ended and _looks_cut(records[-1], records[0] if len(records) > 1 else []):
        raise InputError(
            f"{path}: ends with the entry {records[-1][-1][:40]!r} and no newline, so it "
            "looks truncated. Copy or download it again, or add the newline if it is whole."
        )
    return records[-1]


def _looks_cut(record: list[str], previous: list[str]) -> bool:
    """Tell whether the last sample's entry is shorter than its neighbours lead one to expect."""
    keys, (*others, entry) = record[8].split(":"), record[9:]
    if entry.endswith(tuple("/|:,")) or re.search(r"\d\.$", entry):
        return True
    if entry == "." and "." in others + previous[9:]:
        return False
    *before, value = entry.split(":")
    if others and entry not in ("./.", ".|.") and len(before) < min(o.count(":") for o in others):
        return True
    if keys[len(before) :][:1] in (["DS"], ["HDS"]):
        widths = {len(other.rpartition(":")[2]) for other in others if not other.endswith(".")}
        return value != "." and len(widths) == 1 and len(value) < min(widths)
    # On X ploidy differs between samples, so the same sample's previous call is the better guide.
    if previous[:1] == record[:1] and previous[-1] != ".":
        others = previous[-1:]
    return keys[0] == "GT" and _ploidy(entry) < min(map(_ploidy, others), default=0)


def _ploidy(entry: str) -> int:
    return len(re.findall(r"\d+|\.", entry.partition(":")[0]))

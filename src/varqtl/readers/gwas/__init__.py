"""Summary statistics, read in a stream, of which only the rows at some variants are kept.

`names` declares the columns, `sources` streams them, and `places` finds the rows. Whatever the
format, `matching` has `effects` check the file against itself, and `alleles` against the cohort.
"""

import re
from pathlib import Path

import pandas as pd
import pyarrow.compute as pc

from varqtl.readers.files import open_text
from varqtl.readers.genome import (
    HUMAN,
    Numbering,
    build_from_lengths,
    build_of_file,
    declared_build,
)
from varqtl.readers.gwas.matching import PLACE_IN_ID, SITE, GwasFile, Matches
from varqtl.readers.gwas.names import NAMES, VCF_KEYS, Columns
from varqtl.readers.gwas.places import Chain
from varqtl.readers.gwas.sources import FrameSource, Source, TextSource, first_texts

__all__ = ["SITE", "Chain", "GwasFile", "Matches", "open_gwas"]

_POSITION = r"^\s*[1-9][^:_]*$"


def open_gwas(
    given: str | Path | pd.DataFrame,
    numbering: Numbering = HUMAN,
    chain: Chain | None = None,
    name: str = "The data frame",
) -> GwasFile:
    """Recognise the columns, without reading the rows."""
    if isinstance(given, pd.DataFrame):
        frame = FrameSource(given.reset_index() if any(given.index.names) else given)
        lacks_places = _choose_ids(frame, columns := Columns(frame.header))
        columns.check(name, frame.header)
        return GwasFile(
            name, frame, columns, numbering, chain, None, columns.of_cases, lacks_places
        )
    source = TextSource.open(given)
    table, header = source.table, source.header
    if header[8:9] == ["FORMAT"] and len(header) == 10:
        columns = Columns(header[:5])
        columns |= VCF_KEYS | {"format": "FORMAT", "values": header[9]}
    else:
        columns = Columns(header)
    lacks_places = _choose_ids(source, columns)
    columns.check(str(table.path), header)
    of_cases = columns.of_cases or "StudyType=CaseControl" in table.preamble
    build = declared_build(columns.get("position", "")) or _stated_build(table.path, table.preamble)
    return GwasFile(
        str(table.path), source, columns, numbering, chain, build, of_cases, lacks_places
    )


def _choose_ids(source: Source, columns: Columns) -> bool:
    """Tell whether the first rows lack positions. Ids that hold them are then the best."""

    def mostly(pattern: str, name: str) -> bool:
        texts = first_texts(source, name)
        return bool(pc.match_substring_regex(texts, pattern).true_count > len(texts) / 2)

    placed = {"chromosome", "position"} <= set(columns)
    if "id" not in columns or (placed and mostly(_POSITION, columns["position"])):
        return False
    names = list(dict.fromkeys(columns.every(NAMES["id"])))
    fits = (name for pattern in (PLACE_IN_ID, "^rs") for name in names if mostly(pattern, name))
    columns["id"] = next(fits, columns["id"])
    if not placed:
        columns.pop("chromosome", None)
        columns.pop("position", None)
    return True


def _stated_build(path: Path, preamble: str) -> str | None:
    """Return the build in the GWAS Catalog's metadata file, or else in the comments or the name."""
    if (beside := path.with_name(path.name + "-meta.yaml")).is_file():
        with open_text(beside, "metadata") as text:
            if line := re.search(r"^genome_assembly:.*", text.read(), re.MULTILINE):
                return declared_build(line[0])
    # OpenGWAS's comments can name the build that it was lifted from.
    contigs = re.findall(r"##contig=<ID=(?:chr)?(\w+),length=(\d+)", preamble)
    if build := build_from_lengths({name: int(length) for name, length in contigs}):
        return build
    # A harmonised file keeps the name of the one that it was lifted from.
    return None if ".h.tsv" in path.name else build_of_file(path, preamble)

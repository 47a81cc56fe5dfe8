"""The studies that a folder holds: what each is called, and how it is opened."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from varqtl.analyses.cis.spec import NOMINAL
from varqtl.errors import InputError
from varqtl.folder.fingerprints import describe_files, describe_table
from varqtl.folder.folder import Folder
from varqtl.folder.record import RECORD
from varqtl.options import paths_of
from varqtl.readers.files import expand, local_path
from varqtl.readers.genome import recorded_genome
from varqtl.readers.gwas.qtl_files import QtlFile, open_files, open_frame, without_chromosome
from varqtl.readers.gwas.sources import Batch, FrameSource
from varqtl.readers.naming import GeneNames
from varqtl.results import Results

# One study: its `paths` as they were `given`, their `digest`, and its `chain` and `groups`.
Given = dict[str, Any]

_SUFFIXES = r"(\.(tsv|txt|csv|parquet))*(\.(gz|bgz|zst))?$"
_TABLES = r"(?!\.).*\.((tsv|txt|csv|parquet)|.*(gz|bgz|zst))"
_EXPORTED = ".sumstats.tsv.gz"


@dataclass(frozen=True)
class FolderSource:
    """The nominal statistics of another results folder, for the genes that are asked for."""

    folder: Folder
    genes: pd.DataFrame  # gene_id and symbol

    @property
    def header(self) -> list[str]:
        return [*(column.name for column in NOMINAL.columns), "symbol"]

    def batches(self, columns: Mapping[str, str]) -> Iterator[Batch]:
        results = Results(self.folder)
        own = results.scan.genes[results.scan.genes["part"] >= 0]
        symbols = own.set_index("gene_id")["symbol"]
        asked = GeneNames(self.genes).find(list(own["gene_id"]), list(own["symbol"])) >= 0
        for _, genes in own[asked].groupby("part")["gene_id"]:
            rows = results.nominal(gene=list(genes))
            yield from FrameSource(rows.assign(symbol=rows["gene_id"].map(symbols))).batches(
                columns
            )
        # A row without statistics shows each group and trait that was scanned, and its genes.
        tested = results.scan.qtls(["group", "gene_id", "symbol", "trait", "status"])
        tested = tested[tested["status"] == "tested"].reindex(columns=self.header)
        yield from FrameSource(tested.assign(chromosome="", variant="")).batches(columns)


def results_in(paths: list[str]) -> Folder | None:
    """Return the results folder that a study is, if it is one."""
    return Folder(paths[0]) if paths and (Path(paths[0]) / RECORD).is_file() else None


def describe(sources: Any) -> Iterator[tuple[list[str], Given, pd.DataFrame | None]]:
    """Yield the names that each study could have, its record, and its data frame if it is one."""
    named = sources.items() if isinstance(sources, Mapping) else _grouped(paths_of(sources))
    for name, source in named:
        names = [str(name)] * (name is not None)
        if isinstance(source, pd.DataFrame):
            digest = describe_table(source)["digest"]
            yield names or ["study"], {"paths": [], "given": [], "digest": digest}, source
            continue
        given = [Path(each).expanduser().absolute() for each in paths_of(source)]
        paths = [str(file) for each in given for file in _files(each)]
        home = given[0].resolve()
        stem = re.sub(_SUFFIXES, "", home.name, count=1)
        stem = without_chromosome(f"{stem}.parquet")[:-8] if len(given) > 1 else stem
        stem = re.sub(r"[._-]?(chr)?\*|\?", "", stem).strip("._-") or home.parent.name
        record = {"paths": paths, "given": list(map(str, given)), "digest": digest_of(paths)}
        yield names or [stem, f"{home.parent.name}/{stem}"], record, None


def _grouped(sources: list[Any]) -> list[tuple[None, Any]]:
    """Files whose names differ only in their chromosome are one study."""
    found: dict[Any, Any] = {}
    for place, each in enumerate(sources):
        if isinstance(each, pd.DataFrame):
            found[place] = each
            continue
        path = Path(each)
        name = path.name if path.is_dir() else without_chromosome(path.name)
        found.setdefault((path.absolute().parent, name), {})[path] = None
    return [(None, list(each) if isinstance(each, dict) else each) for each in found.values()]


def _files(source: Path) -> list[Path]:
    paths = [local_path(each, folder_allowed=True) for each in expand([source])]
    if len(paths) > 1 or not paths[0].is_dir() or (paths[0] / RECORD).is_file():
        return paths
    files = [each for each in sorted(paths[0].iterdir()) if re.fullmatch(_TABLES, each.name)]
    if (paths[0] / "varqtl-export.json").is_file():
        files = [each for each in files if each.name.endswith(_EXPORTED)]
    if not files:
        raise InputError(
            f"{source}: holds neither results of varqtl nor tables of statistics. Name a folder "
            "that `varqtl map` or `varqtl export --format sumstats` wrote, or a study's file."
        )
    return files


def digest_of(paths: list[str]) -> str:
    if folder := results_in(paths):
        return str(folder.require("map")["id"])
    return str(describe_files(map(Path, paths))["digest"])


def free_name(names: list[str], taken: Collection[str]) -> str:
    numbered = (f"{names[0]}{number}" for number in count(2))
    return next(name for each in (names, numbered) for name in each if name not in taken)


def is_unchanged(given: Given) -> bool:
    files = [(given["paths"], given["digest"])]
    files += [(given["chain"][:1], given["chain"][1])] if given["chain"] else []
    try:
        return all(paths and digest_of(paths) == digest for paths, digest in files)
    except InputError:
        return False


def open_study(
    name: str, given: Given, frame: pd.DataFrame | None, genes: pd.DataFrame
) -> list[QtlFile]:
    """Of a results folder, only some `genes` will be read."""
    if frame is not None:
        return [open_frame(frame, f"The data frame {name!r}")]
    if folder := results_in(given["paths"]):
        build = recorded_genome(folder.require("map")).get("build")
        return [QtlFile(folder.name, FolderSource(folder, genes.drop_duplicates()), build=build)]
    return open_files(list(map(Path, given["paths"])))

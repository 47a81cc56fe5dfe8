"""`export`: hand fits, traits and statistics on to other tools."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from varqtl.errors import InputError
from varqtl.options import EXPORT_FORMATS, Arguments, choose, names_of
from varqtl.pipeline.finemap.linkage import export_linkage
from varqtl.progress import track
from varqtl.readers.genes import locate_genes
from varqtl.results.exports.destination import Destination, file_stems, with_prefix
from varqtl.results.exports.fits import export_fits
from varqtl.results.exports.mashr import export_mashr
from varqtl.results.exports.phenotypes import LAYOUTS, export_phenotypes
from varqtl.results.exports.summary_statistics import export_summary_statistics
from varqtl.results.opened import Results, folder_of
from varqtl.results.store import Group
from varqtl.traits.kinds import BULK, KINDS, TRAITS
from varqtl.traits.methods import DEFAULT_METHOD, METHODS
from varqtl.traits.records import enough_molecules


def export(given: Arguments) -> pd.DataFrame:
    results = Results(folder_of(given["folder"]))
    results.check_whole()
    group, out, genes, chr_prefix = (given[n] for n in ("group", "out", "genes", "chr_prefix"))
    scan = results.folder.finished("map")
    bulk = scan is not None and scan["method"] == "bulk"
    formats = _formats(results, names_of(given["format"]), bulk, genes is not None)
    if "gene" in given and formats != ["ld"]:
        raise InputError("--gene chooses the hits of --format ld. Give that format alone.")
    known = (
        [each["name"] for each in scan["groups"]]
        if scan
        else [g.name for g in results.store.groups]
    )
    groups = [group] if isinstance(group, str) else list(group or known)
    available = (BULK.name,) if bulk else TRAITS
    chosen = names_of(given["traits"]) or available
    for option, names, allowed in (("group", groups, known), ("traits", chosen, available)):
        for name in names:
            choose(option, name, allowed)
    stems = {name: stem for name, stem in file_stems(known).items() if name in groups}

    # A relative name no longer holds once the working directory has changed.
    home = Path(results.name) if Path(results.name).absolute() == results.path else results.path
    path = home / "export" if out is None else Path(out)
    if path.exists() and not path.is_dir():
        raise InputError(f"{path}: this is a file. Give --out the name of a folder.")
    path.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=path) as work:
        destination = Destination(
            path, Path(work), results.folder.fits_id(), scan["id"] if scan else None
        )
        layouts = [name for name in LAYOUTS if name in formats]
        if "h5ad" in formats or layouts:
            positions = _positions(results, genes, chr_prefix) if layouts else None
            own = [each for each in results.store.groups if each.name in stems]
            for each in track(own, "Exporting fits and traits", len(own)):
                if "h5ad" in formats:
                    export_fits(results.store, each, stems[each.name], destination)
                if positions is not None:
                    _export_traits(
                        results, each, stems[each.name], positions, chosen, layouts, destination
                    )
        if "sumstats" in formats:
            export_summary_statistics(results, stems, chosen, bool(chr_prefix), destination)
        if "mashr" in formats:
            export_mashr(results, groups, chosen, destination)
        if "ld" in formats:
            export_linkage(results, stems, chosen, given["gene"] or None, destination)
        if not destination.files:
            raise InputError(
                f"{results.name}: no gene was tested for these groups and traits. Choose others."
            )
        return destination.publish(given["overwrite"])


def _formats(results: Results, asked: tuple[str, ...], bulk: bool, has_genes: bool) -> list[str]:
    scanned = results.folder.finished("map") is not None
    lacking = {}
    if bulk:
        lacking = dict.fromkeys(("h5ad", *LAYOUTS), "needs fits, and this is a bulk scan")
    elif not scanned:
        lacking = dict.fromkeys(("sumstats", "mashr", "ld"), "needs a scan; run `varqtl map` first")
        if results.store.options["condition"] is not None:
            lacking |= dict.fromkeys(LAYOUTS, "needs one fit per donor; run `varqtl fit` with --by")
        elif not has_genes:
            lacking |= dict.fromkeys(LAYOUTS, "needs gene positions; give --genes")
    for name in asked:
        choose("format", name, EXPORT_FORMATS)
        if name in lacking:
            raise InputError(f"{results.name}: the format {name} {lacking[name]}.")
    # A matrix for every hit is large, so it comes only on request.
    return list(asked) or [name for name in EXPORT_FORMATS if name not in (*lacking, "ld")]


def _positions(results: Results, genes: Any, chr_prefix: bool | None) -> pd.DataFrame:
    """Return the positions of the store's genes, in its order."""
    ids = results.store.genes[["gene_id", "symbol"]]
    table = (
        locate_genes(genes, ids).table
        if genes is not None
        else ids[["gene_id"]].merge(results.scan.genes)
    )
    if chr_prefix is None:
        scan = results.folder.finished("map")
        chr_prefix = bool(scan and scan["inputs"]["genotypes"]["chr_prefix"])
    return table.assign(chromosome=with_prefix(table["chromosome"])) if chr_prefix else table


def _export_traits(
    results: Results,
    group: Group,
    stem: str,
    positions: pd.DataFrame,
    traits: Sequence[str],
    layouts: Sequence[str],
    destination: Destination,
) -> None:
    """Write a group's traits as they were scanned or, with no scan, as they would be by default."""
    store, partitions = results.store, range(results.store.n_partitions)
    if results.folder.finished("map"):
        units = results.scan.group(group.name).units
        blocks = [results.scan.partition(index)[:, units] for index in partitions]
    else:
        units = group.units.start + np.flatnonzero(group.usable)
        cells = (next(store.expression(index, groups=[group])) for index in partitions)
        blocks = [METHODS[DEFAULT_METHOD](each)[:, group.usable] for each in cells]
    if not len(units):
        return
    records, donors = np.vstack(blocks), list(store.units["donor"].iloc[units])
    for trait in traits:
        testable = enough_molecules(records, KINDS[trait])
        values = np.where(testable[:, None], records[trait], np.nan)
        for layout in layouts:
            export_phenotypes(
                positions, donors, values, layout, (stem, group.name, trait), destination
            )

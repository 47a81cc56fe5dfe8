"""Hand fits, traits and statistics on to other tools."""

from pathlib import Path

import pandas as pd

from varqtl.analyses.meta.cohorts import ScannedCohort
from varqtl.analyses.meta.spec import FEWEST_CARRIERS, SUFFIX
from varqtl.errors import InputError
from varqtl.exports.destination import Destination, file_stems, work_folder
from varqtl.exports.fits import export_fits
from varqtl.exports.linkage import export_linkage
from varqtl.exports.mashr import export_mashr
from varqtl.exports.phenotypes import LAYOUTS, TraitExport
from varqtl.exports.spec import FORMATS, ExportOptions
from varqtl.exports.summary_statistics import export_summary_statistics
from varqtl.options import choose, names_of
from varqtl.progress import track
from varqtl.results import Results
from varqtl.stats.traits.kinds import BULK, TRAITS


def write_exports(results: Results, options: ExportOptions) -> pd.DataFrame:
    results.check_whole()
    group, out, genes, chr_prefix = options.group, options.out, options.genes, options.chr_prefix
    scan = results.folder.finished("map")
    bulk = scan is not None and scan["hits"][0]["trait"] == BULK.name
    formats = _formats(results, names_of(options.format), bulk, genes is not None)
    if options.gene and formats != ["ld"]:
        raise InputError("--gene chooses the hits of --format ld. Give that format alone.")
    if "supplement" in formats and (group or options.traits):
        raise InputError("A supplement is of the whole study. Leave out --group and --traits.")
    known = (
        [each["name"] for each in scan["groups"]]
        if scan
        else [g.name for g in results.store.groups]
    )
    groups = [group] if isinstance(group, str) else list(group or known)
    available = (BULK.name,) if bulk else TRAITS
    chosen = names_of(options.traits) or available
    for option, names, allowed in (("group", groups, known), ("traits", chosen, available)):
        for name in names:
            choose(option, name, allowed)
    stems = {name: stem for name, stem in file_stems(known).items() if name in groups}

    # A relative name no longer holds once the working directory has changed.
    home = Path(results.name) if Path(results.name).absolute() == results.path else results.path
    path = home / "export" if out is None else Path(out)
    with work_folder(path) as work:
        destination = Destination(
            path, work, results.folder.fits_id(), scan["id"] if scan else None
        )
        layouts = [name for name in LAYOUTS if name in formats]
        if "h5ad" in formats or layouts:
            beds = TraitExport.of(results, genes, chr_prefix) if layouts else None
            own = [each for each in results.store.groups if each.name in stems]
            for each in track(own, "Exporting fits and traits", len(own)):
                if "h5ad" in formats:
                    export_fits(results.store, each, stems[each.name], destination)
                if beds:
                    beds.write(each, stems[each.name], chosen, layouts, destination)
        if "sumstats" in formats:
            export_summary_statistics(results, stems, chosen, bool(chr_prefix), destination)
        if "mashr" in formats:
            export_mashr(results, groups, chosen, destination)
        if "ld" in formats:
            export_linkage(results, stems, chosen, options.gene or None, destination)
        if "supplement" in formats:
            from varqtl.exports.supplement import export_supplement  # matplotlib is slow to load.

            export_supplement(results, destination)
        if "meta" in formats:
            file = destination.new(
                f"{file_stems([results.path.name])[results.path.name]}{SUFFIX}", "meta"
            )
            ScannedCohort(results.folder, groups, chosen).export(file)
            destination.note(file, f"Variants with under {FEWEST_CARRIERS} carriers are left out.")
        if not destination.files:
            raise InputError(
                f"{results.name}: no gene was tested for these groups and traits. Choose others."
            )
        return destination.publish(options.overwrite)


def _formats(results: Results, asked: tuple[str, ...], bulk: bool, has_genes: bool) -> list[str]:
    scanned = results.folder.finished("map") is not None
    lacking = {}
    if results.folder.is_pooled:
        lacking = dict.fromkeys(("h5ad", *LAYOUTS, "ld", "meta"), "needs one cohort's own folder")
    elif bulk:
        lacking = dict.fromkeys(("h5ad", *LAYOUTS), "needs fits, and this is a bulk scan")
    elif not scanned:
        lacking = dict.fromkeys(
            ("sumstats", "mashr", "ld", "meta"), "needs a scan; run `varqtl map` first"
        )
        if not results.folder.finished("compare"):
            lacking["supplement"] = lacking["ld"]
        if results.store.options["condition"] is not None:
            lacking |= dict.fromkeys(LAYOUTS, "needs one fit per donor; run `varqtl fit` with --by")
        elif not has_genes:
            lacking |= dict.fromkeys(LAYOUTS, "needs gene positions; give --genes")
    for name in asked:
        choose("format", name, FORMATS)
        if name in lacking:
            raise InputError(f"{results.name}: the format {name} {lacking[name]}.")
    # These are large or take time, so they come only on request.
    return list(asked) or [name for name in FORMATS[:-3] if name not in lacking]

"""Set each credible set against GWAS, and keep what was read of them."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from varqtl.analyses.coloc import sets, studies
from varqtl.analyses.coloc.spec import COLOC, COLOCALISE, JOINT_COLOC, ColocOptions, GwasFiles
from varqtl.analyses.coloc.stats import TESTED
from varqtl.analyses.coloc.studies import Given
from varqtl.analyses.coloc.verdicts import Gwas, PartJudge, mapped_windows
from varqtl.analyses.finemap.spec import FINEMAP, FINEMAPPED, PIPS, FinemapOptions
from varqtl.analyses.joint.spec import JOINT_PIPS
from varqtl.errors import InputError
from varqtl.folder import tables
from varqtl.folder.analysis import Request
from varqtl.folder.atomic import Parts
from varqtl.folder.columns import Table
from varqtl.folder.fingerprints import describe_files
from varqtl.folder.folder import Folder
from varqtl.folder.steps import Facts, Workspace
from varqtl.progress import track
from varqtl.readers.genome import recorded_numbering
from varqtl.readers.gwas import SITE, Chain
from varqtl.results import Results
from varqtl.scan.opened import Scan
from varqtl.stats.colocalisation import LIKELY
from varqtl.stats.traits.kinds import VARIANCE

_LOCUS = 500_000  # Shared variants that are closer than this are one locus.
_GENES_NAMED = 8


def requests(folder: Folder, given: GwasFiles, asked: ColocOptions, afresh: bool) -> list[Request]:
    """Add some GWAS to those of a folder, or with `afresh` put them in their place."""
    folder.require_donors()
    numbering = recorded_numbering(scan := folder.require("map"))
    chain = None if given.chain is None else Chain(given.chain, numbering)
    held = {} if afresh else (folder.finished(COLOCALISE.name) or {}).get("options", {})
    files, opened = studies.add(held.get("gwas", {}), given.gwas, given.prior_sd, chain, numbering)
    if not opened:
        raise InputError("--gwas is missing. Give a file of GWAS summary statistics.")
    for file in opened.values():
        file.check_build(scan["inputs"]["genotypes"].get("build"))
    options = ColocOptions.of(held | asked.chosen | {"gwas": files})
    return [
        Request(FINEMAP, FinemapOptions(True, scan["options"]["fdr"])),
        Request(COLOCALISE, options, opened=opened, afresh=afresh),
    ]


def run(options: ColocOptions, work: Workspace) -> Facts:
    """Colocalise the folder's present sets. What an earlier run did for the same sets is kept."""
    scan, before = Scan.of(work.folder), work.before.finished(COLOCALISE.name)
    work.directory.mkdir(exist_ok=True)
    results, together = Results(work.folder), "joint" in work.folder.require(FINEMAP.name)
    pips = [results.file(each) for each in (PIPS, JOINT_PIPS)[: 1 + together]]
    files, notes = _read_all(options, work, scan, pips)
    found = [
        _joined(name, files, options.p12, work) for name in dict.fromkeys(f["name"] for f in files)
    ]
    done = [(each["name"], each["basis"]) for each in before["gwas"]] if before else []
    kept = [each["name"] for each in found if (each["name"], each["basis"]) in done]
    new = [_as_gwas(each, files, work.directory) for each in found if each["name"] not in kept]
    judge = PartJudge(scan, pips, new, options.p12, work.scratch("own"), work.scratch("joint"))
    mapped = results.table(FINEMAPPED).query("n_sets > 0")
    signals = sets.joint_signals(results) if together else mapped[:0]
    tasks = {part: signals[:0] for part, _ in scan.by_part(mapped)} | dict(scan.by_part(signals))
    work.executor.complete(
        judge,
        sorted(tasks.items()) if new else [],
        lambda task: judge.own.part(task[0]),
        "Colocalising the credible sets",
    )

    def gathered(table: Table, parts: Parts) -> pd.DataFrame:
        rows = [tables.read_parts(table, parts)]
        if kept:
            rows += [
                pq.read_table(Results(work.before).file(table), filters=[("gwas", "in", kept)])
            ]
        every = pa.concat_tables(rows)
        own = (every.filter(pc.field("gwas") == each["name"]) for each in found)
        return tables.to_frame(pa.concat_tables(own))

    own, joint = gathered(COLOC, judge.own), None
    if together:
        own["joint_signal"] = sets.overlapping_signals(results, own)
        work.write(
            JOINT_COLOC, tables.build(JOINT_COLOC, joint := gathered(JOINT_COLOC, judge.joint))
        )
    work.write(COLOC, tables.build(COLOC, own))
    rows = sets.one_per_signal(own, joint)
    tallies = [each | _tally(rows[rows["gwas"] == each["name"]]) for each in found]
    return {"studies": files, "gwas": tallies, "notes": notes}


def _read_all(
    options: ColocOptions, work: Workspace, scan: Scan, pips: list[Path]
) -> tuple[list[Given], list[str]]:
    """Read the files that are new, or that were read for other sets. Return all, and notes."""
    mapping, names = work.folder.require(FINEMAP.name)["id"], studies.names_of(options.gwas)
    earlier = (work.before.finished(COLOCALISE.name) or {}).get("studies", ())
    numbering = recorded_numbering(work.folder.require("map"))
    opened, sites, files, notes = work.opened.get(COLOCALISE.name) or {}, _sites(pips), [], []
    for label, given in track(options.gwas.items(), "Reading the GWAS", len(options.gwas)):
        study = next((each for each in earlier if each | given == each), {}) | given
        current = study.get("read_for") == mapping and study["others"]
        file = opened.get(label) or (None if current else studies.reopened(given, numbering))
        if file:
            work.unread.extend(describe_files([path]) for path, _ in studies.inputs_of(given))
            try:
                study |= studies.read(file, given, sites, scan.genotypes, work.directory)
                study["read_for"] = mapping
            except InputError:  # One that covered the old hits need not cover the new.
                if label in opened:
                    raise
        elif study["read_for"] != mapping:
            notes.append(
                f"{label} {'has moved or changed' if given['path'] else 'was a data frame'}, so it "
                "covers only the windows that had a set before. Give it to `varqtl coloc` again "
                "for the others."
            )
        own = filter(None, (study["file"], study["others"]))
        work.keep(f"{COLOCALISE.directory}/{name}" for name in own)
        files.append(study | {"name": names[label]})
    return files, notes


def _sites(pips: list[Path]) -> pd.DataFrame:
    files = (file for each in pips for file in sorted(each.glob("part-*")))
    parts = (mapped_windows(file, ["variant", *SITE, "af"]) for file in files)
    return pd.concat(each.drop_duplicates(SITE) for each in parts).drop_duplicates(
        SITE, ignore_index=True
    )


def _joined(name: str, files: list[Given], p12: float, work: Workspace) -> dict[str, Any]:
    """Describe a GWAS by the file that has most of it. `basis` is all that its verdicts rest on."""
    own = [each for each in files if each["name"] == name]
    largest = max(own, key=lambda each: (each["matched"], each["file"]))
    basis = [work.folder.require(FINEMAP.name)["id"], COLOCALISE.edition, p12, largest["prior_sd"]]
    basis += sorted([each["file"], each["read_for"]] for each in own)
    return {"name": name, "basis": basis} | {k: largest[k] for k in ("prior_sd", "prior", "fst")}


def _as_gwas(gwas: dict[str, Any], files: list[Given], directory: Path) -> Gwas:
    own = [each for each in files if each["name"] == gwas["name"]]
    return Gwas(
        gwas["name"],
        [directory / each["file"] for each in own if each["matched"]],
        [directory / each["others"] for each in own if each["others"]],
        gwas["prior_sd"],
        gwas["fst"],
    )


def _tally(rows: pd.DataFrame) -> dict[str, Any]:
    """Count each gene once, under the first of these that any of its sets shows."""
    kinds = {
        "share_a_variant": rows["pp_h4"] > LIKELY,
        "unclear": (rows["status"] == TESTED)
        & (rows[["pp_h3", "pp_h4"]].max(axis=1) <= LIKELY)
        & (rows["pp_h0"] + rows["pp_h1"] <= LIKELY),
        "with_another_variant": rows["pp_h3"] > LIKELY,
        "with_no_GWAS_signal": rows["status"] == TESTED,
        "with_no_verdict": rows["status"] != TESTED,
    }
    seen, genes = set[str](), {}
    for kind, own in kinds.items():
        genes[kind] = len(new := set(rows["gene_id"][own]) - seen)
        seen |= new
    shared = rows[kinds["share_a_variant"]].sort_values("pp_h4", ascending=False, kind="stable")
    steps = shared.sort_values("position").groupby("chromosome")["position"].diff()
    # A QTL of the mean or the dispersion moves the variance too.
    other = shared["trait"] != VARIANCE.name
    own = shared[other | ~shared["gene_id"].isin(shared["gene_id"][other])]
    first = shared.drop_duplicates("gene_id")
    statuses = rows["status"][kinds["with_no_verdict"]]
    return {
        "sets": len(rows),
        "joint": int(rows["signal"].notna().sum()),
        "genes": genes,
        "loci": len(shared) - int((steps <= _LOCUS).sum()),
        "first": list(first["symbol"].fillna(first["gene_id"])[:_GENES_NAMED]),
        "by_trait": own.groupby("trait")["gene_id"].nunique().to_dict(),
        "weaker": int((shared.groupby("gene_id")["gwas_signal"].min() > 1).sum()),
        "no_verdict": statuses.value_counts().sort_index().to_dict(),
    }

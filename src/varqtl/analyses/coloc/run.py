"""Set each credible set against GWAS, and keep what was read of them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from varqtl.analyses.coloc.spec import COLOC, COLOCALISE, ColocOptions, GwasFiles
from varqtl.analyses.finemap.spec import EFFECT, FINEMAP, HIT, HIT_KEY, PIPS, FinemapOptions
from varqtl.errors import InputError
from varqtl.folder import tables
from varqtl.folder.analysis import Request
from varqtl.folder.fingerprints import describe_files
from varqtl.folder.folder import Folder
from varqtl.folder.steps import Facts, Workspace
from varqtl.options import paths_of
from varqtl.progress import track
from varqtl.readers.files import refuse_repeated_files
from varqtl.readers.gwas import SITE, GwasFile, open_gwas
from varqtl.stats import colocalisation as stats

# A GWAS as the step records it: name, path, digest, given_sd, and what was found in it.
Study = dict[str, Any]

_SUFFIXES = r"(\.(tsv|txt|csv|regenie|h|f))*(\.(gz|bgz|zst))?$"
_SHOWN = ("variant", *SITE, *(column.name for column in EFFECT), "gwas_beta", "gwas_se")
_HIT_NAMES = [column.name for column in HIT]


def requests(folder: Folder, given: GwasFiles, asked: ColocOptions, afresh: bool) -> list[Request]:
    """Add some GWAS to those of a folder, or with `afresh` put them in their place."""
    scan = folder.require("map")
    if not (files := [open_gwas(path) for path in paths_of(given.gwas)]):
        raise InputError("--gwas is missing. Give a file of GWAS summary statistics.")
    refuse_repeated_files(file.path for file in files)
    held = {} if afresh else (folder.finished(COLOCALISE.name) or {}).get("options", {})
    studies = held.get("gwas", {})
    for file in files:
        file.check_build(scan["inputs"]["genotypes"].get("build"))
        studies = _with(studies, file, given.prior_sd)
    options = ColocOptions.of(held | asked.chosen | {"gwas": studies})
    return [
        Request(FINEMAP, FinemapOptions(True, scan["options"]["fdr"])),
        Request(COLOCALISE, options, opened={str(f.path.absolute()) for f in files}, afresh=afresh),
    ]


def _with(studies: dict[str, Study], file: GwasFile, prior_sd: float | None) -> dict[str, Study]:
    """Add a GWAS, in place of one from the same path, or of the same name and content."""
    path, stem = file.path.absolute(), re.sub(_SUFFIXES, "", file.path.name, count=1)
    new = {"path": str(path), "digest": describe_files([path])["digest"], "given_sd": prior_sd}
    others = {
        name: each
        for name, each in studies.items()
        if each["path"] != new["path"] and (name, each["digest"]) != (stem, new["digest"])
    }
    names = (stem, path.name, f"{path.parent.name}/{stem}", str(path))
    return others | {next(name for name in names if name and name not in others): new}


def run(options: ColocOptions, work: Workspace) -> Facts:
    """Colocalise the folder's present sets. A GWAS is read again only if they are new to it."""
    folder, sets = work.folder, work.folder.require(FINEMAP.name)["id"]
    earlier = (work.before.finished(COLOCALISE.name) or {}).get("studies", ())
    held = {(each["digest"], each["given_sd"]): each for each in earlier}
    work.directory.mkdir(exist_ok=True)
    sites, studies, notes = _sites(folder), [], []
    for name, given in track(options.gwas.items(), "Reading the GWAS", len(options.gwas)):
        study = held.get((given["digest"], given["given_sd"]), {}) | given | {"name": name}
        named = given["path"] in (work.opened.get(COLOCALISE.name) or ())
        if named or (study["read_for"] != sets and _unchanged(study)):
            work.unread.append(describe_files([Path(study["path"])]))
            try:
                study |= _read(study, sites, work.directory) | {"read_for": sets}
            except InputError:  # One that covered the old hits need not cover the new.
                if named:
                    raise
        elif study["read_for"] != sets:
            notes.append(
                f"The file of {name} has moved or changed, so it covers only the windows that had "
                "a set before. Give it to `varqtl coloc` again for the others."
            )
        work.keep([f"{COLOCALISE.directory}/{study['file']}"])
        studies.append(study)
    found = [
        pa.concat_tables([COLOC.schema.empty_table(), *_rows(folder, each, options.p12)])
        for each in studies
    ]
    work.write(COLOC, pa.concat_tables(found))
    facts = [s | _verdicts(rows.to_pandas()) for s, rows in zip(studies, found, strict=True)]
    return {"studies": facts, "notes": notes}


def _unchanged(study: Study) -> bool:
    path = Path(study["path"])
    return path.is_file() and describe_files([path])["digest"] == study["digest"]


def _mapped(folder: Folder) -> Iterator[pd.DataFrame]:
    """Yield, part by part, the windows of the hits that have a set."""
    for file in sorted((folder.home(FINEMAP.name) / PIPS.file).glob("part-*")):
        rows = pq.ParquetFile(file).read()
        yield rows.filter(pc.greater(pc.list_value_length(rows["log_bfs"]), 0)).to_pandas()


def _sites(folder: Folder) -> pd.DataFrame:
    parts = [rows[[*SITE, "af"]].drop_duplicates(SITE) for rows in _mapped(folder)]
    return pd.concat(parts).drop_duplicates(SITE, ignore_index=True)


def _read(study: Study, sites: pd.DataFrame, path: Path) -> dict[str, Any]:
    matches = open_gwas(study["path"]).match(sites[SITE])
    found = matches.sites.merge(sites)
    prior_sd, prior = study["given_sd"], "as given"
    if prior_sd is None and (matches.binary or found.empty):
        prior_sd, prior = stats.BINARY_SD, "on the log odds"
    elif prior_sd is None:
        sd = stats.trait_sd(*(found[name].to_numpy() for name in ("se", "af", "n")))
        prior_sd, prior = stats.QUANTITATIVE_SD * sd, f"for a trait with an SD of {sd:.3g}"
    file = f"gwas-{study['digest']}.parquet"
    kept = found[SITE].assign(gwas_beta=found["beta"], gwas_se=found["se"])
    tables.write_frame(kept, path / file)
    counts = {"rows": matches.n_rows, "sites": len(sites), "matched": len(found)}
    return counts | {
        "left_out": matches.left_out,
        "prior_sd": prior_sd,
        "prior": prior,
        "file": file,
    }


def _rows(folder: Folder, study: Study, p12: float) -> Iterator[pa.Table]:
    gwas = pd.read_parquet(folder.home(COLOCALISE.name) / COLOCALISE.directory / study["file"])
    for windows in _mapped(folder):
        if windows.empty:
            continue
        near = gwas[gwas["position"].between(windows["position"].min(), windows["position"].max())]
        windows = windows.merge(near.astype(windows[SITE].dtypes), on=SITE, how="left")
        columns, rows = {name: windows[name].to_numpy() for name in windows}, []
        for own in windows.groupby(HIT_KEY, dropna=False, sort=False).indices.values():
            key = {name: columns[name][own[0]] for name in _HIT_NAMES} | {"gwas": study["name"]}
            beta, se = columns["gwas_beta"][own], columns["gwas_se"][own]
            theirs = stats.approximate_log_bfs(beta, se, study["prior_sd"])
            for number, ours in enumerate(np.stack(columns["log_bfs"][own]).T, 1):
                pair = stats.colocalise(ours, theirs, p12)
                row = {
                    "credible_set": number,
                    "n_variants": pair.n_variants,
                    "overlap": pair.overlap,
                }
                if pair.hypotheses is not None:
                    row |= {f"pp_h{h}": each for h, each in enumerate(pair.hypotheses)}
                    row |= {name: columns[name][own[pair.best]] for name in _SHOWN}
                rows.append(key | row | {"status": "tested" if "pp_h4" in row else "low_overlap"})
        yield tables.from_rows(COLOC, rows)


def _verdicts(rows: pd.DataFrame) -> dict[str, Any]:
    verdicts = {
        "share_a_variant": int((rows["pp_h4"] > stats.LIKELY).sum()),
        "have_another_variant": int((rows["pp_h3"] > stats.LIKELY).sum()),
        "meet_no_GWAS_signal": int((rows["pp_h0"] + rows["pp_h1"] > stats.LIKELY).sum()),
        "lack_their_variants_in_the_GWAS": int((rows["status"] != "tested").sum()),
    }
    return {
        "sets": len(rows),
        "verdicts": verdicts | {"unclear": len(rows) - sum(verdicts.values())},
    }

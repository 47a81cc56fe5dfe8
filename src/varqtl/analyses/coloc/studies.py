"""The GWAS that a folder holds: what each is called, and what is kept of its files."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import count, cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from varqtl.analyses.coloc.stats import divergence, divergence_by_errors
from varqtl.errors import InputError
from varqtl.folder.atomic import atomic
from varqtl.folder.fingerprints import describe_files, describe_table
from varqtl.options import paths_of
from varqtl.readers.files import expand, refuse_repeated_files
from varqtl.readers.genome import Numbering
from varqtl.readers.gwas import SITE, Chain, GwasFile, open_gwas
from varqtl.scan.genotypes import GenotypeCopy
from varqtl.stats import colocalisation as stats
from varqtl.wording import counted

# One file or data frame: its path, digest, given_sd, chain and series, and later what it held.
Given = dict[str, Any]

_SUFFIXES = r"(\.(tsv|txt|csv|vcf|regenie|assoc|h|f))*(\.(gz|bgz|zst))?$"
_PREFIX = r"(chr(?:om(?:osome)?)?[._-]?|c)"
_CHROMOSOME = rf"(?i)(?<![a-z0-9]){_PREFIX}?0?(\d\d?|x|y)(?![a-z0-9])"
_RUNS, _RUN = 40, 50  # Frequencies are compared in so many runs of so many variants.


def add(
    held: dict[str, Given],
    sources: Any,
    prior_sds: Any,
    chain: Chain | None,
    numbering: Numbering,
) -> tuple[dict[str, Given], dict[str, GwasFile]]:
    """Return a folder's files with some more, by label, and the new ones opened.

    Each takes the place of one from the same path, or of the same name and content.
    """
    opened = {}
    for name, source, prior_sd in _named(sources, paths_of(prior_sds)):
        file = open_gwas(source, numbering, chain, f"The data frame {name!r}")
        new: Given = {"path": None, "given_sd": prior_sd, "chain": None, "series": None}
        if isinstance(source, pd.DataFrame):
            labels = (
                [name]
                if isinstance(sources, Mapping)
                else [name, *map(f"{name}{{}}".format, range(2, len(held) + 2))]
            )
        else:
            source = file.path.absolute()
            name = re.sub(_SUFFIXES, "", source.name, count=1)
            labels = [name, source.name, f"{source.parent.name}/{name}", str(source)]
            new |= {"path": str(source), "series": _series(source, file)}
        if chain:
            new["chain"] = [str(chain.path.absolute()), describe_files([chain.path])["digest"]]
        new["digest"] = describe_table(source)["digest"]
        held = {
            label: each
            for label, each in held.items()
            if (new["path"] is None or each["path"] != new["path"])
            and (label != name or (each["digest"] != new["digest"] and len(labels) > 1))
        }
        label = next(label for label in labels if label and label not in held)
        held[label], opened[label] = new, file
    return held, opened


def _named(sources: Any, prior_sds: list[float | None]) -> list[tuple[str, Any, float | None]]:
    """Return each file or data frame, with a name for the latter, and its prior."""
    if not isinstance(sources, Mapping):
        given = [("gwas", each) for each in paths_of(sources)]
    elif all(isinstance(each, pd.DataFrame) for each in sources.values()):
        given = [(str(name), frame) for name, frame in sources.items()]
    else:
        raise InputError("gwas= takes a dict only of data frames. Give files as a list.")
    if len(prior_sds) not in (1, len(given)):
        raise InputError(
            f"--prior-sd has {counted(len(prior_sds), 'value')} for {len(given)} of --gwas. Give "
            "one for all, or one for each in the same order."
        )
    found = [
        (name, own, prior_sd)
        for (name, each), prior_sd in zip(given, cycle(prior_sds))
        for own in ([each] if isinstance(each, pd.DataFrame) else expand([each]))
    ]
    refuse_repeated_files(Path(each) for _, each, _ in found if isinstance(each, str))
    return found


def _series(path: Path, file: GwasFile) -> str | None:
    """Return the path with * for its chromosome, if it is named for the one that it begins with."""
    first = file.first_chromosome()

    def star(found: re.Match[str]) -> str:
        # A bare number in a folder's name, or with nothing to hold it to, may be anything.
        marked, in_name = len(found[1] or "") > 1, found.start() > len(str(path.parent))
        fits = file.numbering(found[2], plink=True) == first
        named = (fits and (marked or in_name)) or (marked and first is None)
        return f"{found[1] or ''}*" if named else found[0]

    pattern = re.sub(_CHROMOSOME, star, str(path))
    return pattern if pattern != str(path) else None


def names_of(held: Mapping[str, Given]) -> dict[str, str]:
    """Return each label's GWAS. The files of one series are one GWAS."""
    sizes = Counter(each["series"] for each in held.values())
    names = {
        label: label
        for label, each in held.items()
        if not each["series"] or sizes[each["series"]] < 2
    }
    for series in (each for each, size in sizes.items() if each and size > 1):
        stem = re.sub(_SUFFIXES, "", Path(series).name, count=1)
        stem = re.sub(rf"(?i)[._-]?{_PREFIX}?\*", "", stem).lstrip("._-") or "gwas"
        choices = (f"{stem}{number if number > 1 else ''}" for number in count(1))
        name = next(each for each in choices if each not in names.values())
        names |= {label: name for label, each in held.items() if each["series"] == series}
    return {label: names[label] for label in held}


def inputs_of(given: Given) -> Iterator[tuple[Path, str]]:
    """Yield the files that it is read from, with their digests."""
    if given["path"]:
        yield Path(given["path"]), given["digest"]
    if given["chain"]:
        yield Path(given["chain"][0]), given["chain"][1]


def reopened(given: Given, numbering: Numbering) -> GwasFile | None:
    """Open a file again, unless it has gone or changed, or was a data frame."""
    if given["path"] is None or not all(
        path.is_file() and describe_files([path])["digest"] == digest
        for path, digest in inputs_of(given)
    ):
        return None
    return open_gwas(
        given["path"], numbering, given["chain"] and Chain(given["chain"][0], numbering)
    )


def read(
    file: GwasFile, given: Given, sites: pd.DataFrame, genotypes: GenotypeCopy, directory: Path
) -> Given:
    """Keep a file's rows at the sites, and its strong ones between them. Return what it held."""
    matches = file.match(sites, in_part=given["series"] is not None)
    found = matches.sites.merge(sites)
    prior_sd, prior = given["given_sd"], "as given"
    if prior_sd is None and (matches.binary or found.empty):
        prior_sd, prior = stats.BINARY_SD, "on the log odds"
    elif prior_sd is None:
        frequencies = found["frequency"].fillna(found["af"]).to_numpy()
        sd = stats.trait_sd(found["se"].to_numpy(), frequencies, found["n"].to_numpy())
        prior_sd, prior = stats.QUANTITATIVE_SD * sd, f"for a trait with an SD of {sd:.3g}"
    stem = "-".join(
        ["gwas", *(digest[:16] for digest in (given["digest"], *(given["chain"] or [])[1:]))]
    )
    files = {"file": f"{stem}.parquet", "others": f"{stem}-others.parquet"}
    kept = matches.sites.rename(columns={"beta": "gwas_beta", "se": "gwas_se"})
    for rows, name in zip((kept, matches.others), files.values(), strict=True):
        texts = dict.fromkeys(rows.columns.intersection(["chromosome", "ref", "alt"]), "string")
        with atomic(directory / name) as temporary:  # In small groups, so that a part reads few.
            table = pa.Table.from_pandas(rows.astype(texts), preserve_index=False, nthreads=1)
            pq.write_table(table.replace_schema_metadata(), temporary, row_group_size=20_000)
    return files | {
        "rows": matches.n_rows,
        "sites": len(sites),
        "matched": len(found),
        "left_out": matches.left_out,
        "effect_allele": matches.effect_allele,
        "notes": matches.notes,
        "prior_sd": prior_sd,
        "prior": prior,
        "fst": _fst(found, genotypes, bool({"beta", "ratio"} & set(file.columns))),
    }


def _fst(found: pd.DataFrame, genotypes: GenotypeCopy, has_errors: bool) -> float | None:
    if found.empty:
        return None
    some = found[np.arange(len(found)) % max(len(found) // _RUNS, _RUN) < _RUN]
    dosages = genotypes.dosages_at(some[SITE])
    ours, n = np.nanmean(dosages, axis=1, dtype=float) / 2, dosages.shape[1]
    if some["frequency"].notna().mean() > 0.5:
        return divergence(ours, some["frequency"].to_numpy(), n)
    precisions = 1 / (some["se"] ** 2 * some["n"].fillna(some["n"].quantile(0.5)).fillna(1))
    return divergence_by_errors(ours, precisions.to_numpy(), n) if has_errors else None

"""The table of donors, with a check that each donor's cells belong to their genotypes."""

from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from varqtl.analyses.cis.spec import DONORS
from varqtl.arrays import BoolArray, FloatArray
from varqtl.errors import InputError
from varqtl.folder import tables
from varqtl.folder.steps import Workspace
from varqtl.scan.cohorts import Cohort
from varqtl.scan.inputs import ScanInputs
from varqtl.scan.opened import Gene, Scan, ScanGroup
from varqtl.stats.kinship.swaps import FEWEST_EQTLS, Evidence, filled, other_sex, without_covariates
from varqtl.stats.regression.variants import merged_windows
from varqtl.stats.traits.kinds import BULK, MEAN
from varqtl.stats.traits.records import field

_UNSELECTED = "in no group of --group"
_ONLY_THE_MEAN = "too few cells for variance and dispersion"
_NAMED = 10  # swaps, in the summary


def donor_table(
    inputs: ScanInputs, scan: Scan, qtls: pd.DataFrame, work: Workspace
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the rows of donors.tsv, and what the record says of the check for swaps."""
    labels, facts = check_labels(inputs, scan, qtls, scan.donors["x_sex"].to_numpy())
    table = _uses(inputs.subjects.donors, inputs.cohorts).join(labels)
    table["sample"] = pd.Series(inputs.samples, dtype=object)
    table["family"] = scan.donors["family"].where(lambda number: number > 0)
    if facts["better_matches"]:
        facts["donor_map"] = _write_map(table, work)
        swapped = table.dropna(subset="better_match")["better_match"]
        facts["swaps"] = dict(swapped.head(_NAMED).items())
    return table.rename_axis("donor").reset_index(), facts


def _uses(donors: list[str], cohorts: list[Cohort]) -> pd.DataFrame:
    used: set[str] = set()
    reasons: dict[str, dict[str, str]] = {}
    for cohort in cohorts:
        left = dict(cohort.dropped)
        if cohort.status is None:
            used.update(cohort.donors)
            left |= dict.fromkeys(compress(cohort.donors, ~cohort.enough), _ONLY_THE_MEAN)
        else:
            left |= dict.fromkeys(cohort.donors, f"{cohort.status.replace('_', ' ')} in the group")
        for donor, reason in left.items():
            reasons.setdefault(donor, {})[cohort.group] = reason
    rows = {}
    for donor in donors:
        own = reasons.get(donor, {})
        whole = None if donor in used else "; ".join(dict.fromkeys(own.values())) or _UNSELECTED
        partly = "; ".join(map(": ".join, own.items())) if donor in used and own else None
        rows[donor] = (donor in used, whole, partly)
    return pd.DataFrame.from_dict(rows, orient="index", columns=["used", "reason", "left_out_of"])


def _write_map(table: pd.DataFrame, work: Workspace) -> str:
    """Write every donor's sample with the swaps mended, and return the file's path.

    The next scan reads it, so no step owns it. Its content names it, so it replaces nothing.
    """
    mended = table["better_match"].where(table["better_match"].notna(), table["sample"])
    rows = tables.build(DONORS, {"donor": list(table.index), "sample": mended})
    digest = xxhash.xxh32_hexdigest(repr(rows.to_pydict()).encode())
    if not (work.folder.path / (name := f"donor-map-{digest}.tsv")).exists():
        tables.write_tsv(rows, work.root / name)
    return str(Path(work.folder.name) / name)


_FDR = 0.05
_MOST_OF_A_GROUP, _MOST_EQTLS = 300, 1000
# Samples that have no donor are searched too, unless that takes more dosages than this.
_MOST_DOSAGES = 50_000_000
_SITE = ["chromosome", "position", "ref", "alt"]
# Genes of Y count too, wherever the annotation has them.
_SEX_GENES = r"XIST|RPS4Y1|DDX3Y|EIF1AY|KDM5D|UTY|ENSG00000229807(\.\d+)?"


def check_labels(
    inputs: ScanInputs, scan: Scan, qtls: pd.DataFrame, x_sex: FloatArray
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return `better_match` and `doubt` for each genotyped donor, and what was checked."""
    trait = BULK.name if scan.plan["method"] == "bulk" else MEAN.name
    hits = qtls[(qtls["trait"] == trait) & (qtls["qvalue"] <= _FDR)].sort_values(
        "pvalue", kind="stable"
    )
    hits = hits.groupby("group").head(_MOST_OF_A_GROUP).head(_MOST_EQTLS).reset_index(drop=True)
    found = pd.DataFrame({"better_match": None, "doubt": None}, list(inputs.samples), dtype=object)

    sources = []
    values, noise = _sex_genes(scan, trait)
    for source, sex in ({"the X chromosome": x_sex} | inputs.sexes).items():
        if (other := other_sex(values, noise, sex)) is not None:
            sources.append(source)
            found.loc[other & found["doubt"].isna(), "doubt"] = f"sex differs from {source}"
    n_other_sex, n_eqtls = int(found["doubt"].notna().sum()), hits["gene_id"].nunique()
    unknown = np.zeros(len(found), bool)
    if n_eqtls >= FEWEST_EQTLS:
        found["better_match"], unknown = _matches(inputs, _evidence(scan, hits, trait), hits)
        both = ("; " + found["doubt"][unknown].dropna()).reindex(found.index[unknown]).fillna("")
        found.loc[unknown, "doubt"] = "cells fit no genotype" + both
    facts = {
        "eqtls": n_eqtls,
        "by_eqtls": n_eqtls >= FEWEST_EQTLS,
        "by_sex": sources,
        "better_matches": int(found["better_match"].notna().sum()),
        "fit_no_genotype": int(unknown.sum()),
        "other_sex": n_other_sex,
    }
    return found, facts


def _values(
    scan: Scan, group: ScanGroup, genes: pd.DataFrame, trait: str
) -> tuple[FloatArray, FloatArray]:
    """Return some genes' values in a group's donors, and their sampling variances."""
    partitions = {index: scan.partition(index) for index in genes["partition"].unique()}
    rows = [Gene(*row) for row in genes.itertuples(index=False)]
    records = np.array([partitions[gene.partition][gene.row][group.units] for gene in rows])
    noise = field(records, f"{trait}_noise")
    return records[trait].astype(float), np.zeros(records.shape) if noise is None else noise


def _sex_genes(scan: Scan, trait: str) -> tuple[FloatArray, FloatArray]:
    """Return values and sampling variances, with a row for each such gene in each group."""
    names = scan.genes[["gene_id", "symbol"]].astype(str)
    named = names.apply(lambda each: each.str.fullmatch(_SEX_GENES, case=False)).any(axis=1)
    genes = scan.genes[named | scan.genes["chromosome"].isin(["Y"])]
    groups = [group for group in scan.groups if group.status is None and len(genes)]
    values, noise = np.full((2, len(groups), len(genes), len(scan.genotypes.samples)), np.nan)
    for index, group in enumerate(groups):
        own = _values(scan, group, genes, trait)
        values[index][:, group.columns], noise[index][:, group.columns] = own
    return values.reshape(-1, values.shape[2]), noise.reshape(-1, values.shape[2])


def _evidence(scan: Scan, hits: pd.DataFrame, trait: str) -> Evidence:
    dosages = filled(scan.genotypes.dosages_at(hits[_SITE]))
    values, noise = np.full((2, *dosages.shape), np.nan)
    for name, own in hits.groupby("group"):
        group, genes = scan.group(str(name)), own[["gene_id"]].merge(scan.genes)
        cells = np.ix_(own.index, group.columns)
        raw, noise[cells] = _values(scan, group, genes, trait)
        values[cells] = without_covariates(raw, dosages[cells], group.adjustments[trait].fixed)
    # A gene's hits in several groups, or a variant's on several genes, may all share one error.
    repeats = [hits.groupby(name)[name].transform("size") for name in ("gene_id", "variant")]
    return Evidence.of(values, noise, dosages, 1 / np.maximum(*repeats).to_numpy())


def _matches(
    inputs: ScanInputs, evidence: Evidence, hits: pd.DataFrame
) -> tuple[np.ndarray, BoolArray]:
    own, samples = pd.factorize(np.array(list(inputs.samples.values()), object))
    dosages = evidence.dosages[:, np.unique(own, return_index=True)[1]]
    everyone = inputs.genotypes.samples
    # The scan's copy has only the donors' samples, so the files are read again if there is cause.
    if len(samples) < len(everyone) <= _MOST_DOSAGES / len(hits) and evidence.doubted().any():
        # A file that has gone in the meantime must not cost the user the scan.
        with suppress(InputError, OSError):
            dosages = filled(_read_again(inputs, hits))
            own, samples = pd.Index(everyone).get_indexer(samples)[own], np.array(everyone, object)
    better, unknown = evidence.verdicts(dosages, own)
    return np.array([*samples, None], object)[better], unknown


def _read_again(inputs: ScanInputs, hits: pd.DataFrame) -> FloatArray:
    regions = {
        str(chromosome): merged_windows(own["position"].to_numpy(np.int64), 0)
        for chromosome, own in hits.groupby("chromosome")
    }
    genotypes = inputs.genotypes
    found = {
        site: row
        for piece in genotypes.pieces(regions)
        for block in piece.read(genotypes.samples)
        for site, row in zip(block.variants[_SITE].itertuples(False), block.dosages, strict=True)
    }
    # Among more samples, a variant can fail a check of quality that it passed before.
    missing = np.full(len(genotypes.samples), np.nan, np.float32)
    return np.array([found.get(site, missing) for site in hits[_SITE].itertuples(False)])

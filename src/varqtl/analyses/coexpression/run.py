"""Test co-expression, and control the false discovery rate over genes and then over partners."""

from typing import Any

import numpy as np
import pandas as pd

from varqtl.analyses.coexpression import stats
from varqtl.analyses.coexpression.drivers import with_drivers
from varqtl.analyses.coexpression.leads import screen_leads
from varqtl.analyses.coexpression.listed import read_pairs
from varqtl.analyses.coexpression.spec import COEXPRESSION, GENES, PAIRS, CoexpressionOptions
from varqtl.analyses.coexpression.windows import scan_pairs
from varqtl.errors import InputError
from varqtl.folder import tables
from varqtl.folder.analysis import Request
from varqtl.folder.fingerprints import describe_table
from varqtl.folder.steps import Facts, Workspace
from varqtl.scan.inputs import PlannedScan
from varqtl.scan.opened import Scan
from varqtl.stats.regression.pvalues import qvalues
from varqtl.stats.traits.kinds import DISPERSION, MEAN
from varqtl.stats.traits.methods import DEFAULT_METHOD

_LISTED = "listed.parquet"


def request(asked: CoexpressionOptions, planned: PlannedScan) -> Request:
    if planned.source is None:
        raise InputError(
            "Co-expression is measured among a donor's cells, and --phenotypes has none. Leave "
            f"out {'--coexpression' if asked.pairs is None else '--pairs'}."
        )
    _check(planned.options.as_record(), asked.pairs is not None)
    if asked.pairs is None or isinstance(asked.pairs, bool):
        return Request(COEXPRESSION, CoexpressionOptions(True, None, asked.fdr))
    genes = planned.inputs.genes if planned.inputs else Scan.of(planned.folder).genes
    listed, inputs = read_pairs(asked.pairs, genes), {"pairs": describe_table(asked.pairs)}
    return Request(COEXPRESSION, CoexpressionOptions(True, True, asked.fdr), inputs, listed)


def _check(scan: dict[str, Any], listed: bool) -> None:
    if scan["method"] != DEFAULT_METHOD:
        raise InputError(
            f"Co-expression builds on the {DEFAULT_METHOD} traits, and this scan has --method "
            f"{scan['method']}. Scan without --method."
        )
    if not listed and not {MEAN.name, DISPERSION.name} & set(scan["traits"]):
        raise InputError(
            "--coexpression starts from the hits in mean and dispersion. Add one to --traits."
        )


def run(options: CoexpressionOptions, work: Workspace) -> Facts:
    _check(work.folder.require("map")["options"], bool(options.pairs))
    if options.pairs:
        pairs = scan_pairs(_listed(work), work)
        genes, key, strength = _genes_of(pairs), ["group", "gene_id"], "p_window"
    else:
        genes, pairs = screen_leads(work)
        key, strength = ["group", "gene_id", "variant"], "pvalue"
    genes, pairs = _with_qvalues(genes, pairs, key, strength, options.fdr)
    pairs = with_drivers(pairs, options.fdr, work)
    symbols = Scan.of(work.folder).genes.set_index("gene_id")["symbol"].astype(object)
    pairs["partner_symbol"] = pairs["partner_id"].map(symbols)
    for table, rows in ((GENES, genes), (PAIRS, pairs)):
        rows["symbol"] = rows["gene_id"].map(symbols)
        work.write(table, tables.from_rows(table, rows.to_dict("records")))
    return _facts(genes, pairs, options)


def _listed(work: Workspace) -> pd.DataFrame:
    """Return the pairs, and keep them for when the step is redone without their file."""
    kept, listed = f"{COEXPRESSION.directory}/{_LISTED}", work.opened.get(COEXPRESSION.name)
    if listed is None:
        listed = pd.read_parquet(work.before.path / kept)
    work.inputs_read()
    work.directory.mkdir(exist_ok=True)
    tables.write_frame(listed, work.root / kept)
    return listed


def _genes_of(pairs: pd.DataFrame) -> pd.DataFrame:
    by_gene = pairs.assign(tested=pairs["status"] == "tested").groupby(["group", "gene_id"])
    genes = by_gene.agg(status=("status", "first"), n_partners=("tested", "sum")).reset_index()
    genes.loc[genes["n_partners"] > 0, "status"] = "tested"
    return genes.assign(p_summed=np.nan)


def _with_qvalues(
    genes: pd.DataFrame, pairs: pd.DataFrame, key: list[str], strength: str, fdr: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return both tables with their q-values, the strongest first."""
    owners = pd.MultiIndex.from_frame(genes[key]).get_indexer(pd.MultiIndex.from_frame(pairs[key]))
    pvalues, n_partners = pairs[strength].to_numpy(float), genes["n_partners"].to_numpy(float)
    within, best = np.full(len(pairs), np.nan), np.where(genes["status"] == "tested", 1, np.nan)
    (tested,) = np.nonzero(~np.isnan(pvalues))
    for gene, rows in pd.Series(tested).groupby(owners[tested]):
        within[rows] = stats.among_partners(pvalues[rows], int(n_partners[gene]))
        best[gene] = within[rows].min()
    overall = stats.gene_pvalues(best, genes["p_summed"].to_numpy(float))
    of_genes, nested = np.full(len(genes), np.nan), np.full(len(pairs), np.nan)
    for own in genes.groupby("group").indices.values():
        of_genes[own] = qvalues(overall[own])
        if len(rows := tested[np.isin(owners[tested], own)]):
            family = of_genes[own][~np.isnan(of_genes[own])]
            nested[rows] = stats.nested_qvalues(within[rows], of_genes[owners[rows]], family)
    n_hits = np.where(np.isnan(best), np.nan, np.bincount(owners, nested <= fdr, len(genes)))
    genes = genes.assign(p_best=best, pvalue=overall, qvalue=of_genes, n_hits=n_hits)
    return (
        genes.sort_values(["pvalue", *key], ignore_index=True),
        pairs.assign(qvalue=nested).sort_values(
            ["qvalue", "pvalue", *key, "partner_id"], ignore_index=True
        ),
    )


def _facts(genes: pd.DataFrame, pairs: pd.DataFrame, options: CoexpressionOptions) -> Facts:
    hits, tested = pairs[pairs["qvalue"] <= options.fdr], genes[genes["status"] == "tested"]
    either_way = pd.DataFrame(np.sort(hits[["gene_id", "partner_id"]].to_numpy(object)), hits.index)
    pairs_found = hits[~either_way.duplicated()]
    statuses = (pairs if options.pairs else genes)["status"]
    alone = sorted(set(tested["group"][tested["p_summed"].isna()])) if not options.pairs else []
    return {
        "genes": tested["gene_id"].nunique(),
        "tests": int(tested["n_partners"].sum()),
        "thresholds": sorted({stats.threshold_for(int(n)) for n in tested["n_partners"]}),
        "gene_hits": tested["gene_id"][tested["qvalue"] <= options.fdr].nunique(),
        "pair_hits": len(pairs_found),
        "untested": statuses[statuses != "tested"].value_counts().to_dict(),
        "drivers": pairs_found["driver"].value_counts().to_dict(),
        "columns": hits["state_follows"].value_counts().to_dict(),
        "notes": [
            f"The donors of {group} are in too few families to sum a gene's partners, so only "
            "the best ones count."
            for group in alone
        ],
    }

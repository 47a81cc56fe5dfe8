"""Measure the report of 30 groups × 15,000 genes, on a small study whose tables are filled up."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import varqtl
from varqtl.folder import columns, tables

TRAITS = ["mean", "variance", "dispersion"]


def enlarge(results, n_genes, seed=0):
    """Add genes with random results to a folder's tables. Only its own genes can be drawn."""
    rng, groups = np.random.default_rng(seed), [g["name"] for g in results.record["map"]["groups"]]
    number = np.arange(n_genes)
    genes = pd.DataFrame({"gene_id": [f"ENSG{n:011d}" for n in 100_000 + 13 * number]})
    genes["symbol"] = ["".join(word) for word in rng.choice(list("ABCDEFGHKLMNP"), (n_genes, 6))]
    genes["chromosome"], genes["tss"] = (number % 22 + 1).astype(str), 10**7 + 15_000 * number
    more = genes.assign(strand="+", partition=-1, row=-1, part=-1, span=0, fold=0)
    pd.concat([results.scan.genes, more]).to_parquet(results.scan.path / "genes.parquet")

    # Of the genes, 60% have a mean QTL, which is a hit in 30% of the groups that test it.
    levels = [number, range(len(groups)), range(3)]
    tests = pd.MultiIndex.from_product(levels, names=["gene", "group", "trait"]).to_frame(False)
    has_qtl = rng.random((n_genes, 1)) < [0.6, 0.3, 0.01]
    tests["tested"] = np.repeat(rng.random(n_genes * len(groups)) < 0.85, 3)
    chance = 0.3 * has_qtl[tests["gene"], tests["trait"]] * tests["tested"]
    tests["hit"] = rng.random(len(tests)) < chance
    over_all = tests[tests["group"] == 0].assign(tested=True, hit=has_qtl.ravel())
    signals = pd.concat([first := over_all[over_all["hit"]], first[::2].assign(signal=2)])
    effects = signals.drop(columns="group").merge(pd.DataFrame({"group": levels[1]}), how="cross")
    of_mean = tests[tests["trait"] == 0]
    hits = of_mean[of_mean["hit"]]

    def members(rows):
        sizes = rng.geometric(1 / 25, len(rows))
        return rows.assign(set_size=sizes).iloc[np.repeat(np.arange(len(rows)), sizes)]

    added = {
        "qtls": tests,
        "joint_genes": over_all,
        "joint": effects.assign(hit=rng.random(len(effects)) < 0.6, site=effects["gene"] % 50),
        "interactions": of_mean.assign(hit=of_mean["hit"] & (rng.random(len(of_mean)) < 0.05)),
        "finemapped": hits,
        "credible_sets": members(hits),
        "joint_sets": members(signals),
        "coloc": hits,
        "joint_coloc": signals,
    }
    for table in results.small_tables():
        if table.name in added:
            own = _strengthened(results.table(table))
            rows = _filled(table, added[table.name], genes, groups, own, rng)
            both = [tables.build(table, own), rows.cast(table.schema)]
            pq.write_table(pa.concat_tables(both), results.file(table))
    return sum(map(len, added.values()))


def _strengthened(rows):
    """Put the study's own rows first in every order, since the report draws the best genes."""
    for name in {"p_beta", "pvalue", "qvalue", "lfdr"} & {*rows}:
        rows[name] *= 1e-60 ** (rows["signals"] > 0) if "signals" in rows else 1e-60
    for name, step in (("neg_log_pvalue", 60), ("signals", 3)):
        if name in rows:
            rows[name] += step * (rows[name] > 0)
    return rows.assign(pp_h4=1.0) if "pp_h4" in rows else rows


def _filled(table, rows, genes, groups, own, rng):
    n, gene, hit = len(rows), rows["gene"].to_numpy(), rows["hit"].to_numpy()
    tested = rows["tested"].to_numpy()
    # A lead is any of a window's 1,000 variants, or in a hit one of 50.
    site = rows["site"].to_numpy() if "site" in rows else rng.integers(0, np.where(hit, 50, 1000))
    scrambled = (1000 * gene + site) * 2_654_435_761 % 10**9
    texts = {name: tables.labels(genes[name], gene) for name in ("gene_id", "symbol", "chromosome")}
    texts |= {
        "group": tables.labels(groups, rows["group"].to_numpy()),
        "trait": tables.labels(TRAITS, rows["trait"].to_numpy()),
        "status": tables.labels(["not_expressed", "tested"], tested.astype(int)),
        "effect": tables.labels(["absent", "undecided", "present"], np.maximum(2 * hit, site % 2)),
        "sharing": tables.labels(["all", "some", "one", "undecided"], gene % 4),
        "variant": pc.binary_join_element_wise("rs", pa.array(scrambled).cast("string"), ""),
        "ref": tables.labels(list("ACGT"), scrambled % 4),
        "alt": tables.labels(list("CATG"), scrambled % 4),
    }
    for name in {"gwas", "context"} & {*own} if table.name.endswith(("coloc", "actions")) else ():
        if pd.notna(first := own[name].iloc[0]) and (name == "gwas") == ("gwas" in own):
            texts[name] = tables.labels([first], 0 * gene)
    found = {}
    for column in table.columns:
        name = column.name
        if column.type == columns.TEXT:
            values = texts.get(name, pa.nulls(n, "string")).cast("string")
        elif name == "position":
            values = genes["tss"].to_numpy()[gene] + scrambled % 100_000
        elif column.type != columns.FLOAT:
            values = rows[name].fillna(1).to_numpy(int) if name in rows else np.ones(n, int)
        elif name in ("p_beta", "pvalue", "qvalue", "lfsr", "lfdr"):
            values = np.where(hit, 0.05 * 10 ** -rng.exponential(3, n), rng.uniform(0.05, 1, n))
        elif name == "pp_shared_with_mean":
            values = np.full(n, np.nan)
        else:
            values = rng.normal(0, 0.3, n) if "beta" in name else rng.random(n) ** 4
        keeps = name in ("group", "gene_id", "symbol", "trait", "context", "status")
        found[name] = pc.if_else(tested | keeps, pa.array(values, from_pandas=True), None)
    return pa.table(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="only show that the script works")
    parser.add_argument("--out", type=Path, help="keep the folder here")
    arguments = parser.parse_args()
    n_groups, n_genes = (2, 100) if arguments.tiny else (30, 15_000)
    with tempfile.TemporaryDirectory() as name:
        home = arguments.out or Path(name)
        design = {"donors": 60, "cells": 40 * n_groups, "genes": 6, "cell_types": n_groups}
        planted = {"mean_qtls": 2, "dispersion_qtls": 1, "interactions": 1}
        study = varqtl.simulate(home / "study", **design, **planted)
        files = {"genotypes": study.genotypes, "genes": study.genes, "out": home / "results"}
        options = {"donor": "donor", "size_factor": "total_molecules", "permutations": 100}
        further = {} if arguments.tiny else {"context": "state", "finemap": True}
        results = varqtl.run(study.cells, **files, **options, **further, no_report=True, threads=1)
        if further:
            varqtl.coloc(results, gwas=study.gwas, threads=1)
        enlarge(results, n_genes)
        rows = sum(pq.read_metadata(results.file(t)).num_rows for t in results.gene_tables())
        start = time.process_time()
        size = (varqtl.report(results.path).path / "report.html").stat().st_size
    print("| groups | genes | rows of the tables | MB | CPU seconds |\n|" + " ---: |" * 5)
    seconds = time.process_time() - start
    print(f"| {n_groups} | {n_genes:,} | {rows:,} | {size / 1e6:.1f} | {seconds:.0f} |")


if __name__ == "__main__":
    main()

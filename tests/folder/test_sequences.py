"""Whatever commands a folder has seen, and wherever they failed, it is what its record says."""

import shlex
import shutil

import numpy as np
import pandas as pd
import pytest

import varqtl
from tests.executors import Scripted, cancel, fill_disk, interrupt, lose_worker
from varqtl import WorkLostError
from varqtl.reporting.commands import commands

QUICK = {"threads": 1}
FIT = {"cells": "counts.h5ad", "donor": "donor", "size_factor": "total_molecules"}
FILES = {"genotypes": "genotypes.vcf.gz", "genes": "genes.tsv"}
FAILURES = (KeyboardInterrupt, WorkLostError, OSError)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sequences")
    sizes = {"donors": 50, "cells": 30, "genes": 6, "variants": 5, "interactions": 2}
    effects = {"mean_effect": 0.8, "dispersion_effect": 1.5, "interaction_effect": 0.6}
    varqtl.simulate(folder, **sizes, **effects, mean_qtls=2, dispersion_qtls=1)
    gwas = pd.read_csv(folder / "gwas.tsv", sep="\t")
    gwas.iloc[::-1].to_csv(folder / "second.tsv", sep="\t", index=False)
    varqtl.run(
        **FIT | {"cells": folder / FIT["cells"]},
        **{name: folder / file for name, file in FILES.items()},
        permutations=30,
        no_report=True,
        out=folder / "out",
    )
    return folder


def draw_command(rng):
    def pick(*values):
        return values[rng.integers(len(values))]

    return pick(
        ("fit", FIT | {"out": "out", "model": pick("nb", "zinb")}),
        ("map", {"window": pick(30_000, 100_000), "pcs": pick(None, 1)}),
        ("map", {"covariates": pick(None, "covariates.tsv")}),
        ("map", {"fdr": pick(1e-30, 0.05, 0.3)}),
        ("map", pick({"conditional": True}, {"drop": "conditional"}, {"overwrite": True})),
        ("map", pick({"finemap": True}, {"trans": True}, {"trans_pcs": True})),
        ("map", {"context": pick("state", "sex", "condition")}),
        ("map", {"context": "sex,condition", "reference": pick("male,treated", "treated")}),
        ("map", {"drop": pick("trans", "contexts", "control", "coloc", "finemap,coloc")}),
        ("control", pick({}, {"shuffles": 2}, {"window": 50_000})),
        ("coloc", {"gwas": pick("gwas.tsv", "second.tsv"), "prior_sd": pick(None, 0.3)}),
    )


def take(name, options, scheduler=None):
    running = QUICK if name == "coloc" else QUICK | {"scheduler": scheduler}
    return getattr(varqtl, name)(*([] if name == "fit" else ["out"]), **options, **running)


def contents(folder):
    files = (p.relative_to(folder) for p in folder.rglob("*") if p.is_file())
    return {str(file): (folder / file).read_bytes() for file in files if file.parts[0] != ".work"}


def made_from_record(record, out):
    """Make a folder by the fewest calls, with the options and files of a record."""
    varqtl.fit(FIT["cells"], **without(record["fit"]["options"], "condition"), out=out, **QUICK)
    scan = {name: each["paths"][0] for name, each in record["map"]["inputs"].items()}
    for name in ("contexts", "finemap", "trans", "map"):
        scan |= record.get(name, {}).get("options", {})
    varqtl.map(out, **scan, **QUICK)
    for each in record.get("coloc", {}).get("options", {}).get("gwas", {}).values():
        varqtl.coloc(out, gwas=each["path"], prior_sd=each["given_sd"], **QUICK)
    if "control" in record:
        varqtl.control(out, **record["control"]["options"], **QUICK)


def without(options, name):
    return {key: value for key, value in options.items() if key != name}


def assert_same(one, other):
    """Hold that two folders have the same files, the same tables and the same steps."""
    assert contents(one).keys() == contents(other).keys()
    for name, data in contents(one).items():
        if name.endswith(".tsv"):
            assert data.decode() == (other / name).read_text(), name
        elif ".parquet" in name:
            pd.testing.assert_frame_equal(*(pd.read_parquet(each / name) for each in (one, other)))
    records = [varqtl.Results(each).record for each in (one, other)]
    assert list(records[0]) == list(records[1])
    for step in list(records[0])[2:]:
        assert [records[0][step][key] for key in ("id", "options")] == [
            records[1][step][key] for key in ("id", "options")
        ]


@pytest.mark.parametrize("seed", range(3))
def test_a_folder_equals_one_made_from_its_record(study, seed, tmp_path, monkeypatch, command):
    monkeypatch.chdir(here := shutil.copytree(study, tmp_path / "study"))
    rng, out = np.random.default_rng(seed), here / "out"
    for _ in range(6):
        name, options = draw_command(rng)
        before, steps = contents(out), set(varqtl.Results(out).record)
        failure = (interrupt, cancel, lose_worker, fill_disk)[rng.integers(4)]
        try:
            take(name, options, Scripted(int(rng.integers(8)), failure))
        except FAILURES:
            assert contents(out) == before
            if rng.random() < 0.3:  # The user goes on to something else.
                continue
            take(name, options)
        results = varqtl.Results(out)
        assert steps - set(results.record) <= set(options.get("drop", "").split(","))

        made_from_record(results.record, direct := here / "direct")
        assert_same(out, direct)
        lines = list(commands(results.folder, results.folder.entries()))
        out.rename(kept := here / "kept")
        for _, verb, *words in map(shlex.split, lines):
            quiet = ["--no-report"] * (verb in ("run", "map"))
            outcome = command(verb, *words, *quiet, "--threads", 1)
            assert outcome.exit_code == 0, outcome.output
        assert_same(kept, out)
        for folder in (out, direct):
            shutil.rmtree(folder)
        kept.rename(out)

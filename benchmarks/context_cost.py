"""What a context costs beside a scan of the same traits, and the check of states beside `run`.

Times are of the processor, on one thread. A scan begins at the fits, and a context at that scan.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import varqtl
from varqtl.analyses.cis.follow_up import StateFiles
from varqtl.analyses.cis.stats import QUESTIONS, given_states
from varqtl.simulation.files import write_vcf
from varqtl.stats.traits.kinds import DISPERSION

sys.path.insert(0, str(Path(__file__).parents[1]))
from verification.cell_states import state_cohort
from verification.cohorts import fitted
from verification.context_cohorts import CELL_TYPE, CONDITION, NUMBER, SEX, context_cohort
from verification.context_power import trial
from verification.findings import Settings


class Stopwatch:
    def __init__(self):
        self.seconds = 0.0

    def timing(self, function):
        def timed(*arguments, **keywords):
            start = time.process_time()
            result = function(*arguments, **keywords)
            self.seconds += time.process_time() - start
            return result

        return timed


def context_cost(kind, **sizes):
    cells, cohort, _ = context_cohort(trial(kind, **sizes))
    scan, context = Stopwatch(), Stopwatch()
    with fitted(cohort, Settings(False, 1, Path(), Path()), cells, model="nb") as study:
        traits = "mean" if kind == NUMBER else "mean,dispersion"
        results = scan.timing(study.scan)(traits=traits, fdr=0)
        genes = cohort.genes.drop(columns="tss")
        context.timing(varqtl.map)(results, genes=genes, context=kind, threads=1)
    return scan.seconds, context.seconds


def state_cost(**sizes):
    cells, cohort, _ = state_cohort(False, **sizes)
    whole, states = Stopwatch(), Stopwatch()
    questions = [
        states.timing(each) if each is given_states else each for each in QUESTIONS[DISPERSION]
    ]
    with (
        tempfile.TemporaryDirectory() as name,
        mock.patch.object(StateFiles, "write", states.timing(StateFiles.write)),
        mock.patch.dict(QUESTIONS, {DISPERSION: questions}),
    ):
        genotypes = Path(name) / "genotypes.vcf.gz"
        write_vcf(genotypes, list(cohort.covariates.index), [(cohort.variants, cohort.dosages)])
        hits = whole.timing(varqtl.run)(
            cells,
            donor="donor",
            size_factor="total_molecules",
            genotypes=genotypes,
            genes=cohort.genes.drop(columns="tss"),
            out=Path(name) / "out",
            threads=1,
        ).hits
    return (hits["trait"] == "dispersion").sum(), whole.seconds - states.seconds, states.seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="only show that the script works")
    tiny = parser.parse_args().tiny
    print("| added | to | its seconds | added seconds | ratio |")
    print("| --- | --- | ---: | ---: | ---: |")

    def show(added, to, base, seconds):
        print(f"| {added} | {to} | {base:.2f} | {seconds:.2f} | {seconds / base:.2f} |", flush=True)

    for kind in (NUMBER,) if tiny else (NUMBER, CONDITION, SEX, CELL_TYPE):
        cost = context_cost(kind, donors=40, genes=4)  # This compiles.
        show(f"`--context {kind}`", "`map`", *(cost if tiny else context_cost(kind, genes=1000)))
    if not tiny:
        state_cost(donors=100, planted=10, others=20)
        hits, *cost = state_cost(planted=100, others=800)
        show(f"the check of states, for {hits} hits", "`run`", *cost)


if __name__ == "__main__":
    main()

"""What the summary, the methods and the commands say of the colocalisations."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from varqtl.stats.colocalisation import LIKELY, PRIOR_ONE
from varqtl.wording import Record, counted, joined, notes, tally


def summary(step: Record) -> Iterator[str]:
    yield "Colocalised the credible sets, assuming at most one GWAS signal in a gene's window."
    for study in step["studies"]:
        yield (
            f"  {study['name']}: of {counted(study['rows'], 'row')}, {study['matched']:,} match "
            f"one of the {counted(study['sites'], 'variant')} around the hits."
        )
        if study["left_out"]:
            yield f"    Rows left out at those positions: {tally(study['left_out'])}"
        if study["matched"]:
            yield f"    The prior SD of an effect is {study['prior_sd']:.3g}, {study['prior']}."
        yield (
            f"    Of {counted(study['sets'], 'set')}, at a probability over {LIKELY}: "
            + (tally(study["verdicts"]) or "none")
        )
    yield from notes(step)


def methods(step: Record) -> Iterator[str]:
    yield (
        f"Each credible set's Bayes factors were colocalised with "
        f"{joined(study['name'] for study in step['studies'])} (Wallace 2021, PLoS Genet "
        f"17:e1009440; p1 = p2 = {PRIOR_ONE:g}, p12 = {step['options']['p12']:g}), with "
        "approximate Bayes factors for the GWAS, which assume one causal variant per window."
    )


def commands(step: Record) -> Iterator[dict[str, Any]]:
    """Yield the keywords of each command behind the step: one for each prior in turn."""
    for prior_sd, own in groupby(step["options"]["gwas"].values(), lambda each: each["given_sd"]):
        files = {"paths": [each["path"] for each in own]}
        yield {"gwas": files, "prior_sd": prior_sd, "p12": step["options"]["p12"]}

"""What the summary, the methods and the commands say of the colocalisations."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from varqtl.analyses.coloc.signals import LEAD_Z
from varqtl.analyses.coloc.stats import FURTHER, LD_MISMATCH, LOW_OVERLAP, MOST_DIVERGENCE, UNTESTED
from varqtl.stats.colocalisation import LIKELY, PRIOR_ONE
from varqtl.wording import Record, counted, joined, notes, paragraph, tally

REASONS = {
    LOW_OVERLAP: "the GWAS neither has nor tags the set's variants",
    UNTESTED: "the GWAS's signal is in a variant that was not tested",
    LD_MISMATCH: "the GWAS's LD is not the cohort's",
}


def account(step: Record) -> Iterator[str]:
    for gwas in step["gwas"]:
        yield " ".join([f"GWAS {gwas['name']}:", *reading(step, gwas)])
    yield from notes(step)


def summary(step: Record) -> Iterator[str]:
    assumed = "" if step["edition"] > 1 else ", assuming at most one GWAS signal in a window"
    n, joint = step["gwas"][0]["sets"], step["gwas"][0].get("joint")
    whose = f", {joint:,} of them from all groups together (joint_coloc.tsv)" if joint else ""
    yield f"Tested {counted(n, 'credible set')} for colocalisation{whose}{assumed}."
    for gwas in step["gwas"]:
        yield from paragraph(findings(gwas))


def findings(gwas: Record) -> Iterator[str]:
    if gwas["genes"] is None:
        yield f"{gwas['name']}, at a probability over {LIKELY}: {tally(gwas['verdicts']) or 'none'}"
        return
    genes = dict(gwas["genes"])
    n, total, loci = genes.pop("share_a_variant"), sum(gwas["genes"].values()), gwas["loci"]
    where = f", at {loci:,} {'locus' if loci == 1 else 'loci'}: {', '.join(gwas['first'])}"
    yield (
        f"{gwas['name']} shares a variant with {n:,} of {counted(total, 'gene')} (pp_h4 over "
        f"{LIKELY}){where * (n > 0)}{' and others' * (n > len(gwas['first']))}."
    )
    if len(gwas["by_trait"]) > 1 or "variance" in gwas["by_trait"]:
        traits = joined(f"{n:,} through {trait}" for trait, n in gwas["by_trait"].items())
        yield f"That is {traits}."
    if gwas["weaker"]:
        yield f"For {gwas['weaker']:,}, it is not the GWAS's strongest signal in the window."
    if others := tally(genes):
        yield f"The other genes: {others}."
    for status, n_sets in gwas["no_verdict"].items():
        yield f"No verdict for {counted(n_sets, 'set')}: {REASONS[status]}."


def reading(step: Record, gwas: Record) -> Iterator[str]:
    """Say what was read of a GWAS's files, and what was taken for what."""
    files = [each for each in step["studies"] if each["name"] == gwas["name"]]
    rows, matched = (sum(each[name] for each in files) for name in ("rows", "matched"))
    yield (
        f"Of {counted(rows, 'row')}{f' in {len(files)} files' * (len(files) > 1)}, {matched:,} "
        f"match one of the {counted(files[0]['sites'], 'variant')} around the hits"
        f"{', after lifting over' * any(each['chain'] for each in files)}."
    )
    if left_out := sum((Counter(each["left_out"]) for each in files), Counter[str]()):
        yield f"Rows left out at those positions: {tally(left_out)}."
    used = [each for each in files if each["matched"] and each["effect_allele"]]
    if used:
        yield f"The effect allele is {joined(dict.fromkeys(e['effect_allele'] for e in used))}."
    yield from dict.fromkeys(note for each in used for note in each["notes"])
    if (gwas["fst"] or 0) > MOST_DIVERGENCE:
        yield (
            f"Its variants' frequencies are those of another ancestry (Fst {gwas['fst']:.3f}). So "
            "the cohort's LD is not used, and only its strongest signal in each window is tested."
        )
    if matched:
        yield f"The prior SD of an effect is {gwas['prior_sd']:.3g}, {gwas['prior']}."


def methods(step: Record) -> Iterator[str]:
    yield (
        f"Each credible set's Bayes factors were colocalised with "
        f"{joined(gwas['name'] for gwas in step['gwas'])} (Wallace 2021, PLoS Genet "
        f"17:e1009440; p1 = p2 = {PRIOR_ONE:g}, p12 = {step['options']['p12']:g}), with "
        "approximate Bayes factors for the GWAS"
        + ("." if step["edition"] > 1 else ", which assume one causal variant per window.")
    )
    if step["edition"] > 1:
        yield (
            "Where the cohort's LD agreed with the GWAS, it was used to impute missing z-scores "
            f"and to separate the GWAS's signals by stepwise conditioning (|z| ≥ {LEAD_Z:g}), "
            f"allowing for the sampling error of LD. Signals after the first had {FURTHER} times "
            "the priors p2 and p12."
            + " A signal's joint set stood for the groups' own."
            * bool(step["gwas"][0]["joint"])
        )


def commands(step: Record) -> Iterator[dict[str, Any]]:
    """Yield the keywords of each command behind the step: one for each prior and chain in turn."""
    files = step["options"]["gwas"].values()
    for (prior_sd, chain), own in groupby(files, lambda each: (each["given_sd"], each["chain"])):
        yield {
            "gwas": {"paths": [each["path"] for each in own]},
            "chain": chain and {"paths": chain[:1]},
            "prior_sd": prior_sd,
            "p12": step["options"]["p12"],
        }

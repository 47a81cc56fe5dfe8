"""What the methods paragraph says of a scan."""

from collections.abc import Iterator

from varqtl.analyses.cis.relatives import relatedness_methods
from varqtl.options import MIN_CELLS
from varqtl.scan.summaries import covariate_names, doublets_of, foreign_methods, leakage_of
from varqtl.stats.regression.covariates import MIN_DONORS
from varqtl.stats.regression.null_model import clipping_limit
from varqtl.stats.regression.pvalues import ADAPTIVE_FROM
from varqtl.stats.traits.kinds import KINDS
from varqtl.stats.traits.records import MIN_EXPRESSING_DONORS, MIN_MEDIAN_MOLECULES
from varqtl.wording import Record, counted, joined, span

_TRAITS = {
    "weighted": "Each donor's latent {} of expression {} estimated by weighted moments, and tested "
    "by weighted least squares, with weights from the sampling variance and the variance between "
    "donors.",
    "two-stage": "The maximum-likelihood {} of each donor {} rank-normalised within genes, and "
    "tested by least squares.",
    "counts": "The sample {} of each donor's counts {} tested by least squares, with no allowance "
    "for sampling noise.",
    "log-counts": "The sample {} of each donor's ln(count + 1) {} tested by least squares, with no "
    "allowance for sampling noise.",
    "bulk": "Each {} {} tested as given, by least squares.",
}
_TESTS = {
    "summed": "A gene's evidence was the sum of its variants' Bayes factors, weighted toward the "
    "transcription start site. Gene-level p-values came from a generalised Pareto tail",
    "best": "Gene-level p-values of the best variant came from a beta distribution",
}


def _control(step: Record) -> str:
    adaptive = {each["tested"] >= ADAPTIVE_FROM for each in step["hits"] if each["tested"]}
    if step["edition"] < 3 or True not in adaptive:
        return "Benjamini-Hochberg"
    few = f", or Benjamini-Hochberg with under {ADAPTIVE_FROM} genes" * (False in adaptive)
    return f"Storey's q-values with λ = 0.5{few}"


def methods(step: Record) -> Iterator[str]:
    options, method = step["options"], step["method"]
    groups = [group for group in step["groups"] if group["status"] is None]
    if not groups:
        yield f"No group could be scanned for QTLs, which takes {MIN_DONORS} genotyped donors."
        return
    traits = list(dict.fromkeys(each["trait"] for each in step["hits"]))
    several = len(step["groups"]) > 1
    site = "each phenotype's position" if method == "bulk" else "the transcription start site"
    yield (
        f"Cis QTLs were mapped in {span([group['donors'] for group in groups])} genotyped donors"
        f"{' per group' if several else ''}, for variants within {options['window'] / 1000:,g} kb "
        f"of {site} with a minor allele frequency of at least "
        f"{options['maf']:g}."
    )
    reasons = {
        "failed_filter": "had failed a filter",
        "below_min_r2": f"had an imputation r² below {options['min_r2']:g}",
        "spanning_deletion": "stood for a spanning deletion",
    }
    if lost := [text for reason, text in reasons.items() if reason in step["dropped"]["variants"]]:
        yield f"Variants were excluded if they {' or '.join(lost)}."
    if options["region"]:
        yield f"Only genes in {options['region']} were scanned."
    if options["gene_list"]:
        # A gene that is left out has a row in each group.
        rows = step["dropped"]["genes"].get(traits[0], {}).get("not_selected", 0)
        listed = step["used"]["genes"] - rows // len(step["groups"])
        yield f"The scan was limited to a list of {counted(listed, 'gene')}."
    yield _TRAITS[method].format(joined(traits), "were" if len(traits) > 1 else "was")
    if method != "bulk":
        yield (
            f"Tests of the mean needed molecules in {MIN_EXPRESSING_DONORS} donors; tests of "
            "variance and of dispersion (variance / mean²) needed a median of "
            f"{MIN_MEDIAN_MOLECULES} molecules per donor."
        )
    if (enough := [g["with_enough_cells"] for g in groups]) != [g["donors"] for g in groups]:
        yield (
            "The mean was tested in every donor with a cell; variance and dispersion in the "
            f"{span(enough)} donors with at least {MIN_CELLS} cells."
        )
    yield from _safeguards(step, groups, traits)
    if method == "weighted" and "mean" in traits and step["edition"] > 1:
        yield "Effects on ln mean above 0.3 per allele were sized by a gamma-Poisson model."
    yield from relatedness_methods(step)
    yield from _covariates(step, groups, traits)
    yield from foreign_methods(step)
    if doublets := doublets_of(step):
        yield f"Of that share, doublets were taken to be at most {doublets}."
    if step["leakage"]:
        yield (
            "Effects were counted only beyond what an eQTL of another group could cause through "
            f"{leakage_of(step)}."
        )
    strata = " within strata of donor weight" if method == "weighted" else ""
    yield (
        f"{_TESTS[options['test']]} fitted to up to "
        f"{counted(options['permutations'], 'permutation')}{strata}, and QTLs were called at a "
        f"false discovery rate of {100 * options['fdr']:g}% ({_control(step)}, within each "
        f"{'group and ' if several else ''}trait)."
    )
    if (prior := step.get("prior")) is not None:
        yield (
            f"For the {traits[0]}, the variants' weights were learned from distant genes. On "
            f"average, {prior['anywhere']:.0%} more of the weight was spread evenly, and the rest "
            f"fell with distance to the power {prior['decay']:g}."
        )
    if any(each["hits"] for each in step["hits"] if each["trait"] == "dispersion"):
        yield "Dispersion QTLs were tested again after thinning all genotypes to the same mean."
    if step["states"]:
        yield (
            "They were also tested given cell states (the leading principal components of the "
            "group's cells, within donors and without the gene) and the states' products with the "
            "lead variant, and were ascribed to a state if that removed half of the effect, or a "
            "quarter of it and its significance at 0.01."
        )
    if options["conditional"]:
        yield "Independent signals were sought by stepwise conditional analysis."


def _safeguards(step: Record, groups: list[Record], traits: list[str]) -> Iterator[str]:
    limits = sorted({f"{clipping_limit(group['donors']):.1f}" for group in groups}, key=float)
    limit = limits[0] + f" to {limits[-1]}" * (len(limits) > 1)
    if step["method"] != "weighted":
        if step["options"]["test"] == "summed":
            yield f"For the gene-level test alone, residuals were clipped at {limit} SD."
        return
    if clipped := [name for name in traits if KINDS[name].clipped]:
        yield f"Residuals of {joined(clipped)} were clipped at {limit} SD."
    if guarded := [name for name in traits if KINDS[name].guarded]:
        yield (
            f"For {joined(guarded)}, each score took the larger of its model-based and its "
            "sandwich variance, so that a few extreme donors could not make a hit."
        )


def _covariates(step: Record, groups: list[Record], traits: list[str]) -> Iterator[str]:
    named = covariate_names(step)
    for name in dict.fromkeys(n for group in groups for n in group["confounders_as_covariates"]):
        everywhere = all(name in group["confounders_as_covariates"] for group in groups)
        named.append(name if everywhere else f"{name} (in some groups)")
    if any(ancestry := [group.get("ancestry", 0) for group in groups]):
        named.append(f"genotype principal components ({span(ancestry)})")
    components = [
        f"{span(numbers)} for {trait}"
        for trait in traits
        if any(numbers := [group["pcs"][trait] for group in groups])
    ]
    if components:
        named.append(f"principal components of the trait ({', '.join(components)})")
    if step["method"] == "weighted" and traits != ["variance"]:
        named.append("the number of cells (in genes where it could bias them)")
    yield f"Tests were adjusted for {joined(named)}." if named else "No covariates were used."
    factors = [
        f"{span(numbers)} for {trait}"
        for trait in traits
        if any(numbers := [group["factors"][trait] for group in groups])
    ]
    if factors:
        yield (
            f"Factors of expression ({', '.join(factors)}) were estimated from distant genes, and "
            "entered as random effects whose variance was fitted to each gene."
        )
    if left := dict.fromkeys(n for group in groups for n in group["confounders_left_out"]):
        yield (
            f"Differences between donors in {joined(left)} were not adjusted for where that would "
            "have brought the covariates above a third of the donors."
        )

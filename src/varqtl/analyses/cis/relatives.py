"""What a scan says of its donors: their kinship and ancestry, and likely swaps."""

import shlex
from collections.abc import Iterator

from varqtl.stats.kinship.markers import FEWEST
from varqtl.stats.kinship.swaps import FEWEST_EQTLS
from varqtl.wording import Record, counted, joined


def _pairs(found: Record) -> str:
    return ", ".join(
        f"{n:,} {kind if kind == 'duplicate' else f'{kind}-degree'}"
        for kind, n in found["pairs"].items()
        if n
    )


def _families(found: Record) -> str:
    return f"{found['families']:,} famil{'y' if found['families'] == 1 else 'ies'}"


def _ancestry_used(step: Record) -> list[int]:
    return [group["ancestry"] for group in step["groups"] if "ancestry" in group]


def _on_the_file(found: Record) -> Iterator[str]:
    if removed := found["pairs_removed"]:
        yield f"Ancestry alone explains {counted(removed, 'pair')} of --kinship, now unrelated."
    if added := found["pairs_added"]:
        yield f"The genotypes add {counted(added, 'pair')} of relatives to --kinship."
    elif found["averaged"]:
        yield "The genotypes show kinship that --kinship lacks, so the scan takes the mean of both."
    elif found["file_checked"]:
        yield f"The genotypes agree with {'the rest' if removed else '--kinship'}."
    else:
        yield "The genotypes are too few to check --kinship, its ids or its order."


def relatedness_summary(step: Record) -> Iterator[str]:
    if (found := step["relatedness"]) is None:
        return
    markers, from_file = counted(found["markers"], "marker"), found["source"] == "file"
    if shared := found["repeated_samples"]:
        yield f"{counted(shared, 'genotype sample')} serve{'s' * (shared == 1)} several donors."
    if found["source"] == "none":
        yield "Kinship and ancestry are not allowed for (--kinship none)."
        return
    if found["checked"] != "genome" and not found["dense"]:
        lack = f"only {markers}, and it takes {FEWEST:,}"
        if found["markers"] >= FEWEST:
            lack = "too little of the genome"
        if from_file:
            what = "Ancestry is not checked"
        elif found["checked"] == "duplicates":
            what = "Only duplicates are looked for, not relatives or ancestry"
        else:
            what = "Kinship and ancestry are not checked"
        remedy = "" if from_file else " or --kinship"
        yield f"{what}: the genotypes hold {lack}. Give all chromosomes{remedy}."
    if "file_checked" in found:
        yield from _on_the_file(found)
    origin = "the file" if from_file else markers
    if found["dense"]:
        also = "" if found["components"] else ", which holds their ancestry too"
        yield (
            f"Kinship, from {origin}: it runs through the whole cohort. The scan is a mixed model "
            f"over all pairs of donors{also}."
        )
        if not found["components"]:
            return
    elif found["families"]:
        origin = "--donor-map" if found["checked"] == "nothing" and not from_file else origin
        yield (
            f"Kinship, from {origin}: {found['related_donors']:,} donors in {_families(found)} "
            f"(pairs: {_pairs(found)}). The scan is a mixed model."
        )
    elif from_file or found["checked"] != "nothing":
        kind = "relatives" if from_file or found["checked"] == "genome" else "duplicates"
        yield f"Kinship, from {origin}: no {kind}."
    if found["checked"] == "genome":
        k, used = found["components"], _ancestry_used(step) or [0]
        fate = "added to the covariates"
        if min(used) < k:
            added = f"{min(used)} to {max(used)}" if min(used) < max(used) else used[0] or "none"
            fate = f"{added} added, given the other covariates"
        text = f"{counted(k, 'genotype component')}, {fate}" if k else "no structure"
        yield f"Ancestry, from {markers}: {text}."


def swap_summary(step: Record) -> Iterator[str]:
    if (found := step["labels"]) is None:
        return
    ways = [f"the genotypes at {counted(found['eqtls'], 'eQTL')}"] * found["by_eqtls"]
    ways += ["their sex"] * bool(found["by_sex"])
    if not found["by_eqtls"]:
        yield f"Genotypes are not checked for swaps: that takes {FEWEST_EQTLS} genes with an eQTL."
    if ways and not (found["better_matches"] or found["fit_no_genotype"] or found["other_sex"]):
        yield f"No sign of swapped samples, in a check of the donors against {joined(ways)}."
    if n := found["better_matches"]:
        yield f"LIKELY SWAP: another sample fits {counted(n, 'donor')} far better than their own."
        yield from (f"  {donor} matches {sample}" for donor, sample in found["swaps"].items())
        yield from ["  ... (see donors.tsv)"] * (n > len(found["swaps"]))
        yield (
            "  Nothing was changed. If your records agree, run `varqtl map` on this folder with "
            f"--donor-map {shlex.quote(found['donor_map'])}"
        )
    for key, doubt in (("fit_no_genotype", "fit no genotype"), ("other_sex", "show the other sex")):
        if found[key]:
            yield (
                f"CHECK: the values of {counted(found[key], 'donor')} {doubt} (see donors.tsv). To "
                "leave a donor out, give them an empty sample in --donor-map."
            )


def relatedness_methods(step: Record) -> Iterator[str]:
    found = step["relatedness"]
    if found is None or found["source"] == "none":
        yield "Donors were taken to be unrelated."
        return
    markers = f"{found['markers']:,} common variants"
    if found["source"] == "file":
        completed = found.get("pairs_added") or found.get("averaged")
        yield f"Kinship was supplied{f', and completed from {markers}' if completed else ''}."
    elif found["dense"]:
        yield f"Kinship was estimated from {markers}."
    elif found["checked"] == "genome":
        yield (
            f"Kinship and ancestry were estimated from {markers}, which showed "
            f"{_families(found) if found['families'] else 'no close relatives'} and "
            f"{counted(found['components'], 'genotype principal component')} above noise."
        )
    else:
        but = " other than duplicates" * (found["checked"] == "duplicates")
        yield f"The genotypes were too few to show ancestry, or relatives{but}."
    if found["dense"] or found["families"]:
        how = "a heritability estimated for each gene"
        how += " and shrunk across genes by empirical Bayes" * (step["method"] == "weighted")
        yield (
            "A linear mixed model allowed for the kinship "
            f"{'of all pairs of donors' if found['dense'] else 'within families'}, with {how}."
        )


def has_structure(step: Record) -> bool:
    found = step["relatedness"] or {}
    return any(found.get(key) for key in ("families", "dense", "components", "repeated_samples"))

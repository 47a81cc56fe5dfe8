"""What the closing summary says of a scan."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from varqtl.analyses.cis.methods import methods
from varqtl.analyses.cis.relatives import relatedness_summary, swap_summary
from varqtl.analyses.cis.spec import DONORS
from varqtl.folder.accounts import reason_of
from varqtl.scan.summaries import doublets_of, dropped_donors, foreign_summary, leakage_of, untested
from varqtl.stats.regression.covariates import MIN_DONORS
from varqtl.stats.traits.kinds import KINDS
from varqtl.wording import Record, aligned, counted, notes

__all__ = ["methods", "summary"]


def summary(step: Record) -> Iterator[str]:
    used, options, dropped = step["used"], step["options"], step["dropped"]
    yield (
        f"Scanned {counted(used['variants'], 'variant')} within {options['window']:,} bases of a "
        f"TSS, in {used['genotyped_donors']:,} genotyped donors ({step['method']})."
    )
    yield from notes(step)
    yield from dropped_donors(
        [each for each in dropped["donors"] if each["reason"] != "too few cells"],
        DONORS.file if step["labels"] else None,
    )
    if dropped["samples_without_a_donor"]:
        yield (
            f"  Left out {counted(dropped['samples_without_a_donor'], 'genotyped sample')}, no "
            "such donor"
        )
    yield from _variants(step)
    yield from untested(step, "qtls.tsv")
    yield from _adjustments(step["groups"])
    yield from (f"  {line}" for line in relatedness_summary(step))
    yield from foreign_summary(step)
    if doublets := doublets_of(step):
        yield f"  Of that, doublets can be at most {doublets}."
    if leakage := step["leakage"]:
        yield f"  Leakage between groups is allowed for: {leakage_of(step)}."
        if leakage["marked"]:
            marked = counted(leakage["marked"], "effect")
            yield f"  It could explain {marked} on the mean, marked in `possible_artefact`."
    yield ""
    yield f"Hits at a false discovery rate of {options['fdr']:g}, of the genes tested:"
    traits = list(dict.fromkeys(each["trait"] for each in step["hits"]))
    found = {(h["group"], h["trait"]): f"{h['hits']:,} of {h['tested']:,}" for h in step["hits"]}
    hidden = "pcs" if any(any(g.get("pcs", {}).values()) for g in step["groups"]) else "factors"
    rows = [
        [
            group["name"],
            _donors(group),
            "/".join(str(group[hidden][t]) for t in traits) if hidden in group else "-",
            *((_status(group, t) or found[group["name"], t]).replace("_", " ") for t in traits),
        ]
        for group in step["groups"]
    ]
    yield from aligned(["group", "donors", "PCs" if hidden == "pcs" else hidden, *traits], rows)
    if any("(" in row[1] for row in rows):
        yield "  In brackets are the donors with enough cells for variance and dispersion."
    yield from states_summary(step)
    yield from swap_summary(step)


def _donors(group: Record) -> str:
    enough = group.get("with_enough_cells", group["donors"])
    return f"{group['donors']:,}" + f" ({enough:,})" * (enough < group["donors"])


def _status(group: Record, trait: str) -> str | None:
    few = not group["status"] and KINDS[trait].of_spread and group["with_enough_cells"] < MIN_DONORS
    return "too_few_donors" if few else group["status"]


def _variants(step: Record) -> Iterator[str]:
    def reasons(counts: Record) -> str:
        return ", ".join(
            f"{n:,} for {reason_of(why, step['options'])}" for why, n in counts.items()
        )

    account, everywhere = step["variants"], step["dropped"]["variants"]
    if account["listed"]:
        yield (
            f"  Of {counted(account['read'], 'variant')} read, dropped_variants.parquet lists "
            f"{account['listed']:,} as left out{' of some group' * (len(account['groups']) > 1)}:"
        )
    if everywhere:
        where = "all groups" if len(step["groups"]) > 1 else "the scan"
        yield f"    Out of {where}: {reasons(everywhere)}"
    for group, counts in account["groups"].items():
        if counts:
            yield f"    Also out of {group}: {reasons(counts)}"
    if account["collinear"]:
        yield f"  In {counted(account['collinear'], 'test')} covariates explain the variant."


def states_summary(step: Record) -> Iterator[str]:
    if not (groups := step["states"]):
        return
    hits, explained = (sum(each[key] for each in groups) for key in ("hits", "explained"))
    if not any(each["states"] for each in groups):
        yield "  No cell state stands above the noise, so none explains a dispersion hit."
        return
    if not explained:
        yield f"  Cell states explain none of the {counted(hits, 'dispersion hit')}."
        return
    where = ", ".join(
        f"{each['explained']:,} in {each['group']}" for each in groups if each["explained"]
    )
    yield (
        f"  Cell states explain {explained:,} of the {counted(hits, 'dispersion hit')}"
        f"{f' ({where})' if groups[0]['group'] != 'all' else ''}, which have the driver `state`. "
        f"That leaves {hits - explained:,}."
    )
    for name, count in sum((Counter(each["columns"]) for each in groups), Counter()).most_common():
        yield (
            f"  For {count:,} of them the state follows the column {name}. To test that, run "
            f"`varqtl map` on this folder with --context {shlex.quote(name)}."
        )


def _adjustments(groups: Sequence[Record]) -> Iterator[str]:
    sentences = {
        "confounders_as_covariates": "Confounder {} serves as donor covariates in {}.",
        "confounders_left_out": "Confounder {} is not adjusted for between donors in {}: it would "
        "bring the covariates above a third of the donors.",
        "confounders_left_out_of_spread": "Confounder {} is adjusted for between donors only for "
        "the mean in {}: too few donors have enough cells for more.",
    }
    for key, sentence in sentences.items():
        for name in dict.fromkeys(name for group in groups for name in group.get(key, ())):
            where = [group["name"] for group in groups if name in group.get(key, ())]
            yield "  " + sentence.format(
                name, "the scan" if len(where) == len(groups) else ", ".join(where)
            )

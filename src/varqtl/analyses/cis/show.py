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
from varqtl.wording import Record, aligned, counted, joined, paragraph, some_of, span

__all__ = ["account", "methods", "summary"]

# With more groups than this, a row for each would not fit one screen.
_MOST_GROUPS = 6


def account(step: Record) -> Iterator[str]:
    used, options, dropped = step["used"], step["options"], step["dropped"]
    yield (
        f"Scanned {counted(used['variants'], 'variant')} within {options['window']:,} bases of a "
        f"TSS, in {used['genotyped_donors']:,} genotyped donors ({step['method']})."
    )
    yield from paragraph([*step["notes"], *_adjustments(step["groups"])])
    yield from dropped_donors(
        [each for each in dropped["donors"] if each["reason"] != "too few cells"],
        DONORS.file if step["labels"] else None,
    )
    if dropped["samples_without_a_donor"]:
        yield (
            f"  Left out {counted(dropped['samples_without_a_donor'], 'genotyped sample')}, no "
            "such donor"
        )
    yield from paragraph(_variants(step))
    yield from untested(step, "qtls.tsv")
    yield from paragraph(relatedness_summary(step))
    yield from paragraph([*foreign_summary(step), *_leakage(step)])
    yield from swap_summary(step)


def summary(step: Record) -> Iterator[str]:
    groups, rate = step["groups"], f"at a false discovery rate of {step['options']['fdr']:g}"
    traits = list(dict.fromkeys(each["trait"] for each in step["hits"]))
    hidden = "pcs" if any(any(g.get("pcs", {}).values()) for g in groups) else "factors"
    name = "PCs" if hidden == "pcs" else hidden
    joint = step["steps"].get("joint", {}).get("groups", ())
    helped = {(each["group"], each["trait"]): each["together"] for each in joint}
    alone = " alone -> with the others' help" if helped else " alone" * (len(groups) > 1)
    if len(groups) > _MOST_GROUPS:
        yield f"Hits in each of {len(groups)} groups{alone}, {rate}:"
        rows = [_over_groups(step, trait, hidden, helped) for trait in traits]
        yield from aligned(["trait", "groups", "donors", name, "tested", "hits", "most in"], rows)
    else:
        yield f"Hits{' in each group' * bool(alone)}{alone} {rate}, of the genes tested:"
        arrows = {key: f" -> {n:,}" for key, n in helped.items()}
        found = {
            key: f"{h['hits']:,}{arrows.get(key, '')} of {h['tested']:,}"
            for h in step["hits"]
            for key in [(h["group"], h["trait"])]
        }
        rows = [
            [
                group["name"],
                _donors(group),
                "/".join(str(group[hidden][t]) for t in traits) if hidden in group else "-",
                *((_status(group, t) or found[group["name"], t]).replace("_", " ") for t in traits),
            ]
            for group in groups
        ]
        yield from aligned(["group", "donors", name, *traits], rows)
        if any("/" in row[2] for row in rows):
            yield f"  The numbers of hidden {name} are for {'/'.join(traits)}."
        if any("(" in row[1] for row in rows):
            yield "  In brackets are the donors with enough cells for variance and dispersion."
    yield from paragraph(states_summary(step, step["steps"]))


def _over_groups(step: Record, trait: str, hidden: str, helped: dict) -> list[str]:
    groups = {each["name"]: each for each in step["groups"] if not _status(each, trait)}
    counts = [each for each in step["hits"] if each["trait"] == trait and each["group"] in groups]
    row = [trait, f"{len(groups)} of {len(step['groups'])}"]
    if not counts:
        return row + ["-"] * 5
    donors = "with_enough_cells" if KINDS[trait].of_spread else "donors"
    together = [helped[group, trait] for group in groups if (group, trait) in helped]
    best = max(counts, key=lambda each: each["hits"])
    return [
        *row,
        span([each[donors] for each in groups.values()]),
        span([each[hidden][trait] for each in groups.values()]),
        span([each["tested"] for each in counts]),
        " -> ".join(span(own) for own in ([each["hits"] for each in counts], together) if own),
        best["group"] if best["hits"] else "-",
    ]


def _leakage(step: Record) -> Iterator[str]:
    if doublets := doublets_of(step):
        yield f"Of that, doublets can be at most {doublets}."
    if leakage := step["leakage"]:
        yield f"Leakage between groups is allowed for: {leakage_of(step)}."
        if leakage["marked"]:
            marked = counted(leakage["marked"], "test")
            yield f"It could explain the strongest effect of {marked} (see `possible_artefact`)."


def _donors(group: Record) -> str:
    enough = group.get("with_enough_cells", group["donors"])
    return f"{group['donors']:,}" + f" ({enough:,})" * (enough < group["donors"])


def _status(group: Record, trait: str) -> str | None:
    few = not group["status"] and KINDS[trait].of_spread and group["with_enough_cells"] < MIN_DONORS
    return "too_few_donors" if few else group["status"]


def _variants(step: Record) -> Iterator[str]:
    account = step["variants"]
    own, several = account["groups"].values(), len(step["groups"]) > 1
    counts = {why: f"{n:,}{' of all groups' * several}" for why, n in account["everywhere"].items()}
    for why in dict.fromkeys(why for each in own for why in each):
        more = span([each.get(why, 0) for each in own])
        more += " more" * (why in counts) + " of each group" * several
        counts[why] = f"{counts[why]}, and {more}," if why in counts else more
    if account["listed"]:
        reasons = (f"{text} for {reason_of(why, step['options'])}" for why, text in counts.items())
        yield (
            f"Of {counted(account['read'], 'variant')} read, dropped_variants.parquet lists "
            f"{account['listed']:,} as left out: {'; '.join(reasons)}."
        )
    if account["collinear"]:
        yield f"In {counted(account['collinear'], 'test')} covariates explain the variant."


def states_summary(step: Record, steps: Record) -> Iterator[str]:
    """Say what cell states explain. The folder's `steps` tell which contexts have been tested."""
    if not (groups := step["states"]):
        return
    hits, explained = (sum(each[key] for each in groups) for key in ("hits", "explained"))
    if not any(each["states"] for each in groups):
        yield "No cell state stands above the noise, so none explains a dispersion hit."
        return
    if not explained:
        yield f"Cell states explain none of the {counted(hits, 'dispersion hit')}."
        return
    yield f"Cell states explain {explained:,} of the {counted(hits, 'dispersion hit')}."
    columns = sum((Counter(each["columns"]) for each in groups), Counter())
    if not columns:
        return
    follows = joined(f"`{name}` ({counted(n, 'hit')})" for name, n in columns.most_common())
    yield f"That state matches the cells' column {follows}."
    tested = steps["contexts"]["options"]["context"] if "contexts" in steps else ()
    if new := ",".join(name for name, _ in columns.most_common() if name not in tested):
        yield f"To test that, run `varqtl map` on this folder with --context {shlex.quote(new)}."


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
            yield sentence.format(
                name, "the scan" if len(where) == len(groups) else some_of(where, "group")
            )

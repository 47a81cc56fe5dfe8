"""What the summaries and methods of several steps say of donors, genes and foreign RNA."""

from collections import Counter
from collections.abc import Iterator, Sequence

from varqtl.wording import Record, counted, joined, paragraph, tally

_MOST_NAMED = 12


def dropped_donors(donors: Sequence[Record], table: str | None = None) -> Iterator[str]:
    """Count them by reason, and name the first few unless a `table` names them all."""
    for reason in Counter(each["reason"] for each in donors):
        own = [each for each in donors if each["reason"] == reason]
        names = list(dict.fromkeys(each["donor"] for each in own))
        groups = {each["group"] for each in own if each.get("group", "all") != "all"}
        where = f" in {next(iter(groups)) if len(groups) == 1 else 'some groups'}" if groups else ""
        shown = ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
        who = f" (see {table})" if table else f": {shown}"
        yield f"  Left out {counted(len(names), 'donor')}{where}, {reason}{who}"


def untested(step: Record, file: str) -> Iterator[str]:
    """Count the genes that no group tested."""
    traits: dict[str, list[str]] = {}
    for trait, statuses in step["genes"].items():
        if lost := {status: n for status, n in statuses.items() if status != "tested"}:
            traits.setdefault(f"{counted(sum(lost.values()), 'gene')} ({tally(lost)})", []).append(
                trait
            )
    sentences = [f"Not tested for {joined(names)}: {text}." for text, names in traits.items()]
    why = [f"{file} says why a gene was not tested in a group."] * bool(step["dropped"]["genes"])
    yield from paragraph(sentences + why)


def covariate_names(step: Record) -> list[str]:
    """Name the user's covariates for the methods, or count them if they are many."""
    names = step["covariates"]
    if len(names) > _MOST_NAMED:
        return [f"{len(names):,} supplied covariates ({', '.join(names[:3])}, …, {names[-1]})"]
    return list(names)


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _origin(entry: Record) -> str:
    if entry["source"] == "given":
        return "as given"
    if entry["seen"] is None:
        return "assumed, as it could not be measured from genes such as XIST"
    seen = f"donors who lack {joined(entry['witnesses'])} showed {100 * entry['seen']:.1f}%"
    if entry["source"] == "measured":
        return f"measured, with a margin: {seen}"
    return f"assumed: {seen} from other donors, and their own cannot be seen"


def _entry(step: Record) -> Record | None:
    return None if list(step["options"]["traits"]) == ["mean"] else step["contamination"]


def foreign_summary(step: Record) -> Iterator[str]:
    if not (entry := _entry(step)):
        return
    if not entry["share"]:
        yield "  No ambient RNA or doublets are allowed for, as --contamination is 0."
        return
    share = percent(entry["share"])
    yield f"  Ambient RNA and doublets are allowed for up to {share} ({_origin(entry)})."
    if entry["source"] == "assumed":
        yield "  --contamination sets another share, such as 0 for plates."
    if entry["one_group"]:
        yield (
            "  The cells are one group. If their pools also held cell types that are not in the "
            "input, a change in the mean of their markers can still pass for one in dispersion."
        )


def doublets_of(step: Record) -> str | None:
    """Return a scan's own limit for doublets, if it is below that for all foreign RNA."""
    if not (entry := _entry(step)) or entry["doublets"] in (None, entry["share"]):
        return None
    return f"{percent(entry['doublets'])}, as XIST or the Y genes show"


def leakage_of(step: Record) -> str:
    ambient, cells = (percent(step["leakage"][name]) for name in ("ambient", "cells"))
    return f"up to {ambient} of a donor's own ambient RNA, or {cells} of mislabelled cells"


def foreign_methods(step: Record) -> Iterator[str]:
    if not (entry := _entry(step)):
        return
    if not entry["share"]:
        yield "No allowance was made for ambient RNA or doublets."
        return
    yield (
        "Effects on variance and dispersion were counted only beyond the most that a difference in "
        f"mean could cause through ambient RNA and doublets of up to {percent(entry['share'])} of "
        f"molecules ({_origin(entry)})."
    )

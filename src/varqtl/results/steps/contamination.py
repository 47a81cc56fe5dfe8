"""What a summary and the methods say of foreign RNA, from a step's `contamination`."""

from collections.abc import Iterator

from varqtl.results.steps.kind import Record
from varqtl.wording import joined


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _origin(entry: Record) -> str:
    if entry["source"] == "given":
        return "as given"
    if entry["seen"] is None:
        return "assumed, as no gene that some donors lack showed the share"
    seen = f"donors who lack {joined(entry['witnesses'])} showed {100 * entry['seen']:.1f}%"
    if entry["source"] == "measured":
        return f"measured, with a margin: {seen}"
    return f"assumed: {seen} from other donors, and their own cannot be seen"


def _entry(step: Record) -> Record | None:
    return None if list(step["options"]["traits"]) == ["mean"] else step.get("contamination")


def foreign_summary(step: Record) -> Iterator[str]:
    if not (entry := _entry(step)):
        return
    if not entry["share"]:
        yield "  No foreign RNA is allowed for, as --contamination is 0."
        return
    yield f"  Soup and doublets are allowed for up to {percent(entry['share'])} ({_origin(entry)})."
    if entry["source"] == "assumed":
        yield "  --contamination sets another share, such as 0 for plates."
    if entry["one_group"]:
        yield (
            "  The cells are one group. If their pools also held cell types that are not in the "
            "input, a change in the mean of their markers can still pass for one in dispersion."
        )


def foreign_methods(step: Record) -> Iterator[str]:
    if not (entry := _entry(step)):
        return
    if not entry["share"]:
        yield "No allowance was made for ambient RNA or doublets."
        return
    yield (
        "Effects on spread were counted only beyond the most that a difference in mean could "
        f"cause through ambient RNA and doublets of up to {percent(entry['share'])} of molecules "
        f"({_origin(entry)})."
    )

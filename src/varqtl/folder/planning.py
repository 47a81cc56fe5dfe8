"""Work out which steps a command adds, redoes, revises or removes, and refuse what cannot be."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from varqtl.errors import InputError
from varqtl.folder.analysis import Analysis, Request
from varqtl.folder.folder import Folder
from varqtl.folder.record import Entry, chosen_options, differences
from varqtl.options import choose
from varqtl.wording import joined

# Results from other data may be another study's, so they are replaced only with --overwrite.
_DATA = ("cells", "genotypes", "phenotypes", "fits", "cohorts")


@dataclass(frozen=True)
class Change:
    request: Request
    asked: bool  # by the command, and not because it depends on another change
    reason: str = ""  # why the step is made again; empty if it is new
    revises: bool = False  # only late options differ, so it keeps its files
    on_new_ground: bool = False  # nothing of the earlier step can serve


def plan_changes(
    analyses: Sequence[Analysis], folder: Folder, requests: Sequence[Request], drop: Sequence[str]
) -> dict[str, Change]:
    """Return the steps to run, in order."""
    asked = {each.analysis.name: each for each in requests}
    held = {name: entry for name, entry in folder.entries().items() if name not in drop}
    _check_drop(analyses, folder, asked, drop)
    changes: dict[str, Change] = {}
    for analysis in analyses:
        name, old = analysis.name, held.get(analysis.name)
        if name not in asked and not (old and old["finished"]):
            continue
        request = asked.get(name) or _as_recorded(analysis, held[name], folder, changes)
        grounds = _changed_grounds(analysis, folder, changes, drop)
        if old and old["finished"]:
            change = _change(folder, old, request, name in asked, grounds)
        else:
            change = Change(request, True, on_new_ground=True)
        if change and (grounds or analysis.applies(folder)):
            for needed in analysis.needs:
                if needed.name not in changes and (entry := folder.finished(needed.name)):
                    _refuse_old_edition(folder, needed, entry)
            changes[name] = change
    inputs = {name: entry["inputs"] for name, entry in held.items()}
    _check_source(folder, inputs | {n: each.request.inputs for n, each in changes.items()}, changes)
    for name, request in asked.items():
        found = differences(held[name], request) if name in held and not request.afresh else {}
        if data := [found[each] for each in _DATA if each in found]:
            raise InputError(
                f"{folder.name}: it holds results of `{name}` from {joined(data)}. Choose another "
                "--out, or add --overwrite to replace them."
            )
    return changes


def _as_recorded(
    analysis: Analysis, entry: Entry, folder: Folder, changes: Mapping[str, Change]
) -> Request:
    """Return a step with its recorded options and inputs, but for those that follow another's."""
    options, inputs = dict(entry["options"]), dict(entry["inputs"])
    leader = analysis.follows and changes.get(analysis.follows.name)
    if leader and (before := folder.finished(leader.request.analysis.name)):
        now = leader.request.options.as_record()
        for name in analysis.followed:
            if name in now and options.get(name) == before["options"].get(name):
                options[name] = now[name]
            if _digest(inputs, name) == _digest(before["inputs"], name):
                inputs[name] = leader.request.inputs.get(name)
    return Request(
        analysis, analysis.options.of(options), {k: dict(v) for k, v in inputs.items() if v}
    )


def _digest(inputs: Mapping[str, Any], name: str) -> str | None:
    return (inputs.get(name) or {}).get("digest")


def _changed_grounds(
    analysis: Analysis, folder: Folder, changes: Mapping[str, Change], drop: Sequence[str]
) -> list[str]:
    names = [each.name for each in (*analysis.needs, *analysis.uses)]
    gone = [name for name in names if name in drop and name in folder.record()]
    if analysis.follows and folder.finished(analysis.follows.name):
        names.append(analysis.follows.name)
    return [*gone, *(n for n in dict.fromkeys(names) if n in changes and not changes[n].revises)]


def _change(
    folder: Folder, old: Entry, request: Request, asked: bool, grounds: list[str]
) -> Change | None:
    found = differences(old, request)
    if not (found or grounds or request.afresh):
        return None
    reason = f"it had {'; '.join(found.values())}" if found else "as --overwrite asks"
    if grounds and not (asked and found):
        reason = f"it depends on {joined(grounds)}"
    anew = bool(grounds or request.afresh)
    if revises := not anew and found.keys() <= set(request.options.late):
        _refuse_old_edition(folder, request.analysis, old)
    elif not asked:
        kept = {*chosen_options(old), *found}
        options = {k: v for k, v in request.options.as_record().items() if k in kept}
        request = replace(request, options=request.options.of(options))
    return Change(request, asked, reason, revises, anew)


def _refuse_old_edition(folder: Folder, analysis: Analysis, entry: Entry) -> None:
    if entry["edition"] < analysis.oldest:
        raise InputError(
            f"{folder.name}: its `{analysis.name}` step is from varqtl {entry['varqtl_version']}, "
            f"whose test gives other numbers. Run `varqtl {analysis.command}` on it again, with "
            "--overwrite."
        )


def _check_drop(
    analyses: Sequence[Analysis], folder: Folder, asked: Mapping[str, Request], drop: Sequence[str]
) -> None:
    for name in drop:
        choose("drop", name, [each.name for each in analyses])
        if name in asked:
            raise InputError(f"This command makes the step `{name}`. Leave it out of --drop.")
    going = list(drop)
    for each in analyses:
        lacking = any(needed.name in going for needed in each.needs)
        if (
            lacking
            and each.name not in going
            and (each.name in folder.record() or each.name in asked)
        ):
            going.append(each.name)
    if more := going[len(drop) :]:
        raise InputError(
            f"{folder.name}: {joined(more)} cannot be without {joined(drop)}. To remove them all, "
            f"give --drop {','.join(going)}."
        )


def _check_source(
    folder: Folder, inputs: Mapping[str, Mapping[str, Any]], changes: Mapping[str, Change]
) -> None:
    """Hold that all results in a folder come from one set of fits, or from one bulk file."""
    sources = {
        name: own.get("fits") or own.get("phenotypes") or own.get("cohorts")
        for name, own in inputs.items()
        if own.keys() & _DATA
    }
    if len({each and each["digest"] for each in sources.values()}) < 2:
        return
    new = next(name for name in sources if name in changes and changes[name].asked)
    if "fit" in sources and (source := sources[new]):
        raise InputError(
            f"{folder.name}: it holds fits of its own, so results from {source['paths'][0]} cannot "
            "go there. Choose another --out."
        )
    other = next(name for name in sources if name != new and sources[name] != sources[new])
    raise InputError(
        f"{folder.name}: it holds results of `{other}` from other fits or phenotypes. Choose "
        f"another --out, or add --drop {other}."
    )

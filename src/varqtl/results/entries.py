"""A step's entry in run.json, and whether two entries are the same work."""

import json
import platform
from typing import Any

import xxhash

from varqtl.options import Options, flag
from varqtl.results.steps.kind import StepKind
from varqtl.version import __version__


def new_entry(kind: StepKind, options: Options, inputs: dict[str, Any]) -> dict[str, Any]:
    values = json.loads(json.dumps(options.as_record()))
    identity = [
        {name: value for name, value in values.items() if name not in options.late},
        {name: each["digest"] for name, each in inputs.items()},
        *([kind.edition] if kind.edition > 1 else []),
    ]
    return {
        "id": xxhash.xxh3_128_hexdigest(json.dumps(identity, sort_keys=True).encode()),
        "finished": False,
        "varqtl_version": __version__,
        "python_version": platform.python_version(),
        "edition": kind.edition,
        "seed": values.get("seed"),
        "options": values,
        "inputs": inputs,
        "files": dict.fromkeys(kind.files(values)),
    }


def completed(kind: StepKind, entry: dict[str, Any]) -> dict[str, Any]:
    """Give an entry the options that came after it, with the values that it ran under."""
    options = json.loads(json.dumps(kind.options.unrecorded())) | entry.get("options", {})
    return {"edition": 1} | entry | {"options": options}


def differences(kind: StepKind, old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """Name what keeps `new` from continuing `old`."""
    if old["id"] is None:
        return ["a run that was being removed"]
    found = [
        f"{flag(name)} {_shown(old['options'].get(name))} (now {_shown(value)})"
        for name, value in new["options"].items()
        if old["options"].get(name) != value and name not in kind.options.late
    ]
    found += [
        _other_input(name.replace("_", " "), name in old["inputs"], name in new["inputs"])
        for name in sorted({*old["inputs"], *new["inputs"]})
        if old["inputs"].get(name, {}).get("digest") != new["inputs"].get(name, {}).get("digest")
    ]
    if old["edition"] != new["edition"]:
        found.append(f"varqtl {old['varqtl_version']}, whose test gives other numbers")
    return found


def _other_input(name: str, had: bool, has: bool) -> str:
    return f"other {name}" if had and has else f"{name} (now none)" if had else f"no {name}"


def _shown(value: Any) -> str:
    if value is None or value == []:
        return "unset"
    return ",".join(value) if isinstance(value, list) else str(value)

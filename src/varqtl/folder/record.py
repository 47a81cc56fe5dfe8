"""The file run.json: an entry for each step, and what sets two entries apart."""

import json
import platform
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import xxhash

from varqtl.errors import InputError
from varqtl.folder.analysis import Request
from varqtl.folder.migration import migrated
from varqtl.options import flag
from varqtl.version import __version__

FORMAT_VERSION = 3
RECORD = "run.json"

Entry = dict[str, Any]


def read_record(root: Path) -> dict[str, Any]:
    """Return a folder's run.json in today's format, or an empty record if there is none yet."""
    file = root / RECORD
    if not file.is_file():
        return {"format_version": FORMAT_VERSION, "varqtl_version": __version__}
    try:
        record = json.loads(file.read_text(encoding="utf-8"))
        version = int(record["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{file}: this is not a record that varqtl wrote, or it is damaged. Restore it, or "
            "choose another folder."
        ) from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{file}: the folder has format version {version}, and varqtl {__version__} reads "
            f"up to {FORMAT_VERSION}. Upgrade varqtl."
        )
    return migrated(record, root) if version < FORMAT_VERSION else dict(record)


def new_entry(request: Request, grounds: Iterable[str]) -> Entry:
    """Describe a step that is about to run on the steps whose ids are its `grounds`."""
    values, edition = request.options.as_record(), request.analysis.edition
    identity = [
        {name: value for name, value in values.items() if name not in request.options.late},
        {name: each["digest"] for name, each in request.inputs.items()},
        *([edition] if edition > 1 else []),
        *grounds,
    ]
    return {
        "id": xxhash.xxh3_128_hexdigest(json.dumps(identity, sort_keys=True).encode()),
        "finished": False,
        "varqtl_version": __version__,
        "python_version": platform.python_version(),
        "edition": edition,
        "seed": values.get("seed"),
        "options": values,
        "inputs": dict(request.inputs),
    }


def chosen_options(entry: Entry) -> dict[str, Any]:
    """Return the options to run a step again with. Any that came later take today's defaults."""
    later = entry.get("later_options", ())
    return {name: value for name, value in entry["options"].items() if name not in later}


def differences(old: Entry, request: Request) -> dict[str, str]:
    """Return, in words, each option and input in which a request departs from an entry."""
    before = request.analysis.options.of(old["options"]).as_record()
    found = {
        name: f"{flag(name)} {_shown(before[name])} (now {_shown(value)})"
        for name, value in request.options.as_record().items()
        if before[name] != value
    }
    for name in sorted({*old["inputs"], *request.inputs}):
        had, has = (each.get(name, {}).get("digest") for each in (old["inputs"], request.inputs))
        if had != has:
            words = name.replace("_", " ")
            found[name] = (
                f"other {words}" if had and has else f"{words} (now none)" if had else f"no {words}"
            )
    return found


def _shown(value: Any) -> str:
    if isinstance(value, Mapping):
        value = [f"{k}={v}" if isinstance(v, str) else k for k, v in value.items()]
    if isinstance(value, bool):
        return "on" if value else "off"
    if value is None or value == []:
        return "unset"
    return ",".join(value) if isinstance(value, list) else str(value)

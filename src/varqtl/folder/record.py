"""The file run.json."""

import json
from pathlib import Path
from typing import Any

from varqtl.errors import InputError
from varqtl.folder.atomic import atomic
from varqtl.version import __version__

FORMAT_VERSION = 2
RECORD = "run.json"
# In the record from the removal of a report that was out of date until the next is written.
REPORT_DUE = "report_due"


def read_record(root: Path) -> dict[str, Any]:
    """Return the content of a folder's run.json, or an empty record if there is none yet."""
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
    return dict(record)


def save_record(root: Path, record: dict[str, Any]) -> None:
    record = record | {"format_version": FORMAT_VERSION}  # Any step may have written newer files.
    with atomic(root / RECORD) as temporary:
        temporary.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")

"""Save a figure in the format that its name asks for."""

from pathlib import Path

from matplotlib.figure import Figure

from varqtl.errors import InputError
from varqtl.results.atomic import atomic


def picture_format(out: str | Path) -> str:
    if (kind := Path(out).suffix[1:].lower()) not in ("png", "pdf", "svg"):
        raise InputError(f"{out}: a plot is saved as .png, .pdf or .svg. End the name with one.")
    return kind


def default_name(*words: str | None) -> str:
    name = "-".join(filter(None, words))
    return "".join(c if c.isalnum() or c in "-._" else "_" for c in name).lstrip(".-") + ".png"


def save(figure: Figure, out: str | Path) -> Path:
    kind, path = picture_format(out), Path(out)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as temporary:
        figure.savefig(temporary, format=kind, dpi=160)
    return path

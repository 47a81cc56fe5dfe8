"""What a command takes from a folder's earlier scan, and where it departs from that scan."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from varqtl.errors import InputError
from varqtl.folder.folder import Folder
from varqtl.options import Arguments, MapOptions, flag, paths_of
from varqtl.results.entries import differences, new_entry
from varqtl.results.opened import folder_of
from varqtl.results.steps import MAP

# A new choice of genes takes the place of the old one, and does not narrow it.
_GENE_CHOICE = {"gene_list", "region"}
# These choose what is tested and reported, and change no statistic.
_SCOPE = {*_GENE_CHOICE, "group", "traits", "conditional"}


def with_earlier_scan(given: Arguments) -> Arguments:
    """Complete the arguments of a `map` that names no genotypes from the scan in its folder."""
    if "folder" not in given or given.keys() & {"genotypes", "phenotypes"}:
        return given
    folder = folder_of(given["folder"])
    # Options that came after that scan keep today's defaults.
    earlier = folder.record().get(MAP.name, {})
    if "inputs" not in earlier:
        return given
    options = earlier["options"].keys() - (_GENE_CHOICE if given.keys() & _GENE_CHOICE else set())
    files = recorded_inputs(folder, earlier["inputs"].keys() - given.keys() - {"fits"})
    whole = Arguments({name: earlier["options"][name] for name in options} | files | given)
    whole.defaults = given.defaults
    if "phenotypes" in whole:
        whole.setdefault("out", folder.path)
        del whole["folder"]
    return whole


def recorded_inputs(folder: Folder, names: Iterable[str]) -> dict[str, Any]:
    """Return what the folder's scan was given for those of some inputs that it had."""
    inputs, found = folder.record().get(MAP.name, {}).get("inputs", {}), {}
    for name in sorted(inputs.keys() & set(names)):
        paths = inputs[name]["paths"]
        if not (source := inputs[name].get("given", paths)):
            raise InputError(
                f"{folder.name}: its scan took its {name} from a data frame. Pass `{name}` again."
            )
        if gone := [path for path in paths if not Path(path).exists()]:
            others = " with the scan's other inputs and options" * (name == "genotypes")
            raise InputError(
                f"{gone[0]}: the scan in {folder.name} read this, and it is gone. Put it back, or "
                f"give {flag(name)}{others}."
            )
        found[name] = source if len(paths_of(source)) > 1 else paths_of(source)[0]
    return found


def departures(
    given: Arguments, options: MapOptions, inputs: dict[str, Any], target: Folder
) -> Iterator[str]:
    """Yield a note if a scan will not give the statistics of the one in the folder it reads."""
    if "folder" not in given or not (old := (folder := folder_of(given["folder"])).finished("map")):
        return
    if target.path.resolve() == folder.path.resolve() and not given["overwrite"]:
        return  # The refusal names the differences.
    new = new_entry(MAP, options, inputs)
    for entry in (old, new):
        entry["options"] = {k: v for k, v in entry["options"].items() if k not in _SCOPE}
        entry["inputs"] = {k: v for k, v in entry["inputs"].items() if k != "fits"}
    if found := differences(MAP, old, new):
        yield f"This scan differs from the one in {folder.name}, which had {'; '.join(found)}."

"""The options that decide a step's results, with their defaults and their checks.

`--help` reads this file, so it imports nothing heavy.
"""

import dataclasses
import operator
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

from varqtl.errors import InputError
from varqtl.stats.traits.kinds import TRAITS
from varqtl.stats.traits.methods import DEFAULT_METHOD, METHODS

if TYPE_CHECKING:
    import pandas as pd

MODELS = ("zinb", "nb")
TESTS = ("summed", "best")
EXPORT_FORMATS = ("h5ad", "tensorqtl", "qtltools", "sumstats", "mashr", "ld")
MAX_CONTAMINATION = 0.9
MAX_PCS = 100
MAX_PERMUTATIONS = 1_000_000
MAX_WINDOW = 250_000_000

Names = str | Sequence[str]
TableSource: TypeAlias = "str | Path | pd.DataFrame"
TableSources: TypeAlias = "TableSource | Sequence[TableSource]"


class Arguments(dict[str, Any]):
    """What a caller gave a public function. Looking up anything else gives its default."""

    defaults: Mapping[str, Any]

    def __missing__(self, name: str) -> Any:
        return self.defaults.get(name)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def names_of(names: Names | None) -> tuple[str, ...]:
    """Take 'a,b' or a list, and keep each name once."""
    parts = [part.strip() for part in names.split(",")] if isinstance(names, str) else names or ()
    return tuple(dict.fromkeys(str(part) for part in parts if part != ""))


def paths_of(paths: Any) -> list[Any]:
    """Take one input or several."""
    return list(paths) if isinstance(paths, list | tuple) else [paths]


def choose(option: str, value: str, allowed: Collection[str]) -> None:
    if value not in allowed:
        raise InputError(f"--{option} cannot be {value!r}. Choose from {', '.join(allowed)}.")


def within(option: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"--{option} is {value}. Give a value from {low:,} to {high:,}.")


def share_of(contamination: float | None) -> float | None:
    within("contamination", contamination or 0, 0, MAX_CONTAMINATION)
    return None if contamination is None else float(contamination)


def added(default: Any, before: Any) -> Any:
    """Declare an option that did not always exist. Records that lack it ran as with `before`."""
    return dataclasses.field(default=default, metadata={"before": before})


@dataclass
class Options:
    # These may change in a finished step, which then redoes only what depends on them.
    late: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """Take this step's options from a function's arguments, or from a record."""
        return cls(**{f.name: given[f.name] for f in dataclasses.fields(cls) if f.name in given})

    @classmethod
    def unrecorded(cls) -> dict[str, Any]:
        """Return the value that each option had in a record that lacks it."""
        fields = [f for f in dataclasses.fields(cls) if f.default is not dataclasses.MISSING]
        return {f.name: f.metadata.get("before", f.default) for f in fields}

    def as_record(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


@dataclass
class FitOptions(Options):
    donor: str
    confounders: Names = ()
    size_factor: str | None = None
    layer: str | None = None
    by: Names | None = None
    model: str = "zinb"
    min_cells: int = 10
    categorical: Names = ()
    numeric: Names = ()
    diagnostics: bool = False
    seed: int = 0
    condition: str | None = None

    def __post_init__(self) -> None:
        self.confounders = names_of(self.confounders)
        self.by = self.by if isinstance(self.by, str) else ",".join(names_of(self.by)) or None
        self.categorical, self.numeric = names_of(self.categorical), names_of(self.numeric)
        self.min_cells, self.seed = operator.index(self.min_cells), operator.index(self.seed)
        choose("model", self.model, MODELS)
        within("min-cells", self.min_cells, 1, 1_000_000)


@dataclass
class ScanOptions(Options):
    """What `map` and `control` share."""

    donor_covariates: Names = ()
    # "auto", "none" or "file". The file itself is one of the inputs.
    kinship: str = added("auto", before="none")
    window: int = 100_000
    maf: float = 0.05
    min_r2: float = added(0.3, before=0.0)
    keep_filtered: bool = added(False, before=True)
    method: str = DEFAULT_METHOD
    test: str = added("summed", before="best")
    permutations: int = 1000
    pcs: int | None = None
    region: str | None = None
    gene_list: Names | Path = ()
    group: Names = ()
    categorical: Names = ()
    numeric: Names = ()
    bgen_effect_allele: str = "second"
    contamination: float | None = added(None, before=0.0)
    seed: int = 0

    def __post_init__(self) -> None:
        self.donor_covariates = names_of(self.donor_covariates)
        self.categorical, self.numeric = names_of(self.categorical), names_of(self.numeric)
        word = self.kinship.lower() if isinstance(self.kinship, str) else ""
        self.kinship = word if word in ("auto", "none") else "file"
        self.gene_list = _gene_names(self.gene_list)
        # A group's name may hold commas, so only the study can say which pieces belong together.
        pieces = ",".join(map(str, paths_of(self.group))).split(",")
        self.group = tuple(filter(None, map(str.strip, pieces)))
        choose("method", self.method, METHODS)
        choose("test", self.test, TESTS)
        choose("bgen-effect-allele", self.bgen_effect_allele, ("first", "second"))
        within("window", self.window, 0, MAX_WINDOW)
        within("maf", self.maf, 0, 0.5)
        within("min-r2", self.min_r2, 0, 1)
        within("permutations", self.permutations, 10, MAX_PERMUTATIONS)
        within("pcs", self.pcs or 0, 0, MAX_PCS)
        self.contamination = share_of(self.contamination)
        self.window, self.permutations = int(self.window), int(self.permutations)
        self.pcs = None if self.pcs is None else operator.index(self.pcs)
        self.seed = operator.index(self.seed)


@dataclass
class MapOptions(ScanOptions):
    late = ("fdr",)

    traits: Names = TRAITS
    fdr: float = 0.05
    conditional: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.traits = _traits(self.traits)
        within("fdr", self.fdr, 0, 1)


@dataclass
class FinemapOptions(Options):
    fdr: float = MapOptions.fdr  # with the scan, it decides the hits


@dataclass
class ColocOptions(Options):
    late = ("p12", "gwas", "sets")

    p12: float = 5e-6
    gwas: Mapping[str, Any] | None = None  # by name: its digest, and the prior SD that was given
    sets: str | None = None  # the id of the fine-mapping

    def __post_init__(self) -> None:
        within("p12", self.p12, 1e-12, 1e-4)


@dataclass
class TransOptions(Options):
    late = ("fdr",)

    trans_pcs: bool = False
    fdr: float = MapOptions.fdr


@dataclass
class ContextOptions(Options):
    late = ("context", "reference", "fdr", "categorical", "numeric")

    context: Names = ()
    reference: Any = None
    fdr: float = MapOptions.fdr
    categorical: Names = ()
    numeric: Names = ()

    def __post_init__(self) -> None:
        self.context = names_of(self.context)
        self.categorical, self.numeric = names_of(self.categorical), names_of(self.numeric)
        if self.reference is not None:
            listed = isinstance(self.reference, list | tuple)
            self.reference = ",".join(map(str, self.reference)) if listed else str(self.reference)


@dataclass
class ControlOptions(ScanOptions):
    shuffles: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        within("shuffles", self.shuffles, 1, 10_000)


@dataclass
class CompareOptions(Options):
    late = ("fdr",)

    condition: str
    reference: Any
    donor_covariates: Names = ()
    traits: Names = TRAITS
    fdr: float = MapOptions.fdr
    contamination: float | None = added(None, before=0.0)
    categorical: Names = ()
    numeric: Names = ()

    def __post_init__(self) -> None:
        self.donor_covariates, self.traits = names_of(self.donor_covariates), _traits(self.traits)
        self.categorical, self.numeric = names_of(self.categorical), names_of(self.numeric)
        self.contamination = share_of(self.contamination)
        within("fdr", self.fdr, 0, 1)


def _traits(names: Names) -> tuple[str, ...]:
    for name in names_of(names) or ("",):
        choose("traits", name, TRAITS)
    return tuple(trait for trait in TRAITS if trait in names_of(names))


def _gene_names(genes: Names | Path) -> tuple[str, ...]:
    """Take a list, 'A,B', or a file with one gene a line."""
    if isinstance(genes, Path) or (
        isinstance(genes, str) and "," not in genes and Path(genes).is_file()
    ):
        from varqtl.readers.files import local_path, open_text  # Too heavy for --help.

        with open_text(local_path(genes), "a gene list") as text:
            names = names_of([line.strip() for line in text])
        if not names:
            raise InputError(f"{genes}: the gene list is empty. Put one gene on each line.")
        return names
    return names_of(genes)

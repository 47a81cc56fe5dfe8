"""How an option is declared and checked, and the options that several analyses share.

`--help` reads this file, so it imports nothing heavy.
"""

import dataclasses
import json
import operator
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeAlias

from varqtl.errors import InputError
from varqtl.stats.traits.kinds import TRAITS
from varqtl.stats.traits.methods import DEFAULT_METHOD, METHODS

if TYPE_CHECKING:
    import pandas as pd

MODELS = ("zinb", "nb")
TESTS = ("summed", "best")
MAX_CONTAMINATION = 0.9
MIN_CELLS = 10
MAX_PCS = 100
MAX_PERMUTATIONS = 1_000_000
MAX_WINDOW = 250_000_000
DEFAULT_FDR = 0.05
REQUIRED = dataclasses.MISSING
# The options that say how a column is read. Each step keeps the names that are its own.
STATED = ("categorical", "numeric")

Names = str | Sequence[str]
TableSource: TypeAlias = "str | Path | pd.DataFrame"
TableSources: TypeAlias = "TableSource | Sequence[TableSource]"


class Help(NamedTuple):
    placeholder: str  # "A,B" makes a list, whose repeats are joined
    text: str
    otherwise: str  # what a default of None does
    repeated: bool


def option(
    default: Any, placeholder: str, text: str, otherwise: str = "", repeated: bool = False
) -> Any:
    """Declare a keyword of the API, which is also an option of the command."""
    return dataclasses.field(
        default=default, metadata={"help": Help(placeholder, text, otherwise, repeated)}
    )


def switch(text: str) -> Any:
    return option(False, "", text)


_READ_AS = "Confounders, covariates and contexts to read as {}."
categorical_option = partial(option, (), "A,B", _READ_AS.format("categories"))
numeric_option = partial(option, (), "A,B", _READ_AS.format("numbers"))
seed_option = partial(option, 0, "N", "The seed of all random numbers.")
threads_option = partial(option, None, "N", "The number of cores to use.", "every core")
traits_option = partial(option, TRAITS, "A,B", "The traits to test.")
fdr_option = partial(option, DEFAULT_FDR, "RATE", "The false discovery rate of hits.")
covariates_option = partial(
    option, None, "FILE", "A table of donor covariates; repeat it to join several.", repeated=True
)
donor_covariates_option = partial(
    option, (), "A,B", "Columns of the cells that are constant within donors."
)
contamination_option = partial(
    option,
    None,
    "SHARE",
    "The share of ambient RNA and doublets to allow for; 0 for plates.",
    "measured, or else 0.08",
)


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


def traits_of(names: Names) -> tuple[str, ...]:
    for name in names_of(names) or ("",):
        choose("traits", name, TRAITS)
    return tuple(trait for trait in TRAITS if trait in names_of(names))


class Options:
    """The base of a dataclass whose fields are options."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    # A finished step can change these and keep its files. It is not redone, only revised.
    late: ClassVar[tuple[str, ...]] = ()
    given: frozenset[str] = frozenset()  # those that the caller gave a value
    unset: frozenset[str] = frozenset()  # and those that they gave as None

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Take these options from a call's keywords or from a record. None asks for the default."""
        given = {each.name for each in dataclasses.fields(cls)} & values.keys()
        options = cls(**{name: values[name] for name in given if values[name] is not None})
        options.given = frozenset(name for name in given if values[name] is not None)
        options.unset = frozenset(given - options.given)
        return options

    @property
    def chosen(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.given}

    def columns(self) -> tuple[str, ...]:
        """Return the columns that these options name, and that --categorical can describe."""
        return ()

    def over(self, recorded: Mapping[str, Any]) -> Self:
        """Return the options that the caller named, and for the others those of a record."""
        return self.of({**recorded, **dict.fromkeys(self.unset), **self.chosen})

    def as_record(self) -> dict[str, Any]:
        return dict(json.loads(json.dumps(dataclasses.asdict(self))))


@dataclass
class Running(Options):
    """How a command runs. None of this changes a result."""

    threads: int | None = threads_option()
    scheduler: Any = option(None, "ADDRESS", "Run the work on this Dask scheduler.")
    no_report: bool = switch("Write the tables alone.")
    drop: Names = option((), "A,B", "Remove these steps from the folder, such as trans or coloc.")
    overwrite: bool = switch("Start again, even from other counts, genotypes or phenotypes.")

    def __post_init__(self) -> None:
        self.drop = names_of(self.drop)


@dataclass
class FitOptions(Options):
    donor: str = option(REQUIRED, "COL", "The column of the cells that names their donor.")
    confounders: Names = option((), "A,B", "Technical columns of the cells, such as batch.")
    size_factor: str | None = option(
        None, "COL|sum", "The column that holds each cell's depth.", "sum, with 500 genes or more"
    )
    layer: str | None = option(None, "NAME|raw", "Where the raw counts are, if not in X.")
    by: Names | None = option(
        None, "A,B|none", "The columns whose levels make the groups.", "cell_type, if present"
    )
    model: str = option(
        "zinb", "|".join(MODELS), "The count model: with or without zero inflation."
    )
    min_cells: int | None = option(
        None,
        "N",
        "The fewest cells of a donor in a group.",
        f"{MIN_CELLS}, but 1 for the mean's QTLs",
    )
    categorical: Names = categorical_option()
    numeric: Names = numeric_option()
    diagnostics: bool = switch("Also test each fit's goodness of fit and zero inflation.")
    seed: int = seed_option()
    condition: str | None = None  # of `compare`, which fits each donor once in each

    def __post_init__(self) -> None:
        self.confounders = names_of(self.confounders)
        self.by = self.by if isinstance(self.by, str) else ",".join(names_of(self.by)) or None
        self.categorical, self.numeric = names_of(self.categorical), names_of(self.numeric)
        self.min_cells = None if self.min_cells is None else operator.index(self.min_cells)
        self.seed = operator.index(self.seed)
        choose("model", self.model, MODELS)
        within("min-cells", self.enough_cells, 1, 1_000_000)

    @property
    def enough_cells(self) -> int:
        """The fewest cells for a fit, and for anything but a scan of the mean."""
        return MIN_CELLS if self.min_cells is None else self.min_cells


@dataclass
class ScanFiles(Options):
    """The inputs of a scan. Each has its fingerprint in the record, under the same name."""

    genotypes: Any = option(
        None, "FILE...", "VCF, BCF, PLINK or BGEN: one file, or such as chr*.vcf.gz.", repeated=True
    )
    genes: "TableSource | None" = option(None, "FILE", "Gene positions: GTF, GFF3, BED or a table.")
    phenotypes: Any = option(
        None,
        "FILE...",
        "Scan BED files in place of fits. Several are groups, named for their files.",
        repeated=True,
    )
    donor_map: "TableSource | None" = option(
        None, "FILE|COL", "Each donor's genotype sample; several may share one.", "its id"
    )
    kinship: "TableSource | None" = option(
        None,
        "FILE|none",
        "A table of pairs or a matrix; none turns off kinship and ancestry.",
        "found from the genotypes",
    )
    covariates: "TableSources | None" = covariates_option()


@dataclass
class ScanOptions(Options):
    """What `map` and `control` share."""

    donor_covariates: Names = donor_covariates_option()
    kinship: str = "auto"  # or "none", or "file" for one of the inputs
    window: int = option(100_000, "BASES", "How far from the TSS to look.")
    maf: float = option(0.05, "FREQ", "The lowest minor allele frequency in a group.")
    min_r2: float = option(0.3, "R2", "The lowest imputation quality.")
    keep_filtered: bool = switch("Also test variants that failed their FILTER, or whose ALT is *.")
    method: str = option(DEFAULT_METHOD, "NAME", f"How the traits are made: {', '.join(METHODS)}.")
    test: str = option(
        "summed",
        "|".join(TESTS),
        "A gene's evidence: all variants, favouring the TSS, or the best one.",
    )
    permutations: int = option(1000, "N", "The most permutations for a gene.")
    pcs: int | None = option(
        None, "N", "Principal components to take as covariates.", "factors as random effects"
    )
    region: str | None = option(None, "CHR[:FROM-TO]", "Scan only the genes whose TSS is there.")
    gene_list: Names | Path = option((), "FILE|A,B", "Scan only these genes, by id or symbol.")
    group: Names = option((), "A,B", "Scan only these groups.")
    categorical: Names = categorical_option()
    numeric: Names = numeric_option()
    bgen_effect_allele: str = option(
        "second", "first|second", "The allele of a BGEN file to count."
    )
    contamination: float | None = contamination_option()
    seed: int = seed_option()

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

"""Open and check what a scan needs, before any long step begins."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from varqtl.arrays import FloatArray, IntArray
from varqtl.errors import InputError
from varqtl.folder.fingerprints import describe_files, describe_objects, describe_table
from varqtl.folder.folder import Folder
from varqtl.options import ScanFiles, ScanOptions, paths_of
from varqtl.readers.covariates import (
    Covariates,
    covariates_from_columns,
    list_tables,
    read_covariates,
)
from varqtl.readers.files import expand
from varqtl.readers.genes import GeneLocations, locate_genes
from varqtl.readers.genotypes import Genotypes, open_genotypes
from varqtl.readers.genotypes.checks import refuse_lost_reference_calls, refuse_overlaps
from varqtl.readers.genotypes.sexes import stated_sexes, with_men_doubled
from varqtl.readers.kinship import KinshipFile, read_kinship
from varqtl.readers.matching import (
    DonorMap,
    check_builds,
    map_from_column,
    match_donors,
    names_a_file,
    read_donor_map,
)
from varqtl.readers.phenotypes import Phenotypes, read_phenotypes
from varqtl.scan.cells import Cells, with_own_stated
from varqtl.scan.cohorts import Cohort, choose_cohorts
from varqtl.scan.gene_list import select_genes
from varqtl.scan.relatives import Relatives, find_relatives
from varqtl.scan.store import Store
from varqtl.stats.regression.covariates import MIN_DONORS
from varqtl.stats.regression.variants import USABLE, merged_windows, screen
from varqtl.stats.traits.methods import DEFAULT_METHOD


@dataclass(frozen=True)
class Subjects:
    """The units whose traits are scanned, and the name of the input that they come from."""

    name: str
    units: pd.DataFrame  # group, donor, usable
    donor_columns: pd.DataFrame  # one row per sorted donor
    every_donor: bool = False  # whether a unit that is not usable has a mean all the same

    @classmethod
    def of(cls, source: Store | Cells) -> "Subjects":
        if isinstance(source, Cells):
            layout = source.expected_layout
            columns = layout.donor_columns(source.counts)
            return cls(source.counts.name, layout.units, columns, source.options.min_cells is None)
        paths = source.folder.require("fit")["inputs"]["cells"]["paths"]
        columns = source.table("donor_columns").reindex(range(source.units["donor"].nunique()))
        return cls(paths[0] if paths else "the cells", source.units, columns, source.every_donor)

    @classmethod
    def of_bulk(cls, name: str, samples: dict[str, list[str]]) -> "Subjects":
        rows = [(group, donor, 1, True) for group, own in samples.items() for donor in own]
        units = pd.DataFrame(rows, columns=["group", "donor", "n_cells", "usable"])
        return cls(name, units, pd.DataFrame(index=range(units["donor"].nunique())))

    @property
    def donors(self) -> list[str]:
        return sorted(set(self.units["donor"]))

    @property
    def columns(self) -> pd.DataFrame:
        return self.donor_columns.set_axis(self.donors)

    def donor_map(self, source: Any, genotypes: Genotypes) -> tuple[DonorMap | None, dict]:
        """Return the map of a table or of a column of the cells, if any, and its fingerprint."""
        if source is None:
            return None, {}
        if names_a_file(source, self.donor_columns.columns):
            found = read_donor_map(source, self.donors, {*genotypes.samples, *genotypes.aliases})
            return found, describe_table(source)
        found = map_from_column(self.columns, source, self.name)
        return found, describe_table(pd.DataFrame(found.samples.items())) | {"given": source}

    def covariates(self, tables: Any, options: Any) -> list[Covariates]:
        """Return the covariates of any tables, and those among the cells' columns."""
        stated: dict[str, Any] = {"categorical": options.categorical, "numeric": options.numeric}
        found = read_covariates(tables, self.donors, list(self.units["group"].unique()), **stated)
        if names := options.donor_covariates:
            found.append(covariates_from_columns(self.columns, names, source=self.name, **stated))
        return found


@dataclass(frozen=True)
class Donors:
    """Who is scanned in each group, and what is known of them."""

    subjects: Subjects
    covariates: list[Covariates]
    cohorts: list[Cohort]

    @property
    def covariate_names(self) -> list[str]:
        return [str(column) for each in self.covariates for column in each.table]


@dataclass(frozen=True)
class ScanInputs(Donors):
    options: ScanOptions
    files: ScanFiles
    bulk: Phenotypes | None
    genotypes: Genotypes
    samples: dict[str, str]  # each scanned donor's sample, in the order of the donors' ids
    genes: pd.DataFrame  # as a reader locates them, in the order of their ids
    genes_name: str
    notes: list[str]
    fingerprints: dict[str, Any]
    kinship: KinshipFile | None
    sexes: dict[str, FloatArray]  # as each source states them, in the order of `samples`

    @classmethod
    def open(
        cls, source: Store | Cells | None, files: ScanFiles, options: ScanOptions
    ) -> "ScanInputs":
        """Take fits, cells that are yet to be fitted, or with neither the bulk phenotypes."""
        if source is None:
            paths = sorted(expand(paths_of(files.phenotypes)))
            bulk = read_phenotypes(*paths)
            subjects = Subjects.of_bulk(bulk.name, bulk.samples)
            inputs = cls._open(subjects, bulk, bulk.genes, files, options)
            inputs.fingerprints["phenotypes"] = describe_files(list(map(Path, paths)))
            return inputs
        if files.genes is None:
            raise InputError(
                "--genes is missing. Give a GTF, GFF3, BED or table of gene positions."
            )
        ids = source.genes if isinstance(source, Store) else source.counts.genes
        located = locate_genes(files.genes, ids[["gene_id", "symbol"]].reset_index(drop=True))
        inputs = cls._open(Subjects.of(source), located, located.table, files, options)
        inputs.fingerprints["genes"] = describe_table(files.genes)
        return inputs

    @classmethod
    def _open(
        cls,
        subjects: Subjects,
        annotation: GeneLocations | Phenotypes,
        genes: pd.DataFrame,
        files: ScanFiles,
        options: ScanOptions,
    ) -> "ScanInputs":
        if not (genotype_files := files.genotypes):
            raise InputError("--genotypes is missing. Give a VCF, BCF, PLINK or BGEN file.")
        genotypes = open_genotypes(
            paths_of(genotype_files),
            bgen_effect_allele=options.bgen_effect_allele,
            min_r2=options.min_r2,
            keep_filtered=options.keep_filtered,
            genes=annotation.extents,
            build=annotation.build,
        )
        donor_map, mapped = subjects.donor_map(files.donor_map, genotypes)
        samples = match_donors(
            subjects.donors,
            genotypes,
            source=subjects.name,
            minimum=MIN_DONORS,
            donor_map=donor_map,
        )
        samples = dict(sorted(samples.items()))
        notes = [*annotation.notes, check_builds(annotation, genotypes)]
        fingerprints: dict[str, Any] = {"genotypes": describe_files(genotypes.files)}
        fingerprints["genotypes"]["given"] = [
            str(Path(p).absolute()) for p in expand(paths_of(genotype_files))
        ]
        fingerprints["genotypes"]["chr_prefix"] = genotypes.parts[0].chr_prefix
        fingerprints["genotypes"]["x_number"] = genotypes.numbering.x
        fingerprints["genotypes"]["build"] = genotypes.build or annotation.build

        kinship = None
        if donor_map:
            fingerprints["donor_map"] = mapped
            notes += donor_map.notes
        if options.kinship == "file":
            kinship = read_kinship(files.kinship, samples, genotypes)
            fingerprints["kinship"] = (
                describe_files(kinship.files) | {"given": str(kinship.files[0].resolve())}
                if kinship.files
                else describe_table(files.kinship)
            )
            notes += kinship.notes

        covariates = subjects.covariates(files.covariates, options)
        if tables := list_tables(files.covariates):
            fingerprints["covariates"] = describe_tables(tables)
        notes += dict.fromkeys(note for each in covariates for note in each.notes)
        # Only weights can say how little a donor with a few cells knows.
        everyone = subjects.every_donor and options.method == DEFAULT_METHOD
        cohorts = choose_cohorts(
            subjects.name, subjects.units, set(samples), covariates, options, everyone
        )
        genes = genotypes.numbering.applied(genes).sort_values("gene_id", ignore_index=True)
        genes = select_genes(genes, options, annotation.name, genotypes.numbering)
        known = [*(each.table for each in covariates if each.group is None), subjects.columns]
        if (genes["chromosome"][genes["problem"].isna()] == "X").any():
            genotypes = with_men_doubled(genotypes, samples, known)
        notes = [*genotypes.notes, *notes]
        sexes = stated_sexes(samples, genotypes, known)
        donors = Donors(subjects, covariates, cohorts)
        return cls(
            **vars(donors),
            options=with_own_stated(options, donors.covariate_names),
            files=files,
            bulk=annotation if isinstance(annotation, Phenotypes) else None,
            genotypes=genotypes,
            samples=samples,
            genes=genes,
            genes_name=annotation.name,
            notes=notes,
            fingerprints=fingerprints,
            kinship=kinship,
            sexes=sexes,
        )

    @cached_property
    def relatives(self) -> Relatives:
        return find_relatives(self.genotypes, self.samples, self.options.kinship, self.kinship)

    def regions(self) -> dict[str, IntArray]:
        """Return the stretches of each chromosome that the cis windows cover."""
        wanted = self.genes[self.genes["problem"].isna()]
        return {
            str(chromosome): merged_windows(
                genes["tss"].to_numpy(np.int64), self.options.window, genes["span"].to_numpy()
            )
            for chromosome, genes in wanted.groupby("chromosome")
        }

    def check(self) -> None:
        """Stop a run that has no variants, or some twice."""
        regions = self.regions()
        refuse_overlaps(self.genotypes.parts, regions)
        refuse_lost_reference_calls(self.genotypes, regions, list(self.samples.values()))
        self._find_a_variant(regions)
        if self.kinship:
            _ = self.relatives  # The genotypes may contradict the file.

    def _find_a_variant(self, regions: dict[str, IntArray]) -> None:
        columns, seen = np.arange(len(self.samples)), 0
        skipped: Counter[str] = Counter()
        for piece in self.genotypes.pieces(regions):
            for block in piece.read(list(self.samples.values())):
                seen += len(block.table)
                skipped.update(block.skipped["reason"])
                if (screen(block.values, columns, self.options.maf) == USABLE).any():
                    return
        if skipped and not seen:
            raise InputError(
                f"{self.genotypes.name}: every variant near the genes is left out "
                f"({', '.join(f'{reason}: {n:,}' for reason, n in skipped.items())}). Check the "
                "file, or give --keep-filtered or a lower --min-r2."
            )
        if seen:
            raise InputError(
                f"{self.genotypes.name}: none of the {seen:,} variants near the genes varies "
                f"enough among the {len(columns):,} donors, or is called in half of them. Check "
                f"the genotypes, or lower --maf from {self.options.maf}."
            )
        theirs = sorted(self.genotypes.chromosomes or ())[:5]
        raise InputError(
            f"{self.genotypes.name}: no variant lies within {self.options.window:,} bases of a "
            f"gene in {self.genes_name}. The genes are on chromosomes such as "
            + ", ".join(list(regions)[:5])
            + (f", and the variants on {', '.join(theirs)}" if theirs else "")
            + ". Check that both files cover the same chromosomes and build, or widen --window."
        )


@dataclass(frozen=True)
class PlannedScan:
    """What a command knows of its scan before any step runs, for other steps' checks."""

    folder: Folder
    options: Any  # those of `map`
    source: Store | Cells | None  # None for bulk phenotypes
    inputs: ScanInputs | None  # None if the folder's scan stays as it is


def scannable_store(folder: Folder) -> Store:
    """Return the store behind a folder's results."""
    store = Store(folder.fits_folder())
    if store.options["condition"] is not None:
        raise InputError(
            f"{store.folder.name}: `compare` fitted each donor once per condition, and a scan "
            "needs one fit per donor. Run `varqtl fit` with the condition as --by."
        )
    return store


def describe_tables(sources: list[Any]) -> dict[str, Any]:
    """Return one record of several tables. Each is `given` as a path, or as None if in memory."""
    if len(sources) == 1:
        return describe_table(sources[0])
    frames = [each for each in sources if isinstance(each, pd.DataFrame)]
    record = describe_objects(frames, [Path(each) for each in sources if isinstance(each, str)])
    paths = iter(record["paths"])
    record["given"] = [next(paths) if isinstance(each, str) else None for each in sources]
    return record

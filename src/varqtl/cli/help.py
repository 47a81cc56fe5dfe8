"""What `--help` says of each keyword of the API. Types and defaults come from the signatures."""

from varqtl.options import EXPORT_FORMATS, MODELS
from varqtl.traits.methods import METHODS

# The value's placeholder, the text, and optionally what happens where the default is None.
# "command.keyword" comes before "keyword".
HELP: dict[str, tuple[str, ...]] = {
    "out": ("DIR", "The folder to write."),
    "seed": ("N", "The seed of all random numbers."),
    "threads": ("N", "Threads in all.", "every core"),
    "scheduler": ("ADDRESS", "Run the partitions on this Dask scheduler."),
    "overwrite": ("", "Replace results that the folder holds from other inputs or options."),
    "categorical": ("A,B", "Confounders and covariates to read as categories."),
    "numeric": ("A,B", "Confounders and covariates to read as numbers."),
    # fit
    "donor": ("COL", "The column of the cells that names their donor."),
    "cell_metadata": ("FILE", "A table that adds columns to the cells, by barcode."),
    "confounders": ("A,B", "Technical columns of the cells, such as batch."),
    "size_factor": ("COL|sum", "Each cell's depth.", "sum, with 500 genes or more"),
    "layer": ("NAME|raw", "Where the raw counts are, if not in X."),
    "by": ("COL|none", "Fit each level of this column apart.", "cell_type, if present"),
    "model": ("|".join(MODELS), "With or without zero inflation."),
    "min_cells": ("N", "The fewest cells of a donor in a group."),
    "diagnostics": ("", "Also test each fit's goodness of fit and zero inflation."),
    # map
    "map.out": ("DIR", "Write here, not beside the fits; a second scan needs it."),
    "phenotypes": ("FILE", "Scan this bulk BED file in place of fits."),
    "genotypes": ("FILE", "VCF, BCF, PLINK or BGEN; repeat it for several files."),
    "genes": ("FILE", "Gene positions: GTF, GFF3, BED or a table."),
    "covariates": ("FILE", "A table of donor covariates, donors in rows or in columns."),
    "donor_covariates": ("A,B", "Columns of the cells that are constant within donors."),
    "traits": ("A,B", "The traits to test."),
    "window": ("BASES", "How far from the TSS to look."),
    "maf": ("FREQ", "The lowest minor allele frequency in a group."),
    "method": ("NAME", f"One of {', '.join(METHODS)}."),
    "test": ("summed|best", "A gene's evidence: all variants, favouring the TSS, or the best one."),
    "permutations": ("N", "The most per gene."),
    "pcs": ("N", "Principal components to adjust for.", "chosen from the data"),
    "contamination": (
        "SHARE",
        "The most soup and doublets to allow for; 0 for plates.",
        "measured, or else 0.08",
    ),
    "fdr": ("RATE", "The false discovery rate of hits."),
    "conditional": ("", "Also find each hit's independent signals."),
    "region": ("CHR[:FROM-TO]", "Scan only the genes whose TSS is there."),
    "gene_list": ("FILE|A,B", "Scan only these genes, by id or symbol."),
    "bgen_effect_allele": ("first|second", "The allele to count."),
    # control
    "control.out": ("DIR", "Write here, not into FOLDER."),
    "shuffles": ("N", "Repeats per gene; more give a finer rate."),
    # compare
    "condition": ("COL", "The column of the cells that names their condition."),
    "reference": ("LEVEL", "The condition that the others are compared with."),
    "no_report": ("", "Write the tables alone."),
    # export
    "format": ("A,B", f"Of {', '.join(EXPORT_FORMATS)}.", "all that FOLDER allows"),
    "export.out": ("DIR", "The folder to write.", "FOLDER/export"),
    "export.group": ("NAME", "Only this group; repeat it for several."),
    "export.traits": ("A,B", "Only these traits."),
    "export.genes": ("FILE", "Gene positions, for a BED file from fits that have no scan."),
    "export.overwrite": ("", "Replace files of the same names, and exports of other results."),
    "chr_prefix": ("", "Write chr1 for 1.", "in BED files, as the VCF does"),
    # power and simulate
    "trait": ("mean|dispersion", "The trait that the QTL changes."),
    "donors": ("N", "Donors."),
    "cells": ("N", "Cells per donor."),
    "effect": ("X", "Per minor allele, on the trait's log scale."),
    "power": ("X", "The power to reach, such as 0.8."),
    "molecules": ("X", "A gene's mean count per cell."),
    "dispersion": ("X", "A gene's dispersion."),
    "power.maf": ("FREQ", "The minor allele frequency."),
    "donor_sd": ("X", "The spread between donors, on the log scale."),
    "alpha": ("P", "The nominal p-value that counts as found."),
    "power.mean_effect": ("X", "What the allele of a dispersion QTL also does to the ln mean."),
    "total_cells": ("N", "With PILOT, the cells to split.", "donors × cells"),
    "simulate.genes": ("N", "Genes."),
    "variants": ("N", "Linked variants per gene."),
    "mean_qtls": ("N", "Genes with a mean QTL."),
    "dispersion_qtls": ("N", "Genes with a dispersion QTL."),
    "mean_effect": ("X", "Per allele, on the log scale."),
    "dispersion_effect": ("X", "Per allele, on the log scale."),
    "family": ("NAME", "gamma, point-gamma, lognormal, constant or rare-bursts."),
    "batches": ("N", "Batches, which cross donors."),
    "simulate.covariates": ("N", "Donor covariates, which change the mean."),
    "soup": ("SHARE", "The molecules that are loose RNA of the pool."),
    "doublets": ("SHARE", "The droplets that hold a second cell."),
    "pool_size": ("N", "The donors that share soup and doublets."),
}
# The options that may be given several times.
REPEATED = {"genotypes", "export.group"}

from dataclasses import replace

import pytest

from tests.readers.writers import EVERYWHERE, GENOTYPE_WRITERS, make_genotypes
from varqtl.errors import InputError
from varqtl.readers.genotypes import open_genotypes
from varqtl.readers.genotypes.checks import refuse_overlaps


def open_parts(tmp_path, form, *selections):
    variants, samples, dosages = make_genotypes()
    paths = []
    for i, (kind, rows) in enumerate(zip(["vcf", form], selections, strict=True)):
        (folder := tmp_path / str(i)).mkdir()
        paths.append(
            GENOTYPE_WRITERS[kind](variants.iloc[rows], samples, dosages[rows], folder=folder)
        )
    return open_genotypes(paths).parts


@pytest.mark.parametrize("form", ["vcf", "tbi", "bcf", "bed", "pgen", "bgen"])
@pytest.mark.parametrize("rows", [slice(4, 9), slice(4, None)])
def test_a_variant_in_two_files_is_refused(form, rows, tmp_path):
    with pytest.raises(InputError, match=r"1/g.*rs4 at 1:500, and so has.*0/g"):
        refuse_overlaps(open_parts(tmp_path, form, slice(5), rows), EVERYWHERE)


@pytest.mark.parametrize("form", ["vcf", "bed"])
def test_files_may_interleave(form, tmp_path):
    refuse_overlaps(open_parts(tmp_path, form, slice(0, 40, 2), slice(1, 40, 2)), EVERYWHERE)


@pytest.mark.parametrize("rows", [slice(5, 10), slice(10, 20)])
def test_chunks_and_chromosomes_are_not_read_to_be_compared(rows, tmp_path):
    parts = open_parts(tmp_path, "vcf", slice(5), rows)
    refuse_overlaps([replace(part, pieces=None) for part in parts], EVERYWHERE)

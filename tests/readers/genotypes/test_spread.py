import gzip

import numpy as np
import pytest

from tests.readers.writers import GENOTYPE_WRITERS, make_genotypes
from varqtl.readers.genotypes import bcf, lines, open_genotypes


@pytest.mark.parametrize("form", ["vcf", "gzip", "tbi", "bcf", "large bcf", "bed", "pgen", "bgen"])
def test_records_come_from_all_over_the_file_and_a_small_file_gives_all(
    form, tmp_path, monkeypatch
):
    variants, samples, dosages = make_genotypes(2000, 200)
    path = GENOTYPE_WRITERS[{"gzip": "vcf"}.get(form, form.split()[-1])](
        variants, samples, dosages, folder=tmp_path
    )
    if form == "gzip":
        monkeypatch.setattr(lines, "_CHUNK", 1 << 20)
        path.write_bytes(gzip.compress(path.read_bytes(), 1))
    if form == "large bcf":
        monkeypatch.setattr(bcf, "_MIN_INDEXED_BYTES", 0)
        monkeypatch.setattr(bcf, "_MIN_JUMPED_BYTES", 0)

    def rows(wanted):
        pieces = open_genotypes([path]).spread(wanted)
        blocks = [block for piece in pieces for block in piece.read(samples)]
        found = [int(name[2:]) for block in blocks for name in block.variants["variant"]]
        np.testing.assert_array_equal(np.vstack([b.dosages for b in blocks]), dosages[found])
        return np.array(found)

    assert np.bincount(rows(300) // 500) == pytest.approx([75] * 4, rel=0.35)
    assert sorted(rows(2600)) == list(range(2000))

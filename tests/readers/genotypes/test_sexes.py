import numpy as np
import pandas as pd
import pytest

from tests.readers.writers import read_genotypes, vcf_text
from varqtl.readers.genotypes import open_genotypes
from varqtl.readers.genotypes.sexes import with_men_doubled

SAMPLES = [f"s{i}" for i in range(30)]
MEN = np.arange(30) % 2 == 0


def read(tmp_path, n_variants, men=MEN, scale=1, sex=None):
    """Return dosages as read, the truth and the notes. The first variant is pseudoautosomal."""
    rng = np.random.default_rng(0)
    one, other = rng.random((2, n_variants, 30)) < rng.uniform(0.2, 0.9, (n_variants, 1))
    truth = one + np.where(men, one, other).astype(float)
    written = np.where(men, truth / 2 * scale, truth)
    truth[0] = written[0] = one[0]
    records = [
        f"X {2_000_000 + 10**6 * i} . A C DS {' '.join(map(str, row))}"
        for i, row in enumerate(written)
    ]
    (tmp_path / "g.vcf").write_text(vcf_text(SAMPLES, records))
    tables = [] if sex is None else [pd.DataFrame({"Sex": np.where(men, *sex)}, SAMPLES)]
    genotypes = open_genotypes([tmp_path / "g.vcf"])
    genotypes = with_men_doubled(genotypes, {sample: sample for sample in SAMPLES}, tables)
    return read_genotypes(genotypes)[1], truth, " ".join(genotypes.notes)


@pytest.mark.parametrize("scale", [1, 2])
@pytest.mark.parametrize("sex", [("M", "F"), (1, 2), (1, 0), (2.0, 1.0), ("male", "female")])
def test_sex_shows_the_men_on_a_short_x(sex, scale, tmp_path):
    dosages, truth, notes = read(tmp_path, 6, scale=scale, sex=sex)
    np.testing.assert_array_equal(dosages, truth)
    assert ("15 donors on X are doubled" in notes) == (scale == 1)


@pytest.mark.parametrize("scale", [1, 2])
@pytest.mark.parametrize("men", [MEN, MEN | True, MEN & False])
def test_a_long_x_shows_them_by_itself(men, scale, tmp_path):
    dosages, truth, _ = read(tmp_path, 150, men, scale)
    np.testing.assert_array_equal(dosages, truth)


def test_a_short_x_without_sex_says_what_is_unknown(tmp_path):
    assert "give a covariate named sex" in read(tmp_path, 6)[2]


def test_plink_marks_men_with_a_lone_dot(tmp_path):
    records = [f"X {at} . A C GT:DS .:0.3 .:0.7 .|.:1.2 1/1" for at in (100_000, 5_000_000)]
    (tmp_path / "g.vcf").write_text(vcf_text("abcd", records))
    dosages = read_genotypes(open_genotypes([tmp_path / "g.vcf"]))[1]
    np.testing.assert_allclose(dosages, [[0.3, 0.7, 1.2, 2], [0.6, 1.4, 1.2, 2]], rtol=1e-6)

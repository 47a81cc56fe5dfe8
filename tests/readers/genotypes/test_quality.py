import numpy as np
import pytest

from tests.readers import writers
from tests.readers.writers import make_genotypes, read_genotypes, vcf_text
from varqtl.errors import InputError
from varqtl.readers.genotypes import open_genotypes
from varqtl.readers.genotypes.blocks import highest_r2
from varqtl.readers.genotypes.checks import refuse_lost_reference_calls

# ALT, FILTER, INFO, and the reason to drop the variant.
RECORDS = [
    ("C", "PASS", "R2=0.3", ""),
    ("C", "PASS", "AF=0.1;R2=0.02", "below_min_r2"),
    ("C", ".", "DR2=1e-02;IMP", "below_min_r2"),
    ("C", ".", "INFO=0.29", "below_min_r2"),
    ("C", "PASS;GENOTYPED", "ER2=0.1;R2=.", ""),
    ("C", "LowQual", "R2=0.98", "failed_filter"),
    ("*", "PASS", ".", "spanning_deletion"),
]


@pytest.mark.parametrize("form", ["vcf", "pgen"])
def test_what_a_file_says_of_its_variants(form, tmp_path):
    lines = [f"1\t{i + 1}\tv{i}\tA\t{r[0]}\t.\t{r[1]}\t{r[2]}" for i, r in enumerate(RECORDS)]
    path, n = tmp_path / f"g.{form}", len(lines)
    if form == "vcf":
        path.write_text(vcf_text("abc", []) + "".join(f"{x}\tGT\t0/0\t0/1\t1/1\n" for x in lines))
    else:
        writers.write_plink2(make_genotypes()[0][:n], "abc", np.tile([0.0, 1, 2], (n, 1)), path)
        header = "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO"
        path.with_suffix(".pvar").write_text("\n".join([header, *lines]))
    kept, dosages, skipped = read_genotypes(open_genotypes([path]))
    assert list(kept["variant"]) == ["v0", "v4"]
    assert dosages.tolist() == [[0, 1, 2]] * 2
    assert list(skipped["reason"]) == [reason for *_, reason in RECORDS if reason]
    assert len(read_genotypes(open_genotypes([path], **writers.UNSCREENED))[0]) == n


def test_each_alt_has_its_own_quality(tmp_path):
    record = "1\t5\t.\tA\tC,*,G\t.\t.\tDR2=0.1,0.9,0.8\tGT\t0/1\t0/2\t3/3\n"
    (tmp_path / "g.vcf").write_text(vcf_text("abc", []) + record)
    kept, dosages, skipped = read_genotypes(open_genotypes([tmp_path / "g.vcf"]))
    assert (list(kept["alt"]), dosages.tolist()) == (["G"], [[0, 0, 2]])
    assert list(skipped["reason"]) == ["below_min_r2", "spanning_deletion"]


def test_dosages_show_a_quality_that_no_file_states(tmp_path):
    records = ["1 1 a A C DS" + " 0.2 0.22 0.24 ." * 3, "1 2 b A C DS" + " 0.02 0.9 1.95 ." * 3]
    (tmp_path / "g.vcf").write_text(vcf_text("abcdefghijkl", records))
    kept, _, skipped = read_genotypes(open_genotypes([tmp_path / "g.vcf"]))
    assert (list(kept["variant"]), list(skipped["reason"])) == (["b"], ["below_min_r2"])


@pytest.mark.parametrize("noise", [0.1, 0.4, 1, 3])
def test_the_estimate_bounds_the_true_r2_from_above(noise):
    rng = np.random.default_rng(0)
    genotypes = rng.binomial(2, 0.2, 20_000)
    signal = genotypes + rng.normal(0, noise, len(genotypes))
    posterior = [0.64, 0.32, 0.04] * np.exp(-0.5 * ((signal[:, None] - [0, 1, 2]) / noise) ** 2)
    dosages = posterior @ [0, 1, 2] / posterior.sum(axis=1)
    truth = np.corrcoef(dosages, genotypes)[0, 1] ** 2
    assert truth - 0.01 < highest_r2(dosages[None])[0] < truth + 0.1


@pytest.mark.parametrize("form", ["vcf", "bed"])
def test_lost_reference_calls_are_refused(form, tmp_path):
    variants, samples, dosages = make_genotypes(400)

    def check(values):
        path = writers.GENOTYPE_WRITERS[form](variants, samples, values, folder=tmp_path)
        refuse_lost_reference_calls(open_genotypes([path]), writers.EVERYWHERE, samples)

    check(dosages)
    merged = np.where(dosages == 0, np.nan, dosages)
    for values in (merged, 2 - merged):
        with pytest.raises(InputError, match=r"no 0/0 call for any sample.*--missing-to-ref"):
            check(values)
    with pytest.raises(InputError, match="no 0/0 call for '007',"):
        check(np.column_stack([merged[:, 0], dosages[:, 1:]]))

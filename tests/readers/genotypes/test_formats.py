import gzip
import logging
import pickle

import numpy as np
import pgenlib
import pyarrow as pa
import pytest
from bgen import BgenWriter

from tests.readers import writers
from tests.readers.writers import EVERYWHERE, GENOTYPE_WRITERS, make_genotypes, read_genotypes
from varqtl.errors import InputError
from varqtl.readers.genotypes import open_genotypes


@pytest.mark.parametrize("form", GENOTYPE_WRITERS)
def test_every_form_gives_the_same_dosages(form, tmp_path, capfd):
    variants, samples, dosages = make_genotypes()
    variants.loc[1, "variant"], variants.loc[3, "variant"] = ".", "rs2"
    path = GENOTYPE_WRITERS[form](variants, samples, dosages, folder=tmp_path)
    variants.loc[1, "variant"] = f"1_200_A_{variants.loc[1, 'alt']}"
    capfd.readouterr()
    genotypes = open_genotypes([path])
    assert genotypes.samples == samples
    assert genotypes.chromosomes in (None, {"1", "2", "22", "X"})

    regions = {
        "1": np.array([[200, 400], [901, 1000]]),
        "X": np.array([[1, 199]]),
        "5": np.empty((0, 2), int),
    }
    rows, columns = [1, 2, 3, 9, 30], [5, 0, 2]
    found, values, skipped = read_genotypes(genotypes, regions, [samples[i] for i in columns])
    assert found.to_dict("list") == variants.iloc[rows].to_dict("list")
    np.testing.assert_array_equal(values, dosages[np.ix_(rows, columns)])
    assert skipped.empty

    pieces = pickle.loads(pickle.dumps(genotypes.pieces(EVERYWHERE)))
    blocks = [block.dosages for piece in pieces for block in piece.read(samples)]
    np.testing.assert_array_equal(np.vstack(blocks), dosages)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("form", ["vcf", "tbi", "bcf", "bed", "pgen", "bgen"])
@pytest.mark.parametrize("lost", [5, 28])
def test_a_truncated_file_is_refused_at_once(form, lost, tmp_path):
    path = GENOTYPE_WRITERS[form](*make_genotypes(), folder=tmp_path)
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.raises(InputError, match=rf"{path.name}.*truncated"):
        open_genotypes([path])


def test_a_file_for_each_chromosome_in_any_format(tmp_path):
    variants, samples, dosages = make_genotypes()
    first = writers.write_vcf(variants[:20], samples, dosages[:20], tmp_path / "a.vcf")
    writers.write_plink1(variants[20:], samples[:0:-1], dosages[20:, :0:-1], tmp_path / "b.22.bed")
    genotypes = open_genotypes([first, tmp_path / "b.22"])
    assert genotypes.samples == samples[1:]
    assert [file.suffix for file in genotypes.files] == [".vcf", ".bed", ".bim", ".fam"]
    np.testing.assert_array_equal(read_genotypes(genotypes)[1], dosages[:, 1:])
    with pytest.raises(InputError, match="given twice"):
        open_genotypes([first, tmp_path / "b.22", first])


@pytest.mark.parametrize(
    "content", [b"gene,chrom\na,1\n", gzip.compress(b"1\t2\t3\n", mtime=0), b"\0" * 99]
)
def test_a_file_of_another_kind_is_refused(content, tmp_path):
    (tmp_path / "g.bed").write_bytes(content)
    with pytest.raises(InputError, match="is not VCF, BCF, PLINK"):
        open_genotypes([tmp_path / "g.bed"])


@pytest.mark.parametrize(
    ("form", "suffix"), [("bed", ".bim"), ("bed", ".fam"), ("pgen", ".pvar"), ("pgen", ".psam")]
)
def test_plink_tables_that_lost_a_line_are_refused(form, suffix, tmp_path):
    path = GENOTYPE_WRITERS[form](*make_genotypes(), folder=tmp_path)
    lines = path.with_suffix(suffix).read_text().splitlines(keepends=True)
    path.with_suffix(suffix).write_text("".join(lines[:3] + lines[4:]))
    with pytest.raises(InputError, match=path.name):
        open_genotypes([path])
    path.with_suffix(suffix).unlink()
    with pytest.raises(InputError, match=f"has no g{suffix}"):
        open_genotypes([path])


def test_plink_ids_that_repeat_take_their_family(tmp_path):
    variants, _, dosages = make_genotypes(n_samples=3)
    variants.loc[0, "alt"] = "0"
    path = writers.write_plink1(variants, list("abc"), dosages, tmp_path / "g.bed")
    path.with_suffix(".fam").write_text("a 1 0 0 0 0\nb 1 0 0 0 0\nb 2 0 0 0 0\n")
    genotypes = open_genotypes([path])
    assert genotypes.samples == ["a_1", "b_1", "b_2"]
    assert read_genotypes(genotypes)[2][["variant", "reason"]].to_numpy().tolist() == [
        ["rs0", "no_alt"]
    ]


def test_a_bim_may_list_further_alleles(tmp_path):
    variants, samples, dosages = make_genotypes()
    variants.loc[0, "alt"] += ",TT"
    path = writers.write_plink1(variants, samples, dosages, tmp_path / "g.bed")
    found, values, _ = read_genotypes(open_genotypes([path]))
    assert found["alt"][1] == "TT"
    np.testing.assert_array_equal(np.delete(values, 1, axis=0), dosages)


def test_plink2_dosages_and_further_alleles(tmp_path):
    variants = make_genotypes(4)[0][:2]
    path = writers.write_plink2(
        variants, list("ab"), np.array([[0.25, 2], [1.5, 0]]), tmp_path / "g.pgen"
    )
    assert read_genotypes(open_genotypes([path]))[1].tolist() == [[0.25, 2], [1.5, 0]]

    with pgenlib.PgenWriter(bytes(path), 3, 2, allele_ct_limit=3) as file:
        file.append_alleles(np.int32([1, 2, 2, 2, -9, -9]), allele_ct=3)
        file.append_alleles(np.int32([0, 1, 1, 1, 0, 0]), allele_ct=2)
    writers.write_plink2_tables(variants.assign(alt=["C,G", "T"]), list("abc"), path)
    found, dosages, _ = read_genotypes(open_genotypes([path]))
    assert list(found["alt"]) == ["C", "G", "T"]
    np.testing.assert_array_equal(dosages, [[1, 0, np.nan], [1, 2, np.nan], [1, 2, 0]])


def test_bgen_ploidy_phase_alleles_and_sample_file(tmp_path):
    path, nan = tmp_path / "g.bgen", np.nan
    with BgenWriter(path, 2) as file:
        haploid = np.array([[0.2, 0.8, nan], [0, 0.6, 0.4]])
        file.add_variant("a", ".", "X", 1, ["A", "C"], haploid, ploidy=np.uint8([1, 2]))
        phased = np.array([[1, 0, 0, 1], [0.2, 0.8, 0, 1]])
        file.add_variant("b", "b", "X", 2, ["A", "C"], phased, phased=True)
        file.add_variant("c", "c", "X", 3, ["A", "C", "G"], np.eye(6)[[3, 2]])  # AG and CC
    with pytest.raises(InputError, match=r"no sample ids.*g\.sample"):
        open_genotypes([path])
    path.with_suffix(".sample").write_text("ID_1 ID_2 missing\n0 0 0\nf 007 0\nf NA 0\n")
    genotypes = open_genotypes([path])
    found, dosages, _ = read_genotypes(genotypes)
    assert (genotypes.samples, list(found["variant"])) == (["007", "NA"], list("abcc"))
    np.testing.assert_allclose(dosages, [[1.6, 1.4], [1, 1.8], [0, 2], [1, 0]], atol=1e-6)
    found, flipped, _ = read_genotypes(open_genotypes([path], bgen_effect_allele="first"))
    assert found.loc[0, ["ref", "alt"]].tolist() == ["C", "A"]
    np.testing.assert_allclose(flipped[:2], 2 - dosages[:2], atol=1e-6)


def test_impossible_bgen_probabilities_are_refused(tmp_path, monkeypatch):
    with BgenWriter(path := tmp_path / "g.bgen", 1, samples=["a"], compression=None) as file:
        file.add_variant("v", "v", "1", 1, ["A", "C"], np.array([[1.0, 0, 0]]))
    path.write_bytes(path.read_bytes()[:-1] + b"\xff")
    monkeypatch.setattr(logging.root, "handlers", [])
    with pytest.raises(InputError, match="corrupt"):
        read_genotypes(open_genotypes([path]))
    assert logging.root.handlers == []


def test_a_sample_file_that_contradicts_its_bgen_is_refused(tmp_path):
    variants, samples, dosages = make_genotypes()
    path = writers.write_bgen(variants, samples, dosages, tmp_path / "g.bgen")
    for listed, message in [(samples[::-1], "another order"), (samples[1:], "lists 6 samples")]:
        path.with_suffix(".sample").write_text("ID x\n0 0\n" + "".join(f"{s} 0\n" for s in listed))
        with pytest.raises(InputError, match=message):
            open_genotypes([path])


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("plink1/example.bed", "plink2/example.pgen"),
        ("plink1/example.bed", "bgen/example.bgen"),
        ("plink1/sim_10pct_missing.bed", "plink1/sim_10pct_missing.vcf"),
        ("vcf/sample.vcf.gz", "vcf/sample.bcf"),
    ],
)
def test_real_forms_agree(one, other, data):
    left, right = (
        read_genotypes(open_genotypes([data / "formats" / name], bgen_effect_allele="first"))
        for name in (one, other)
    )
    assert left[0].to_dict("list") == right[0].to_dict("list")
    np.testing.assert_array_equal(left[1], right[1])


def test_any_table_of_plink2_names_its_genotypes(tmp_path):
    study = make_genotypes()
    pgen = writers.write_plink2(*study, tmp_path / "g.pgen")
    pvar, zst = tmp_path / "g.pvar", tmp_path / "g.pvar.zst"
    zst.write_bytes(pa.compress(pvar.read_bytes(), "zstd", asbytes=True))
    pvar.unlink()
    np.testing.assert_array_equal(read_genotypes(open_genotypes([zst]))[1], study[2])
    zst.unlink()
    writers.write_plink1(*study, tmp_path / "g.bed").unlink()
    for name in ("g.bim", "g.fam"):
        assert open_genotypes([tmp_path / name]).files[0] == pgen


@pytest.mark.parametrize(
    "pvar",
    [
        "1\ta\t5\tG\tA\n1\tb\t6\tT\tC\n",
        "1 a 0 5 G A\n1 b 0 6 T C\n",
        "#CHROM POS ID REF ALT INFO\n1 5 a A G .\n1  6 b C T PR\n",
        "#CHROM\tPOS\tID\tREF\tALT\tINFO\n1\t5\ta\tA\tG\tN=a b\n1\t6\tb\tC\tT\t.\n",
    ],
)
def test_every_layout_of_plinks_variants(pvar, tmp_path):
    variants, samples, dosages = make_genotypes()
    path = writers.write_plink2(variants[:2], samples, dosages[:2], tmp_path / "g.pgen")
    path.with_suffix(".pvar").write_text(pvar)
    found, read, _ = read_genotypes(open_genotypes([path]))
    assert found.to_numpy().tolist() == [["a", "1", 5, "A", "G"], ["b", "1", 6, "C", "T"]]
    np.testing.assert_array_equal(read, dosages[:2])


@pytest.mark.parametrize("form", ["bed", "bgen"])
def test_the_prefix_chr_is_remembered(form, tmp_path):
    variants, *rest = make_genotypes()
    for prefix in ("", "chr"):
        named = variants.assign(chromosome=prefix + variants["chromosome"])
        path = GENOTYPE_WRITERS[form](named, *rest, folder=tmp_path)
        assert open_genotypes([path]).parts[0].chr_prefix == bool(prefix)


def test_a_pattern_finds_the_files_and_passes_over_what_lies_beside_them(tmp_path):
    variants, samples, dosages = make_genotypes()
    writers.compress(writers.write_vcf(variants[:10], samples, dosages[:10], tmp_path / "chr1.vcf"))
    (tmp_path / "chr1.vcf").unlink()
    writers.write_plink1(variants[10:], samples, dosages[10:], tmp_path / "chr2.bed")
    for given in ([tmp_path / "chr*"], sorted(tmp_path.iterdir())):
        np.testing.assert_array_equal(read_genotypes(open_genotypes(given))[1], dosages)
    with pytest.raises(InputError, match=r"other\*: no such file"):
        open_genotypes([tmp_path / "other*"])


def test_one_sample_file_serves_all_bgen_files(tmp_path):
    paths = [tmp_path / f"chr{chromosome}.bgen" for chromosome in "12"]
    for path in paths:
        with BgenWriter(path, 2) as file:
            file.add_variant("v", "v", path.stem, 1, ["A", "C"], np.eye(3)[:2])
    (tmp_path / "study.sample").write_text("ID_1 ID_2\n0 0\na a\nb b\n")
    genotypes = open_genotypes(paths)
    assert genotypes.samples == ["a", "b"]
    assert tmp_path / "study.sample" in genotypes.files
    (tmp_path / "other.sample").write_text("ID_1 ID_2\n0 0\nb b\na a\n")
    with pytest.raises(InputError, match=r"other\.sample.*study\.sample.*--genotypes"):
        open_genotypes(paths)
    assert open_genotypes([*paths, tmp_path / "other.sample"]).samples == ["b", "a"]

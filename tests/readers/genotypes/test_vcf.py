import gzip
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pysam
import pytest

from tests.readers import writers
from tests.readers.writers import GENOTYPE_WRITERS, make_genotypes, mutate, read_genotypes, vcf_text
from varqtl.errors import InputError
from varqtl.readers.files import BGZF_END, reading
from varqtl.readers.genotypes import bcf, open_genotypes
from varqtl.readers.genotypes.lines import LineRange

nan = np.nan
CASES = [
    ("C GT 0/1 ./1 1|1", [[1, nan, 2]]),
    ("C GT 1 0 .", [[2, 0, nan]]),
    ("C,G GT 0/2 1/2 2", [[0, 1, 0], [1, 1, 2]]),
    ("C GT:DP 0/1:3 1/1 ./.:.", [[1, 2, nan]]),
    ("C DS 0.25 . 1.5e-1", [[0.25, nan, 0.15]]),
    ("C GT:DP:DS 0/1:9:0.75 1/1 ./.:.:0.5", [[0.75, 2, 0.5]]),
    ("C GT:DS 1:0.75 .:0.5 0/1:0.75", [[1.5, 1, 0.75]]),
    ("C GT:DS 1:1.75 0:0.5 1/1:2.001", [[1.75, 0.5, 2]]),
    ("C,G GT:DS 1/2:0.75,1 0/2:. 0/1:0.5", [[0.75, 0, 1], [1, 1, 0]]),
    ("C GT 0/0/1/1 1/1 0/0", [[1, 2, 0]]),
    ("C HDS 0.25,0.5 0.75 .", [[0.75, 1.5, nan]]),
    ("C GT:HDS 0|0:0.4,0.4 0:0.25 1|1:.", [[0.8, 0.5, 2]]),
    ("C GT:HDS:DS 0|0:0,0:0.25 1|1:1,1:2 0|1:0,1:1", [[0.25, 2, 1]]),
    ("C GT:DS .:0.3 .:0.7 .|.:1.2", [[0.3, 0.7, 1.2]]),
]


def write(tmp_path, *records):
    lines = [f"1 {i + 1} . A {record}" for i, record in enumerate(records)]
    (tmp_path / "g.vcf").write_text(vcf_text(list("abc"), lines))
    return tmp_path / "g.vcf"


@pytest.mark.parametrize("form", ["vcf", "bcf", "windows", "gzip"])
def test_calls_and_dosages(form, tmp_path):
    path = write(tmp_path, *(record for record, _ in CASES), ". GT 0/0 0/0 0/0", "C DP 1 2 3")
    if form == "bcf":
        path = writers.to_bcf(path, index=False)
    elif form == "windows":
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n").rstrip())
    elif form == "gzip":
        path.write_bytes(gzip.compress(path.read_bytes()))
    variants, dosages, skipped = read_genotypes(open_genotypes([path]))
    np.testing.assert_allclose(dosages, [row for _, rows in CASES for row in rows], rtol=1e-6)
    assert list(variants["variant"][2:4]) == ["1_3_A_C", "1_3_A_G"]
    assert list(skipped["reason"]) == ["no_alt", "no_genotypes"]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ("C GT 0/1 0/1", "one entry for each sample"),
        ("C GT 0/1 0/1 0/1 0/1", "one entry for each sample"),
        ("C GT 0/1 0/2 0/1", "genotype"),
        ("C GT 0/1 0/x 0/1", "genotype"),
        ("C DS 0 2.5 1", "dosage"),
        ("C DS 0 0,5 1", "dosage"),
        ("C HDS 0,0 0,1.5 1,1", "dosage"),
        ("C", "too few columns"),
    ],
)
def test_a_damaged_record_stops_the_reading(record, message, tmp_path):
    path = write(tmp_path, CASES[0][0], record, CASES[0][0])
    with pytest.raises(InputError, match=rf"g\.vcf: the record that begins '1 2 \.'.*{message}"):
        read_genotypes(open_genotypes([path]))


@pytest.mark.parametrize(
    ("samples", "records", "message"),
    [
        (["a", "a"], ["1 1 . A C GT 0 0"], "duplicate sample ids"),
        (["a"], [], "no variants"),
        ([], ["1 1 . A C"], "no samples"),
    ],
)
def test_a_useless_file_is_refused(samples, records, message, tmp_path):
    (tmp_path / "g.vcf").write_text(vcf_text(samples, records))
    with pytest.raises(InputError, match=message):
        open_genotypes([tmp_path / "g.vcf"])


@pytest.fixture
def many_pieces(monkeypatch):
    monkeypatch.setattr("varqtl.readers.genotypes.lines._MIN_RANGE", 1000)
    monkeypatch.setattr(bcf, "_MIN_INDEXED_BYTES", 0)
    variants, samples, dosages = make_genotypes(2000, 100)
    return variants.assign(position=variants["position"] * 100), samples, dosages


@pytest.mark.parametrize("form", ["vcf", "bgzf", "tbi", "csi", "bcf"])
def test_pieces_cover_each_variant_once(form, many_pieces, tmp_path):
    variants, _, dosages = many_pieces
    genotypes = open_genotypes([GENOTYPE_WRITERS[form](*many_pieces, folder=tmp_path)])
    assert genotypes.notes == []
    n_pieces = len(genotypes.pieces(writers.EVERYWHERE))
    assert n_pieces > 5
    np.testing.assert_array_equal(read_genotypes(genotypes)[1], dosages)
    for row in np.random.default_rng(0).integers(len(variants), size=3 if form == "vcf" else 15):
        chromosome, position = variants.loc[row, ["chromosome", "position"]]
        regions = {chromosome: np.array([[position, position]])}
        np.testing.assert_array_equal(read_genotypes(genotypes, regions)[1], dosages[[row]])
        assert form in ("vcf", "bgzf") or len(genotypes.pieces(regions)) <= 2


@pytest.mark.parametrize("form", ["tbi", "csi", "bcf"])
@pytest.mark.parametrize("fault", ["stale", "broken"])
def test_a_bad_index_loses_nothing(form, fault, many_pieces, tmp_path):
    variants, samples, dosages = many_pieces
    GENOTYPE_WRITERS[form](variants[:1500], samples, dosages[:1500], folder=tmp_path)
    (index,) = tmp_path.glob("*i")
    old = index.read_bytes()
    path = GENOTYPE_WRITERS[form](*many_pieces, folder=tmp_path)
    index.write_bytes(old if fault == "stale" else old[:50])
    genotypes = open_genotypes([path])
    assert "does not fit" in genotypes.notes[0]
    assert genotypes.chromosomes is None
    np.testing.assert_array_equal(read_genotypes(genotypes)[1], dosages)


@pytest.mark.parametrize("form", ["tbi", "bcf"])
def test_late_damage_never_gives_a_shorter_table(form, many_pieces, tmp_path, capfd):
    path = GENOTYPE_WRITERS[form](*many_pieces, folder=tmp_path)
    data = bytearray(path.read_bytes())
    data[len(data) * 2 // 3] ^= 0xFF
    path.write_bytes(data)
    with pytest.raises(InputError, match="corrupt"):
        read_genotypes(open_genotypes([path]))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("form", ["vcf", "bgzf", "tbi", "csi"])
@pytest.mark.parametrize("order", [1, -1])
def test_files_joined_end_to_end_need_the_same_samples(form, order, many_pieces, tmp_path):
    variants, samples, dosages = many_pieces
    a = writers.write_vcf(variants[:1000], samples, dosages[:1000], tmp_path / "a.vcf")
    b = writers.write_vcf(variants[1000:], samples[::order], dosages[1000:], tmp_path / "b.vcf")
    (path := tmp_path / "g.vcf").write_bytes(a.read_bytes() + b.read_bytes())
    if form != "vcf":
        path = writers.compress(path, index=form != "bgzf", csi=form == "csi")
    last = {"X": np.full((1, 2), variants["position"].iloc[-1])}
    if order == 1:
        np.testing.assert_array_equal(read_genotypes(open_genotypes([path]))[1], dosages)
    else:
        with pytest.raises(InputError, match="second #CHROM line"):
            read_genotypes(open_genotypes([path]), last)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(
    ("record", "losses"),
    [
        ("GT 0/0 1/1 0/1", [1, 2, 3]),
        ("GT 1 0/0 0/1", [2]),
        ("GT 0/0 0/1 1", []),
        ("GT:DP 0/0:10 0/1:12 0/1:9", [1, 2, 4]),
        ("GT:DS 0/0:0.01 0/1:1.00 0/1:0.98", [1, 2, 3, 4, 5, 7]),
        ("GT:DS 0/0:0 0/1:1.25 0/1:1", [1, 2]),
    ],
)
def test_a_cut_in_the_last_entry_differs_from_a_missing_newline(
    record, losses, compressed, tmp_path
):
    path = write(tmp_path, f"C {record}", f"C {record}")
    text, whole = path.read_bytes().rstrip(), read_genotypes(open_genotypes([path]))[1]
    pack = gzip.compress if compressed else bytes
    path.write_bytes(pack(text))
    np.testing.assert_array_equal(read_genotypes(open_genotypes([path]))[1], whole)
    for lost in losses:
        path.write_bytes(pack(text[:-lost]))
        with pytest.raises(InputError, match="truncated"):
            open_genotypes([path])


@pytest.mark.parametrize("compressed", [False, True])
def test_a_cut_shows_in_records_longer_than_a_block(compressed, tmp_path):
    path = writers.write_vcf(*make_genotypes(8, 40_000), tmp_path / "g.vcf")
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(InputError, match="looks truncated"):
        open_genotypes([writers.compress(path, index=False) if compressed else path])


def test_data_that_cannot_be_inflated_is_bad_input(tmp_path):
    path = tmp_path / "damaged.gz"
    path.write_bytes(BGZF_END[:18] + b"\xff" * 100)
    with pytest.raises(InputError, match="truncated, corrupt"), reading(path, "VCF"):
        list(LineRange(path, True, 0, path.stat().st_size).chunks(100))


def test_ranges_of_any_size_give_each_line_once(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "lines"
    for _ in range(200):
        text = bytes(rng.choice(list(b"abc\n"), 40).tolist()) + b"end"
        path.write_bytes(text)
        cuts = [0, *sorted(set(rng.integers(1, len(text), 8).tolist())), len(text)]
        ranges = [LineRange(path, False, *cuts[i : i + 2]) for i in range(len(cuts) - 1)]
        chunks = [bytes(c) for lines in ranges for c in lines.chunks(int(rng.integers(1, 9)))]
        assert b"".join(chunks) == text + b"\n"
        assert all(chunk.endswith(b"\n") for chunk in chunks if chunk)


def test_a_mutated_index_changes_no_result(tmp_path):
    study = make_genotypes()
    path = GENOTYPE_WRITERS["tbi"](*study, folder=tmp_path)
    index, rng = Path(f"{path}.tbi"), np.random.default_rng(0)
    original = gzip.decompress(index.read_bytes())
    for _ in range(60):
        index.write_bytes(gzip.compress(mutate(original, rng, b"\0\1\x7f\xff")))
        np.testing.assert_array_equal(read_genotypes(open_genotypes([path]))[1], study[2])


def plain_calls(line):
    """Decode one record of calls by regular expression, or return None if it is malformed."""
    fields = line.removesuffix("\t").split("\t")
    calls = [re.fullmatch(r"[/|]?((\d+|\.)([/|](\d+|\.))*)(:.*)?", f) for f in fields]
    if len(calls) != 3 or not all(calls):
        return None
    alleles = [[nan if a == "." else int(a) for a in re.split("[/|]", call[1])] for call in calls]
    return None if any(a > 1 for row in alleles for a in row) else [2 * np.mean(a) for a in alleles]


def test_mutated_calls_are_decoded_rightly_or_refused(tmp_path):
    rng, path = np.random.default_rng(0), write(tmp_path, "C GT X", CASES[0][0])
    template, n_read = path.read_text(), 0
    for _ in range(400):
        line = mutate(b"0/1\t1|1\t./0", rng, b"012./|:\tx").decode()
        path.write_text(template.replace("X", line))
        genotypes = open_genotypes([path])
        if (expected := plain_calls(line)) is None:
            with pytest.raises(InputError):
                read_genotypes(genotypes)
        else:
            np.testing.assert_allclose(read_genotypes(genotypes)[1][0], expected, rtol=1e-6)
            n_read += 1
    assert n_read > 30


def test_a_mutated_file_is_read_or_refused(tmp_path):
    rng, path = np.random.default_rng(0), write(tmp_path, *(record for record, _ in CASES))
    original, n_refused = path.read_bytes(), 0
    for _ in range(300):
        path.write_bytes(mutate(original, rng, b"\t\n\r#,:./|-019e\0\xff"))
        try:
            genotypes = open_genotypes([path])
            pieces = genotypes.pieces(writers.EVERYWHERE)
            blocks = [block for piece in pieces for block in piece.read(genotypes.samples)]
        except InputError:
            n_refused += 1
            continue
        assert not any(((block.dosages < 0) | (block.dosages > 2)).any() for block in blocks)
    assert 0 < n_refused < 300


def with_htslib(path):
    rows = []
    for record in pysam.VariantFile(path):
        for allele in range(1, len(record.alts or ()) + 1 if record.chrom != "<1>" else 0):
            calls = [sample.get("GT") or (None,) for sample in record.samples.values()]
            row = [nan if None in call else 2 * call.count(allele) / len(call) for call in calls]
            if "DS" in record.format and len(record.alts) == 1:
                row = [sample["DS"] for sample in record.samples.values()]
            rows.append(row)
    return np.array(rows, float)


@pytest.mark.parametrize(
    "name",
    [
        "sample.vcf.gz",
        "chr22.vcf.gz",
        "1000g_phase1_GT_DS_GL.vcf",
        "dosage_10markers.vcf.gz",
        "genotype_10markers.missingness.vcf.gz",
        "panel_with_haploid_sample.vcf",
    ],
)
def test_real_files_read_as_htslib_reads_them(name, data, tmp_path):
    path = data / "formats/vcf" / name
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as source:
        (tmp_path / "plain.vcf").write_bytes(source.read())
    dosages = read_genotypes(open_genotypes([path], **writers.UNSCREENED))[1]
    np.testing.assert_allclose(dosages, with_htslib(tmp_path / "plain.vcf"), rtol=1e-6)


def test_a_real_chromosome_with_and_without_its_index(data, tmp_path):
    path = data / "geuvadis_chr22/genotypes.chr22.vcf.gz"
    genotypes, regions = open_genotypes([path]), {"22": np.array([[20_000_000, 22_000_000]])}
    assert (genotypes.build, genotypes.chromosomes) == ("GRCh37", {"22"})
    assert len(genotypes.pieces(regions)) < 6 < 24 < len(genotypes.pieces(writers.EVERYWHERE))
    variants, dosages, _ = read_genotypes(open_genotypes([shutil.copy(path, tmp_path)]))
    assert dosages.shape == (85_485, 358)
    inside = variants["position"].between(20_000_000, 22_000_000).to_numpy()
    found, values, _ = read_genotypes(genotypes, regions)
    pd.testing.assert_frame_equal(found, variants[inside].reset_index(drop=True))
    np.testing.assert_array_equal(values, dosages[inside])
    with pysam.TabixFile(str(path)) as file:
        lines = [line.split("\t", 9)[9] for line in file.fetch("chr22", 19_999_999, 22_000_000)]
    assert values.sum(axis=1).tolist() == [line.count("1") for line in lines]


@pytest.mark.parametrize("form", ["vcf", "tbi", "bcf"])
@pytest.mark.parametrize(("last", "expected"), [("26", ["X", "X", "MT"]), ("27", ["23", "25"])])
def test_plinks_numbers_for_chromosomes(last, expected, form, tmp_path, monkeypatch):
    monkeypatch.setattr(bcf, "_MIN_INDEXED_BYTES", 0)
    contigs, path = ["23", "25", last], tmp_path / "g.vcf"
    meta = ["##source=PLINKv1.90", *(f"##contig=<ID={contig}>" for contig in contigs)]
    path.write_text(vcf_text(["a"], [f"{contig} 5 . A C GT 0/1" for contig in contigs], meta))
    path = {"vcf": Path, "tbi": writers.compress, "bcf": writers.to_bcf}[form](path)
    regions = dict.fromkeys(["X", "MT", "23", "25"], np.array([[1, 9]]))
    assert list(read_genotypes(open_genotypes([path]), regions)[0]["chromosome"]) == expected

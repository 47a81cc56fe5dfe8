import numpy as np
import pandas as pd
import pysam
import pytest

import varqtl
from tests.readers import writers
from varqtl.readers.genome import HUMAN, Numbering, find_numbering, plain_chromosome
from varqtl.readers.genotypes import open_genotypes
from varqtl.readers.genotypes.blocks import EVERYWHERE

MB = 1_000_000


def genome(autosomes, **more):
    """Autosomes of 50 Mb; and others, with `_30` for chromosome 30."""
    others = {name.lstrip("_"): int(length * MB) for name, length in more.items()}
    return {str(number + 1): 50 * MB for number in range(autosomes)} | others


def test_chromosome_names():
    names = ["chr1", "01", 22, "Chr23", "x", "chrM", "MT", "NC_000010.11", "PAR1", "GL000192.1"]
    assert {HUMAN(name) for name in (22.0, "2.2E+01")} == {"22"}
    expected = ["1", "1", "22", "X", "X", "MT", "MT", "10", "X", "GL000192.1"]
    assert [HUMAN(name) for name in names] == expected
    assert [plain_chromosome(name) for name in ("chr23", "NC_000023.11")] == ["23", "X"]
    assert [HUMAN(25), HUMAN(25, plink=True), Numbering(None)(25, plink=True)] == ["25", "X", "25"]
    assert [Numbering(30)(n, plink=True) for n in (23, 30, 31, 33)] == ["23", "X", "Y", "MT"]


SPECIES = {
    "human": (genome(22, X=155), genome(22, _23=155, _24=28, _25=155, _26=0.016), 23),
    "human, genes numbered too": (genome(22, _23=155, _26=0.016), genome(22, _23=155, _25=2), 23),
    "human, a few genes on 23": ({"23": 20 * MB}, genome(22, X=155), 23),
    "human, unplaced variants on 99": (genome(22, X=155), genome(22, _23=155, _99=1), 23),
    "human, X renamed but not Y": (genome(22, X=155), genome(22, X=155, _24=28, _25=2), 23),
    "mouse, coded as human": (genome(19, X=170), genome(19, _23=170), 23),
    "mouse, coded as mouse": (genome(19, X=170), genome(19, _20=170, _23=0.016), 20),
    "mouse, no gene on 19": (genome(18, X=170), genome(19, _23=170), 23),
    "cattle": (genome(29, X=139), genome(29, X=139), None),
    "cattle, coded as cattle": (genome(29, X=139), genome(29, _30=139), 30),
    "cattle, no gene on 29": (genome(28, X=139), genome(29), None),
    "cattle, genes cut to 22 and X": (genome(22, X=139), genome(29), None),
    "cattle, one file of genotypes": (genome(29, X=139), {"23": 50 * MB}, None),
    "sheep, genes of one chromosome": ({"23": MB}, genome(26), None),
    "zebrafish": (genome(25), {"23": 0}, None),
    "zebrafish, genes of one chromosome": ({"23": MB}, genome(25), None),
    "medaka": (genome(24), genome(24), None),
    "23 autosomes and X": ({"23": MB}, genome(23, X=150), None),
}


@pytest.mark.parametrize("species", SPECIES)
def test_the_files_show_the_number_of_x(species):
    genes, variants, x = SPECIES[species]
    assert find_numbering(genes, variants) == Numbering(x)


def test_a_human_build_settles_it():
    assert find_numbering({"25": MB}, {"27": MB}, "GRCh38") == HUMAN


def _as_vcf(change):
    return lambda *data: change(writers.write_vcf(*data))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("g.bed", writers.write_plink1),
        ("g.pgen", writers.write_plink2),
        ("g.bgen", writers.write_bgen),
        ("g.vcf", writers.write_vcf),
        ("g.vcf", _as_vcf(writers.compress)),
    ],
)
@pytest.mark.parametrize(
    ("written", "read"),
    [("1 23 29 Y", "1 23 29 Y"), ("1 22 23 24", "1 22 X Y")],
)
def test_every_format_follows_the_one_rule(name, write, written, read, tmp_path):
    variants, samples, dosages = writers.make_genotypes()
    variants["chromosome"] = np.repeat(written.split(), 10).astype(object)
    genotypes = open_genotypes([write(variants, samples, dosages, tmp_path / name)])
    regions = dict.fromkeys(read.split(), EVERYWHERE.get(""))
    found = writers.read_genotypes(genotypes, regions)[0]
    assert list(found["chromosome"]) == list(np.repeat(read.split(), 10))


def scan(folder, chromosomes, start, write, name, **options):
    """Each chromosome has a gene, and its own ten variants at the same positions."""
    rng = np.random.default_rng(0)
    variants = writers.make_genotypes()[0]
    variants["chromosome"] = np.repeat(chromosomes, 10).astype(object)
    variants["position"] += start
    samples = [f"s{number}" for number in range(40)]
    dosages = rng.binomial(2, 0.4, (40, 40)).astype(np.float32)
    genes = pd.DataFrame(
        {"#chr": chromosomes, "start": start, "end": start + 1, "id": list("abcd")}
    )
    bed = genes.join(pd.DataFrame(rng.normal(size=(4, 40)), columns=samples))
    bed.to_csv(folder / "p.bed", sep="\t", index=False)
    files = {
        "phenotypes": folder / "p.bed",
        "genotypes": write(variants, samples, dosages, folder / name),
    }
    return varqtl.map(**files, out=folder / "out", permutations=20, no_report=True, **options)


def test_a_gene_of_cattle_keeps_to_its_own_chromosome(tmp_path):
    results = scan(tmp_path, ["23", "24", "25", "26"], MB, writers.write_plink1, "g.bed")
    assert list(results.qtls["chromosome"]) == ["23", "24", "25", "26"]
    assert set(results.qtls["n_variants"]) == {10}
    assert "read as an autosome" in results.summary()


@pytest.mark.parametrize(("last", "gene"), [("29", "23"), ("1", "X")])
def test_a_region_is_read_by_the_same_rule(last, gene, tmp_path):
    results = scan(tmp_path, ["2", "3", "23", last], MB, writers.write_plink1, "g.bed", region="23")
    assert list(results.qtls.dropna(subset="variant")["chromosome"]) == [gene]


@pytest.mark.parametrize(
    ("start", "index"), [(2**29 - 2000, "tbi"), (2**29 - 500, "csi"), (5 * 10**9, "csi")]
)
def test_exports_of_long_chromosomes_are_indexed(start, index, tmp_path):
    results = scan(tmp_path, ["1A", "1B", "2A", "2B"], start, writers.write_vcf, "g.vcf")
    (file,) = varqtl.export(results, format="sumstats")["file"]
    with pysam.TabixFile(file, index=f"{file}.{index}") as table:
        rows = [row.split("\t") for row in table.fetch("2A")]
    assert [int(row[2]) - start for row in rows] == list(range(100, 1001, 100))

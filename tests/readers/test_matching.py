import shutil

import pandas as pd
import pytest

from tests.readers.writers import make_genotypes, vcf_text, write_plink1
from varqtl.errors import InputError
from varqtl.readers.genes import locate_genes
from varqtl.readers.genome import declared_build
from varqtl.readers.genotypes import open_genotypes
from varqtl.readers.matching import check_builds, match_donors


def vcf(tmp_path, samples=("a",), meta=()):
    record = "1 5 . A C GT " + "0/1 " * len(samples)
    (tmp_path / "g.vcf").write_text(vcf_text(samples, [record], meta))
    return open_genotypes([tmp_path / "g.vcf"])


def gene_at(tss, tmp_path, comment=""):
    (tmp_path / "genes.csv").write_text(f"{comment}gene_id,chrom,tss\ng,1,{tss}\n")
    return locate_genes(tmp_path / "genes.csv", pd.DataFrame({"gene_id": ["g"]}))


def test_donors_match_exactly_and_in_part(tmp_path):
    genotypes = vcf(tmp_path, ["NA", "7", "1_1", "x"])
    matched = match_donors(["007", "1_1", "NA", "1"], genotypes, source="c", minimum=2)
    assert matched == {"1_1": "1_1", "NA": "NA"}
    with pytest.raises(InputError, match=r"only 2 of the 4 donors in c.*'007', '1'.*'7', 'x'"):
        match_donors(["007", "1_1", "NA", "1"], genotypes, source="c", minimum=3)


def test_plinks_joined_ids(tmp_path):
    doubled = vcf(tmp_path, ["a_a", "b_1_b_1"])
    assert match_donors(["a", "b_1"], doubled, source="c", minimum=2) == {
        "a": "a_a",
        "b_1": "b_1_b_1",
    }
    plink = open_genotypes([write_plink1(*make_genotypes(), tmp_path / "g.bed")])
    assert match_donors(["fam_007"], plink, source="c", minimum=1) == {"fam_007": "007"}


@pytest.mark.parametrize(
    ("text", "build"),
    [
        ("human genome (GRCh38), version 29, mapped to GRCh37 (basic)", "GRCh37"),
        ("file:///ref/Homo_sapiens_assembly38.fasta", "GRCh38"),
        ("genes.b37.tsv", "GRCh37"),
        ("hg19_to_hg38.vcf", None),
        ("md5=0ab37f", None),
    ],
)
def test_declared_builds(text, build):
    assert declared_build(text) == build


def test_builds_agree_differ_or_are_unchecked(tmp_path):
    grch38 = vcf(tmp_path, meta=["##reference=hg19", "##contig=<ID=chr1,length=248956422>"])
    assert "agree" in check_builds(gene_at(5, tmp_path, "# hg38\n"), grch38)
    assert "unchecked" in check_builds(gene_at(5, tmp_path), grch38)
    with pytest.raises(InputError, match=r"GRCh37, but .* is GRCh38"):
        check_builds(gene_at(5, tmp_path, "# hg19\n"), grch38)
    with pytest.raises(InputError, match="ends at 248,956,422"):
        check_builds(gene_at(249_000_000, tmp_path), grch38)


def test_the_lengths_that_plink_invents_are_ignored(tmp_path):
    genotypes = vcf(tmp_path, meta=["##source=PLINKv1.90", "##contig=<ID=1,length=6>"])
    assert "unchecked" in check_builds(gene_at(500, tmp_path), genotypes)


@pytest.mark.parametrize("build", ["GRCh37", "GRCh38"])
def test_real_builds_are_told_apart_without_their_names(build, data, tmp_path):
    genotypes = open_genotypes([data / "geuvadis_chr22/genotypes.chr22.vcf.gz"])
    path = shutil.copy(data / f"gene_coords/genes.{build}.tsv.gz", tmp_path / "genes.tsv.gz")
    genes = locate_genes(path, pd.DataFrame({"gene_id": ["ENSG00000177663"]}))
    if build == "GRCh37":
        assert "agree" in check_builds(genes, genotypes)
    else:
        with pytest.raises(InputError, match="genome builds differ"):
            check_builds(genes, genotypes)


def test_a_factors_codes_are_not_taken_for_numbered_samples(tmp_path):
    genotypes = vcf(tmp_path, list("1234"))
    with pytest.raises(InputError, match="numbered from 0"):
        match_donors(list("0123"), genotypes, source="c", minimum=2)

import numpy as np
import pandas as pd
import pytest

from varqtl.errors import InputError
from varqtl.readers.genome import HUMAN
from varqtl.readers.phenotypes import read_phenotypes


def read(text, tmp_path):
    (tmp_path / "p.bed").write_text(text.replace(" ", "\t"))
    return read_phenotypes(tmp_path / "p.bed")


@pytest.mark.parametrize(
    "text",
    [
        "#chr start end id 007 NA\nchr1 9 10 a 0.5 NA\nchr23 19 20 b -1 2\n",
        "#Chr start end pid gid strand 007 NA\n1 9 15 a . + 0,5 \nX 11 20 b . - -1 2\n",
    ],
)
def test_four_or_six_leading_columns(text, tmp_path):
    bulk = read(text, tmp_path)
    assert bulk.samples == {"all": ["007", "NA"]}
    genes = bulk.genes[["gene_id", "chromosome", "tss"]]
    assert HUMAN.applied(genes).to_numpy().tolist() == [["a", "1", 10], ["b", "X", 20]]
    np.testing.assert_array_equal(bulk.values, [[0.5, np.nan], [-1, 2]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#chr start end id s s\n1 9 10 a 1 2\n", "duplicate samples"),
        ("#chr start end id s\n1 9 10 a 1\n1 9 10 a 2\n", "duplicate phenotype ids"),
        ("#chr start end id s\n1 9 10 a high\n", "line 2, column 's'"),
        ("1 9 10 a 1\n1 9 10 b 2\n", "not a phenotype BED"),
    ],
)
def test_refusals(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(text, tmp_path)


def test_real_phenotypes(data):
    path = data / "geuvadis_chr22/genes.50percent.chr22.bed.gz"
    expected, bulk = pd.read_csv(path, sep="\t"), read_phenotypes(path)
    assert bulk.genes["tss"].tolist() == expected["end"].tolist()
    assert bulk.samples == {"all": sorted(expected.columns[6:])}
    np.testing.assert_allclose(bulk.values, expected[bulk.samples["all"]], rtol=1e-12)


def test_an_interval_without_a_strand_counts_as_a_whole(tmp_path):
    genes = read("#chr start end id s\n1 9 99 a 1\n1 9 10 b 1\n", tmp_path).genes
    assert genes[["tss", "span"]].to_numpy().tolist() == [[10, 89], [10, 0]]
    assert genes["problem"].isna().all()


@pytest.mark.parametrize(
    ("second", "name", "message"),
    [
        ("1 19 20 a 1", "b.bed", "a is at 1:20, but at 1:10"),
        ("2 9 10 b 1", "b.bed", "none of its phenotypes is in another file"),
        ("1 9 10 a 1", "a.txt", "has the same name"),
    ],
)
def test_files_that_are_no_groups_of_one_study_are_refused(second, name, message, tmp_path):
    for file, row in (("a.bed", "1 9 10 a 1"), (name, second)):
        (tmp_path / file).write_text(f"#chr start end id s\n{row}\n".replace(" ", "\t"))
    with pytest.raises(InputError, match=message):
        read_phenotypes(tmp_path / "a.bed", tmp_path / name)

import pandas as pd
import pytest

import varqtl
from tests.plotting.folders import folders_in


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return folders_in(tmp_path_factory.getbasetemp())


def test_a_gene_has_its_rows_of_every_table_that_names_genes(folders):
    study, gene = folders.study, folders.study.gene("LYZ")
    files = {file.stem for file in study.path.glob("*.tsv")}
    assert set(gene) == files - {"donors"}
    for name, rows in gene.items():
        whole = pd.read_csv(study.path / f"{name}.tsv", sep="\t")
        assert len(rows) == len(getattr(gene, name)) == (whole["symbol"] == "LYZ").sum()
    assert "Colocalisation (.coloc: " in repr(gene)


def test_a_gene_is_found_in_any_case_and_version(folders):
    study = folders.study
    name = study.gene("LYZ").gene_id
    assert {study.gene(each).symbol for each in (name, f"{name}.7", "lyz")} == {"LYZ"}
    with pytest.raises(varqtl.InputError, match="no gene has the id or symbol 'LY'"):
        study.gene("LY")
    with pytest.raises(varqtl.InputError, match="varqtl map"):
        folders.fitted.gene("gene1")

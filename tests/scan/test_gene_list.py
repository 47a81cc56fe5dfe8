import pandas as pd
import pytest

from varqtl.analyses.cis.spec import MapOptions
from varqtl.readers.genome import HUMAN
from varqtl.scan.gene_list import select_genes


@pytest.mark.parametrize("stored", ["ENSG01", "ENSG01.7", "ENSG01.14_2"])
@pytest.mark.parametrize("asked", ["ENSG01", "ENSG01.3", "ENSG01.14_2"])
def test_a_gene_is_found_whatever_the_version_of_its_id(stored, asked):
    genes = pd.DataFrame({"gene_id": [stored, "ENSG02"], "symbol": None, "problem": None})
    chosen = select_genes(genes, MapOptions(gene_list=asked), "genes.tsv", HUMAN)
    assert chosen["problem"].isna().tolist() == [True, False]

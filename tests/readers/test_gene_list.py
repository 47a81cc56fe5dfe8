import gzip

import pytest

from varqtl.analyses.cis.spec import MapOptions
from varqtl.errors import InputError


def test_a_gene_list_is_opened_like_any_other_file(tmp_path):
    with pytest.raises(InputError, match=r"genes\.gz: no such file"):
        MapOptions(gene_list=tmp_path / "genes.gz")
    (tmp_path / "genes.gz").write_bytes(gzip.compress(b"A\r\n\r\nB"))
    assert MapOptions(gene_list=tmp_path / "genes.gz").gene_list == ("A", "B")

import pandas as pd
import pytest

from varqtl.errors import InputError
from varqtl.readers.matching import read_donor_map

DONORS, SAMPLES = ["01", "02", "03"], ["s1", "s2", "s3"]


def read(text, folder, donors=DONORS, samples=SAMPLES):
    (folder / "map.txt").write_text(text, encoding="utf-8")
    return read_donor_map(folder / "map.txt", donors, samples).samples


@pytest.mark.parametrize(
    "text",
    [
        "donor\tsample\n01\ts2\n02\ts2\n03\tNA\n",
        "01 s2\n02 s2\n03 .\n",
        "\ufeffvcf;age;who\r\ns2;40;01\r\ns2;41;02\r\n;9;03\r\ns2;40;01\r\ns1;7;other\r\n",
        '"","sample_id","donor_id"\n"1","01","s2"\n"2","02","s2"\n"3","03",NA\n',
    ],
)
def test_the_columns_are_found_by_what_they_hold(text, tmp_path):
    assert read(text, tmp_path) == {"01": "s2", "02": "s2", "03": ""}


def test_where_both_columns_hold_both_ids_the_names_decide_and_others_keep_their_own(tmp_path):
    ids = list("abcdefg")
    found = read("sample,donor\nb,a\nc,b\na,c\n", tmp_path, ids, ids)
    assert found == dict(zip(ids, "bcadefg", strict=True))


def test_with_two_numberings_an_unlisted_donor_has_no_sample():
    ids = list("1234")
    table = pd.DataFrame({"donor": [1, 2, 3], "sample": [2, 3, 4]})
    assert read_donor_map(table, ids, ids).samples == {"1": "2", "2": "3", "3": "4"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("donor,sample\n01,s1\n01,s2\n", "donor '01' the samples 's1', 's2'"),
        ("donor,sample\n1,s1\n2,s2\n", "names none of the donors, who begin '01'"),
    ],
)
def test_a_wrong_map_gets_one_clear_error(text, words, tmp_path):
    with pytest.raises(InputError, match=words):
        read(text, tmp_path)

import gzip

import numpy as np
import pandas as pd
import pytest

from tests.readers.writers import mutate, read_matrix
from varqtl.errors import InputError
from varqtl.readers.columns import as_numbers
from varqtl.readers.counts import open_counts
from varqtl.readers.covariates import read_covariates
from varqtl.readers.genes import locate_genes
from varqtl.readers.phenotypes import read_phenotypes
from varqtl.readers.tables import open_table

CLEAN = "id,sex,pc\n007,F,0.5\nNA,M,-1.25\n"
SAVED = {
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,\n \n"),
    "title": "My study, again\n\n" + CLEAN,
    "padded title": "My study,,\nDate,,\n,,\n" + CLEAN,
    "title over tabs": "Three word title\n" + CLEAN.replace(",", "\t"),
    "title over spaces": "Three word title\n" + CLEAN.replace(",", " "),
    "comments": "# a, b, c\n" + CLEAN,
    "padding": CLEAN.replace("\n", ",,\n"),
    "quotes": '"id", "sex","pc"\n"007","F",0.5\n"NA","M",-1.25',
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_alike_however_it_was_saved(form, tmp_path):
    (tmp_path / "t.gz").write_bytes(gzip.compress(SAVED[form].encode()))
    table = open_table(tmp_path / "t.gz").frame()
    assert table.to_dict("list") == {"id": ["007", "NA"], "sex": ["F", "M"], "pc": ["0.5", "-1.25"]}


@pytest.mark.parametrize(
    ("text", "header"),
    [('"a" "b"\n"x" 1 2\n"y" 3 4\n', ["", "a", "b"]), ("a\nx\t1\ny\t2\n", ["", "a"])],
)
def test_row_names_from_r_have_no_header(text, header, tmp_path):
    (tmp_path / "t").write_text(text)
    table = open_table(tmp_path / "t").frame()
    assert (list(table), list(table[""])) == (header, ["x", "y"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "x,F", "line 4 has 2 fields where 3"),
        (CLEAN + "x,F,1,2\n", "line 4 has 4 fields"),
        (CLEAN + 'x,"F,1\ny,M,2\n', "quotation mark"),
        (
            "id\tsex\tpc\tnote\tmore\na\tF\t1\nb\tM\t2\n",
            "line 2 has 3 fields where 5.*even an empty",
        ),
        ("id;n\na;1.248\nb;674\n", "'1.248' could mark decimals or thousands"),
        ("id,sex\n", "no rows"),
        ("word\nword\n", "not a table"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "truncated"),
    ],
)
def test_a_damaged_table_is_refused(content, message, tmp_path):
    (tmp_path / "t").write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(InputError, match=message):
        open_table(tmp_path / "t").frame()


@pytest.mark.parametrize("first", [".", "nan", "NaN", "N/A", "unknown"])
@pytest.mark.parametrize("header", ["id sex age", "sex age", "# id sex age"])
@pytest.mark.parametrize("sep", " \t")
def test_the_header_is_not_taken_for_a_title(header, first, sep, tmp_path):
    text = f"{header}\na M {first}\nb F 50\nc M 37\n".replace(" ", sep).replace("#\t", "# ")
    (tmp_path / "t").write_text(text)
    assert open_table(tmp_path / "t").frame()["age"].tolist() == [first, "50", "37"]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("a;1,248\nb;0,125", [1.248, 0.125]),
        ("a;1,5\nb;674", [1.5, 674]),
        ("0,5;1,248\nb;2,060", [1.248, 2.06]),
        ("0.5;1.248\nb;674", [1.248, 674]),
        ("a;1,248\nb;1,000,000", [1248, 1e6]),
        ("a;1,248\nb;674", None),
        ("a;1,248\nb;2,060\nc;.", None),
        ("1,2;1,248\nb;674", None),
    ],
)
def test_commas_between_semicolons(rows, expected, tmp_path):
    (tmp_path / "t").write_text(f"x;n\n{rows}\n")
    values = open_table(tmp_path / "t").frame()["n"]
    if expected:
        assert as_numbers(values, "t").tolist() == expected
    else:
        with pytest.raises(InputError, match="'1,248' could mark decimals or thousands"):
            as_numbers(values, "t")


def test_only_local_files_are_opened(tmp_path):
    for source, message in [
        ("s3://bucket/t", "URL"),
        (tmp_path / "t", "no such"),
        (tmp_path, "folder"),
    ]:
        with pytest.raises(InputError, match=message):
            open_table(source)


GENES = pd.DataFrame({"gene_id": ["g1", "g2"], "symbol": None})
FUZZED = {
    "covariates": (CLEAN + "1_1,F,3\n", lambda p: read_covariates(p, ["007", "NA", "1_1"])),
    "transposed": ("id 007 NA\npc 1 2.5\nsex F M\n", lambda p: read_covariates(p, ["007", "NA"])),
    "counts": ("gene,a,b\ng1,1,0\ng2,3,4\n", lambda p: read_matrix(open_counts([p]))),
    "phenotypes": (
        "#chr\ts\te\tid\ta\tb\n1\t4\t5\tg1\t.5\t2\n2\t6\t7\tg2\t1\t3\n",
        read_phenotypes,
    ),
    "genes": (
        "gene_id,chrom,start,end,strand\ng1,1,5,9,+\ng2,X,7,80,-\n",
        lambda p: locate_genes(p, GENES),
    ),
    "bed": ("1\t4\t9\tg1\t0\t+\nX\t6\t80\tg2\t0\t-\n", lambda p: locate_genes(p, GENES)),
    "gtf": (
        '1\ta\tgene\t5\t9\t.\t+\t.\tgene_id "g1";\nX\ta\tgene\t7\t80\t.\t-\t.\tID=g2;Name=B\n',
        lambda p: locate_genes(p, GENES),
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", FUZZED)
def test_a_mutated_table_is_read_or_refused(kind, tmp_path):
    text, read = FUZZED[kind]
    rng, path, refusals = np.random.default_rng(1), tmp_path / "table", []
    for _ in range(100):
        path.write_bytes(mutate(text.encode(), rng, b'\t\n\r ,;"#.-0129eNx\0\xff'))
        try:
            read(path)
        except InputError as error:
            refusals.append(str(error))
    assert 0 < len(refusals) < 100
    assert all(message.startswith(str(path)) for message in refusals)

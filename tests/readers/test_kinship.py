import gzip
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from varqtl.errors import InputError
from varqtl.readers.kinship import read_kinship

IDS = ["a", "b", "spare", "c", "007", "e", "f", "g"]
G = np.eye(8)
for i, j, value in [(0, 1, 1), (2, 3, 0.5), (3, 4, 0.5), (5, 6, 0.02)]:
    G[i, j] = G[j, i] = value
SAMPLES = {f"donor {name}": name for name in ["007", "a", "b", "c", "e", "f", "g"]}
GENOTYPES = SimpleNamespace(samples=IDS, aliases={})
PAIRS = [(i, j) for i in range(8) for j in range(i)]
LOWER = [(i, j) for i in range(8) for j in range(i + 1)]


def text(rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def table(header, row, pairs=PAIRS):
    return text([header.split(), *(row(IDS[i], IDS[j], G[i, j]) for i, j in pairs)])


def labelled(**options):
    return pd.DataFrame(G, IDS, IDS).to_csv(**options)


ID_FILE, PLINK_IDS = text(("fam", name) for name in IDS), "#IID\n" + "\n".join(IDS)
MARKET = "%%MatrixMarket matrix coordinate real symmetric\n8 8 12\n"
MARKET += text(((i + 1, j + 1, G[i, j]) for i, j in LOWER if G[i, j]), " ")
RVTESTS = text([("FID", "IID", *IDS), *(("fam", IDS[i], *G[i] / 2) for i in range(8))])
BETWEEN = "FID1 ID1 FID2 ID2 Kinship\n1 a 2 c 0\n1 b 2 c 0\n"
FORMS = {
    "plink table": {
        "k.kin0": table("#FID1 IID1 FID2 IID2 NSNP KINSHIP", lambda a, b, g: (0, a, 0, b, 9, g / 2))
    },
    "king": {
        "k.kin": table("FID ID1 ID2 Phi Kinship", lambda a, b, g: (1, a, b, 0, g / 2), PAIRS[:3]),
        "k.kin0": table(
            "FID1 ID1 FID2 ID2 Kinship", lambda a, b, g: (1, a, 2, b, g / 2), PAIRS[3:]
        ),
    },
    "segments": {"k.seg": table("FID1 ID1 FID2 ID2 PropIBD", lambda a, b, g: (1, a, 1, b, g))},
    "by donor": {
        "k.tsv": table("x y kinship", lambda a, b, g: (f"donor {a}", f"donor {b}", g / 2))
    },
    "with a diagonal": {"k.tsv": table("id1 id2 kinship", lambda a, b, g: (a, b, g), LOWER)},
    "grm.bin": {"k.grm.bin": G[np.tril_indices(8)].astype("<f4").tobytes(), "k.grm.id": ID_FILE},
    "grm.sp": {"k.grm.sp": text((*p, G[p]) for p in LOWER if G[p]), "k.grm.id": ID_FILE},
    "grm.gz": {
        "k.grm.gz": gzip.compress(text((i + 1, j + 1, 9, G[i, j]) for i, j in LOWER).encode()),
        "k.grm.id": ID_FILE,
    },
    "king square": {"k.king": text(G / 2), "k.king.id": PLINK_IDS},
    "king triangle": {"k.king": text(G[i, :i] / 2 for i in range(1, 8)), "k.king.id": PLINK_IDS},
    "rel triangle": {"k.rel": text(G[i, : i + 1] for i in range(8)), "k.rel.id": PLINK_IDS},
    "rel.bin": {"k.rel.bin": G.tobytes(), "k.rel.id": "#FID\tIID\n" + ID_FILE},
    "labelled": {"k.csv": labelled()},
    "from R": {"k.txt": labelled(sep=" ", index_label=False, quoting=2)},
    "header only": {"k.tsv": labelled(sep="\t", index=False)},
    "spreadsheet": {"k.csv": labelled(sep=";", decimal=",")},
    "square0": {"k.rel": text(np.tril(G)), "k.rel.id": PLINK_IDS},
    "square0 of king": {"k.king.bin": (np.tril(G) / 2).tobytes(), "k.king.id": PLINK_IDS},
    "a prefix of grm": {"k.grm.rel": text(G), "k.grm.rel.id": PLINK_IDS},
    "a prefix of king": {
        "k.king.rel": text(G[i, : i + 1] for i in range(8)),
        "k.king.rel.id": PLINK_IDS,
    },
    "a square named grm": {"k.grm": labelled(sep=" ", index=False)},
    "identity by state": {"k.mibs": text(0.7 + 0.3 * G), "k.mibs.id": ID_FILE},
    "genome": {
        "k.genome": table(
            "FID1 IID1 FID2 IID2 RT EZ PI_HAT", lambda a, b, g: (1, a, 1, b, "UN", "NA", g)
        ).replace("\t", "    ")
    },
    "saige": {"k.sparseGRM.mtx": MARKET, "k.sparseGRM.mtx.sampleIDs.txt": "\n".join(IDS)},
    "rvtests": {"k.kinship": RVTESTS},
    "bare": {"k.cXX.txt": text(G * 0.3)},
}


def read(files, folder, name=None):
    for file, content in files.items():
        (folder / file).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_kinship(folder / (name or next(iter(files))), SAMPLES, GENOTYPES).kinship


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_close_pairs(form, tmp_path):
    kinship = read(FORMS[form], tmp_path)
    expected = np.eye(7)
    expected[[0, 3, 1, 2], [3, 0, 2, 1]] = [0.5, 0.5, 1, 1]
    assert kinship.dense is None
    assert kinship.close.toarray() == pytest.approx(expected)


def test_a_data_frame_is_read_as_its_file_is(tmp_path):
    expected = read(FORMS["labelled"], tmp_path).close.toarray()
    pairs = [(IDS[i], IDS[j], G[i, j] / 2) for i, j in PAIRS]
    for frame in (pd.DataFrame(G, IDS, IDS), pd.DataFrame(pairs, columns=["a", "b", "kinship"])):
        found = read_kinship(frame, SAMPLES, GENOTYPES).kinship
        assert found.close.toarray() == pytest.approx(expected)


@pytest.mark.parametrize("name", ["k", "k.grm", "k.grm.id"])
def test_gctas_prefix_names_its_files(name, tmp_path):
    assert read(FORMS["grm.bin"], tmp_path, name).count_pairs()["duplicate"] == 1


@pytest.mark.parametrize("form", ["plink table", "saige", "labelled"])
def test_ids_of_no_sample_are_counted(form, tmp_path):
    for file, content in FORMS[form].items():
        (tmp_path / file).write_text(content.replace("spare", "stranger"))
    (note,) = read_kinship(tmp_path / next(iter(FORMS[form])), SAMPLES, GENOTYPES).notes
    assert "1 of the 8 ids" in note
    assert "'stranger'" in note


def test_a_namesake_in_another_family_lends_no_relatives(tmp_path):
    (tmp_path / "k.kin0").write_text("#FID1 IID1 FID2 IID2 KINSHIP\n2 a 1 b 0.25\n1 a 1 c 0.25\n")
    genotypes = SimpleNamespace(samples=IDS, aliases={f"1_{name}": name for name in IDS})
    first, second, _ = read_kinship(tmp_path / "k.kin0", SAMPLES, genotypes).kinship.pairs()
    assert (list(first), list(second)) == ([1], [3])


def test_a_table_with_no_pairs_says_that_nobody_is_related(tmp_path):
    assert not read({"k.kin0": "#IID1\tIID2\tNSNP\tKINSHIP\n"}, tmp_path).families().any()


def test_a_matrix_with_much_outside_its_close_pairs_is_used_whole(tmp_path):
    signs = np.array([1, -1] * 4)
    matrix = 0.7 * np.eye(8) + 0.3 * np.outer(signs, signs)
    dense = read({"k.txt": text(matrix)}, tmp_path).dense
    rows, centre = [4, 0, 1, 3, 5, 6, 7], np.eye(7) - 1 / 7
    expected = centre @ matrix[np.ix_(rows, rows)] @ centre
    assert dense == pytest.approx(expected / expected.diagonal().mean(), abs=1e-6)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"k.tsv": "id1\tid2\tkinship\nx\ty\t0.25\n"}, "names none of the samples"),
        ({"k.tsv": "id1\tid2\tkinship\na\tb\t1\n"}, "name their column relationship"),
        ({"k.tsv": "id1\tid2\tkinship\na\tb\thigh\n"}, "'high'.*not a finite number"),
        ({"k.tsv": "a\tb\tc\td\n1\t2\t3\t4\n"}, "neither a square matrix"),
        ({"k.csv": labelled().replace("007", "7")}, "lacks 1 of the 7.*'007'"),
        ({"k.txt": text(G[:5, :5])}, "5 columns and no ids"),
        ({"k.txt": text(1 - G)}, "as distances do"),
        ({"k.txt": text(np.triu(G) + 0.5 * np.tril(G, -1))}, "not symmetric"),
        ({"k.rel": text(G[:7]), "k.rel.id": PLINK_IDS}, "ends after 7 rows"),
        ({"k.grm.bin": bytes(100), "k.grm.id": ID_FILE}, "neither a square nor a triangle"),
        ({"k.mtx": MARKET}, "k.mtx.sampleIDs.txt: no such file"),
        ({"k.mtx": MARKET, "k.mtx.sampleIDs.txt": "\n".join([*IDS, "h"])}, "it has 8 rows"),
        ({"k.mtx": MARKET[:-8], "k.mtx.sampleIDs.txt": "\n".join(IDS)}, "truncated"),
        ({"k.grm.sp": text((i, i, 1) for i in range(6)), "k.grm.id": ID_FILE}, "it has 6 rows"),
        ({"k.kinship": RVTESTS.replace("fam\ta", "fam\tz")}, "not the samples of its columns"),
        ({"k.kin0": table("#IID1 IID2 KINSHIP", lambda a, b, _: (a, b, "-inf"))}, "inbred"),
        ({"k.kin0": table("#IID1 IID2 KINSHIP", lambda a, b, _: (a, b, -14))}, "inbred"),
        ({"k.king": text(np.where(G, 0.5, -np.inf)), "k.king.id": PLINK_IDS}, "inbred"),
        ({"k.kin0": BETWEEN}, "only the pairs between families.*k.kin\\."),
        ({"k.kin0.1": BETWEEN, "k.kin0.2": BETWEEN}, "Join the parts"),
        ({"k.tsv": "id1 id2 kinship\nc X007 0.25\n"}, "'X007' where the genotypes have '007'"),
        ({"k.tsv": "id1 id2 kinship\nc 7 0.25\n"}, "'7' where the genotypes have '007'"),
        ({"k.rel": text(G), "k.rel.id": ID_FILE.replace("fam\tspare", "x\ta")}, "different"),
        ({"k.grm.bin": bytes(100)}, "k.grm.id: no such file"),
    ],
)
def test_a_wrong_file_gets_one_clear_error(files, words, tmp_path):
    with pytest.raises(InputError, match=words):
        read(files, tmp_path)

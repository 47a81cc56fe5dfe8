import pandas as pd
import pytest

from varqtl.errors import InputError
from varqtl.readers.genes import locate_genes, unversioned
from varqtl.readers.genome import HUMAN

HEADER = "gene_id,symbol,chrom,start,end,strand\n"
FORMS = {
    "g.csv": HEADER + "ENSG01,A,1,100,200,+\nENSG02,B,X,300,400,-\n",
    "tss.csv": "Gene ID;Chr;TSS\nENSG01.4;chr1;100\nENSG02.1;23;400\n",
    "mart.txt": "Gene stable ID\tChromosome/scaffold name\tGene start (bp)\tGene end (bp)\tStrand\n"
    "ENSG01\t1\t100\t200\t1\nENSG02\tX\t300\t400\t-1\nENSG02\tX\t300\t400\t-1\n",
    "g.bed": "track name=genes\nchr1\t99\t200\tENSG01\t0\t+\nchrX\t299\t400\tENSG02\t0\t-\n",
    "tss.bed": "#chr\tstart\tend\tgene_id\nchr1\t99\t100\tENSG01\nchrX\t399\t400\tENSG02\n",
    "symbols.bed": "1 99 200 A 0 +\nX 299 400 B 0 -\n",
    "blocks.bed": "chr1 99 200 ENSG01 0 + 99 200 0 2 10,20, 0,81,\n"
    "chrX 299 400 ENSG02 0 - 299 400 0 2 10,20, 0,81,\n",
    "g.gtf": 'chr1\t.\tgene\t100\t200\t.\t+\t.\tgene_id "ENSG01.2"; gene_name "A";\n'
    'chr1\t.\texon\t150\t200\t.\t+\t.\tgene_id "ENSG01.2";\n'
    'chrX\t.\tgene\t300\t400\t.\t-\t.\tgene_id "ENSG02.9";\n'
    'chrY\t.\tgene\t30\t40\t.\t-\t.\tgene_id "ENSG02.9";\n',
    "exons.gtf": '1\t.\texon\t150\t200\t.\t+\t.\tgene_id "ENSG01";\n'
    '1\t.\texon\t100\t120\t.\t+\t.\tgene_id "ENSG01";\n'
    'X\t.\texon\t390\t400\t.\t-\t.\tgene_id "ENSG02";\n'
    'X\t.\texon\t300\t320\t.\t-\t.\tgene_id "ENSG02";\n',
    "some exons.gtf": '1\t.\texon\t150\t200\t.\t+\t.\tgene_id "ENSG01";\n'
    '1\t.\tgene\t100\t200\t.\t+\t.\tgene_id "ENSG01";\n'
    'X\t.\texon\t390\t400\t.\t-\t.\tgene_id "ENSG02";\n'
    'X\t.\texon\t300\t320\t.\t-\t.\tgene_id "ENSG02";\n',
    "types.gff3": "1\t.\tgene\t100\t200\t.\t+\t.\tID=gene:ENSG01\n"
    "X\t.\tprocessed_transcript\t300\t400\t.\t-\t.\tID=gene:ENSG02\n",
    "row names.txt": "chr start end strand\nENSG01 1 100 200 +\nENSG02 X 300 400 -\n",
    "index.csv": ",symbol,chr,start,end,strand\nENSG01,C,1,100,200,1.0\nENSG02,D,X,300,400,-1.0\n",
    "row numbers.csv": ",gene,chr,tss\n1,ENSG01,1,100\n2,ENSG02,X,400\n",
    "comment.txt": "# chr\tstart\tend\tid\nchr1\t99\t100\tENSG01\nchrX\t399\t400\tENSG02\n",
    "g.gff3": "##gff-version 3\n1\t.\tgene\t100\t200\t.\t+\t.\tID=gene:ENSG01;Name=A\n"
    "1\t.\tpseudogene\t150\t200\t.\t+\t.\tID=transcript:T;Parent=gene:ENSG01;Name=A\n"
    "NC_000023.11\t.\tncRNA_gene\t300\t400\t.\t-\t.\tID=gene:ENSG02\n##FASTA\n>1\nACGT\n",
}


def locate(text, tmp_path, ids, symbols=None, name="g.csv"):
    (tmp_path / name).write_text(text)
    return locate_genes(tmp_path / name, pd.DataFrame({"gene_id": ids, "symbol": symbols})).table


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_starts(name, tmp_path):
    ids = ["ENSG02.3", "ERCC-1", "ENSG01"]
    table = locate(FORMS[name], tmp_path, ids, ["B", None, "A"], name)
    assert list(table["gene_id"]) == ids
    table = HUMAN.applied(table)
    assert table.loc[[0, 2], ["chromosome", "tss"]].to_numpy().tolist() == [["X", 400], ["1", 100]]
    assert table["problem"].fillna("").tolist() == ["", "not_in_annotation", ""]
    assert table["tss"].dtype == "Int64"


def test_symbols_and_the_reasons_for_no_position(tmp_path):
    rows = ["e1,A,1,1,2,+", "e2,A,2,1,2,+", "e3,B,6,7,9,-", "e4,B,HSCHR6_MHC,1,2,+"]
    rows += ["e5,C,1,1,9,.", "e6,D,NA,NA,NA,NA", "e7,AC01.1,1,5,6,+"]
    table = locate(HEADER + "\n".join(rows), tmp_path, ["A", "B", "C", "D", "AC01.2", "e7"])
    assert table["problem"].fillna("").tolist() == [
        "ambiguous_in_annotation",
        "",
        "no_strand",
        "no_position",
        "not_in_annotation",
        "",
    ]
    assert table["tss"].fillna(0).tolist() == [0, 9, 0, 0, 0, 5]
    assert table["symbol"].iloc[-1] == "AC01.1"


def test_a_symbol_does_not_stand_in_for_an_unknown_id(tmp_path):
    table = locate(FORMS["g.csv"], tmp_path, ["ENSG01", "ENSG99"], ["A", "B"])
    assert table["problem"].iloc[1] == "not_in_annotation"


def test_a_data_frame_indexed_by_gene():
    frame = pd.DataFrame({"chrom": [1], "start": [5], "end": [9], "strand": [-1]}, index=["g"])
    table = locate_genes(frame, pd.DataFrame({"gene_id": ["g"], "symbol": None})).table
    assert table.loc[0, ["chromosome", "tss", "strand"]].tolist() == ["1", 9, "-"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "g,A,1,1,2,+\ng,A,1,5,6,+\n", "duplicate gene ids with different positions: 'g'"),
        (HEADER + "h,A,1,1,2,+\n", "none of the genes.*'g'.*'h'"),
        (HEADER + "g,A,1,9,2,-\n", "start '9' and end '2'"),
        (HEADER + "g,A,1,1.5,2,-\n", "whole numbers"),
        (HEADER + "g,A,1,1,2,up\n", "strand 'up'"),
        ("gene_id,chrom,start,end\ng,1,1,9\n", "no strand"),
        ("gene_id,chromosme,start,end\ng,1,1,1\n", "Did you mean 'chromosme'"),
        (FORMS["g.gtf"][:-8], "line 4.*truncated"),
    ],
)
def test_refusals(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        locate(text, tmp_path, ["g"])


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("ensembl_human.gtf.gz", None),
        ("gencode_human.gtf.gz", "GRCh38"),
        ("gencode.gff3", "GRCh38"),
    ],
)
def test_real_annotations(name, build, data):
    genes = pd.DataFrame({"gene_id": ["ENSG00000223972", "WASH7P"], "symbol": None})
    located = locate_genes(data / "formats/annotation" / name, genes)
    assert located.table[["symbol", "chromosome", "tss"]].to_numpy().tolist() == [
        ["DDX11L1", "1", 11869],
        ["WASH7P", "1", 29570],
    ]
    assert located.build == build


def test_only_ensembl_ids_lose_their_version():
    ids = ["ENSG01.14", "ENSG01.14_2", "ENSMUSG01.1", "ENSG01.3_PAR_Y", "ENSG01.3_2_PAR_Y"]
    stems = ["ENSG01", "ENSG01", "ENSMUSG01", "ENSG01_PAR_Y", "ENSG01_PAR_Y"]
    symbols = ["AC004556.1", "ENSA.1"]
    assert unversioned(pd.Series(ids + symbols)).tolist() == stems + symbols


def test_transcripts_far_apart_are_copies_of_a_gene(tmp_path):
    exons = [("long", "a", 1000), ("long", "a", 900_000), ("long", "b", 950_000)]
    exons += [("copied", "c", 3000), ("copied", "c_2", 900_000)]
    line = '1\t.\texon\t{2}\t{2}\t.\t-\t.\tgene_id "{0}"; transcript_id "{1}";\n'
    table = locate("".join(line.format(*exon) for exon in exons), tmp_path, ["long", "copied"])
    assert table["tss"].fillna(0).tolist() == [950_000, 0]
    assert table["problem"].iloc[1] == "ambiguous_in_annotation"

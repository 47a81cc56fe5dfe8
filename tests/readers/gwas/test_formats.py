import gzip  # noqa: I001
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from tests.readers.gwas.studies import (
    A1, A2, AF, ALT, B1, BETA, CHROM, F1, FULL, LOG_P, PLAIN, POS, REF, RSID, SE, SITES, SSF,
    N, P, Z, assert_right, matched, written,
)  # fmt: skip
from varqtl.errors import InputError
from varqtl.readers.genome import HUMAN, Numbering
from varqtl.readers.gwas import SITE, Chain, open_gwas

PLINK = {"#CHROM": CHROM, "POS": POS, "ID": ".", "REF": REF, "ALT": ALT, "A1": A1, "TEST": "ADD"}
PLINK1 = {"CHR": CHROM.replace("X", "23"), "SNP": RSID, "BP": POS, "A1": A1}
METAL = {"MarkerName": RSID, "Allele1": A1.str.lower(), "Allele2": A2.str.lower(), "Freq1": F1}
PLACE = CHROM + ":" + POS.astype(str)
OF_ALT = {"chr": CHROM, "pos": POS, "ref": REF, "alt": ALT}
CODES = {"A1": A1.replace({"CT": "I"}), "A2": A2.replace({"CT": "I"})}
CODES = {name: own.mask((REF == "CT") & (own == "C"), "D") for name, own in CODES.items()}
FORMS = {
    "catalog": (FULL, False),
    "odds": (SSF | {"beta": "NA", "odds_ratio": np.exp(B1), "standard_error": SE}, True),
    "p only": (SSF | {"beta": B1, "standard_error": "#NA", "p-value": P}, False),
    "log p": (SSF | {"hazard_ratio": np.exp(B1), "neg_log_10_p_value": LOG_P}, True),
    "interval": (
        SSF
        | {"odds_ratio": np.exp(B1), "ci_lower": np.exp(B1 - 1.96 * SE)}
        | {"ci_upper": np.exp(B1 + 1.96 * SE)},
        True,
    ),
    "harmonised": (
        {"hm_rsid": RSID, "hm_chrom": CHROM, "hm_pos": POS, "hm_other_allele": REF}
        | {"hm_effect_allele": ALT, "hm_beta": BETA, "hm_odds_ratio": "NA", "hm_code": 10}
        | {"hm_effect_allele_frequency": AF, **FULL, "base_pair_location": POS + 77},
        False,
    ),
    "finngen": (
        {"#chrom": CHROM.replace("X", "23"), "pos": POS, "ref": REF, "alt": ALT, "rsids": RSID}
        | {"nearest_genes": "A,B", "pval": P, "mlogp": LOG_P, "beta": BETA, "sebeta": SE}
        | {"af_alt": AF, "af_alt_cases": AF},
        True,
    ),
    "pan-ukb": (
        OF_ALT
        | {"af_meta_hq": AF, "beta_meta_hq": BETA, "se_meta_hq": SE}
        | {"neglog10_pval_meta_hq": LOG_P, "beta_EUR": 1, "se_EUR": 1, "neglog10_pval_EUR": 0.5},
        False,
    ),
    "pan-ukb with ln p": (
        OF_ALT
        | {"af_cases_EUR": AF, "af_controls_EUR": AF, "beta_EUR": BETA, "se_EUR": SE}
        | {"pval_EUR": np.log(P), "low_confidence_EUR": "false"},
        True,
    ),
    "neale": (
        {"variant": PLACE + ":" + REF + ":" + ALT, "minor_allele": ALT.mask(AF > 0.5, REF)}
        | {"minor_AF": np.minimum(AF, 1 - AF), "low_confidence_variant": False}
        | {"n_complete_samples": N, "beta": BETA, "se": SE, "tstat": Z, "pval": P},
        False,
    ),
    "pgc daner": (
        PLINK1 | CODES | {"FRQ_A_900": F1, "FRQ_U_1100": F1, "OR": np.exp(B1), "SE": SE, "P": P},
        True,
    ),
    "pgc": (
        {"CHROM": CHROM, "ID": RSID, "POS": POS, "A1": A1, "A2": A2, "FCAS": F1, "FCON": F1}
        | {"BETA": B1, "SE": SE, "PVAL": P, "NCAS": 900, "NCON": 1100, "NEFFDIV2": 990},
        True,
    ),
    "metal": (METAL | {"Effect": B1, "StdErr": SE, "P-value": P, "Direction": "+?"}, False),
    "metal with z": (
        METAL | {"MarkerName": "chr" + PLACE, "Weight": N, "Zscore": B1 / SE, "P-value": P},
        False,
    ),
    "bolt": (
        {"SNP": RSID, "CHR": CHROM, "BP": POS, "GENPOS": POS / 1e8, "ALLELE1": REF, "ALLELE0": ALT}
        | {"A1FREQ": 1 - AF, "BETA": -BETA, "SE": SE, "P_BOLT_LMM_INF": P, "P_BOLT_LMM": P**2},
        False,
    ),
    "fastgwa": (
        {"CHR": CHROM, "SNP": RSID, "POS": POS, "A1": REF, "A2": ALT, "N": N, "AF1": 1 - AF}
        | {"T": 70, "SE_T": 9, "P_noSPA": 0.5, "BETA": -BETA, "SE": SE, "P": P},
        True,
    ),
    "gemma": (
        {"chr": CHROM, "rs": RSID, "ps": POS, "n_miss": 3, "allele1": A1, "allele0": A2, "af": F1}
        | {"beta": B1, "se": SE, "p_wald": P},
        False,
    ),
    "plink 1.9 logistic": (
        PLINK1 | {"TEST": "ADD", "NMISS": N, "OR": np.exp(B1), "STAT": B1 / SE, "P": P},
        True,
    ),
    "plink": (PLINK | {"OBS_CT": N, "BETA": B1, "SE": SE, "P": P}, False),
    "plink logistic": (PLINK | {"OR": np.exp(B1), "LOG(OR)_SE": SE, "P": P}, True),
    "regenie": (
        {"CHROM": CHROM, "GENPOS": POS, "ID": "rs1", "ALLELE0": A2, "ALLELE1": A1, "N": N}
        | {"TEST": "ADD", "BETA": B1, "SE": SE, "LOG10P": LOG_P, "EXTRA": "NA"},
        False,
    ),
    "regenie htp": (
        OF_ALT
        | {"Effect": np.exp(BETA), "LCI_Effect": np.exp(BETA - 1.96 * SE), "Pval": P, "AAF": AF}
        | {"UCI_Effect": np.exp(BETA + 1.96 * SE), "Num_Cases": 900, "Num_Controls": 1100},
        True,
    ),
    "regenie htp of a quantity": (
        OF_ALT
        | {"Effect": BETA, "LCI_Effect": BETA - 1.96 * SE, "UCI_Effect": BETA + 1.96 * SE}
        | {"Pval": P, "Num_Cases": N, "Num_Controls": "NA"},
        False,
    ),
    "saige": (
        {"CHR": "chr" + CHROM, "POS": POS, "Allele1": A2, "Allele2": A1, "AF_Allele2": F1}
        | {"BETA": B1, "SE": SE, "Tstat": B1 / SE**2, "p.value": P, "N_case": 400},
        True,
    ),
    "saige in the catalog": (FULL | {"AF_Allele2": F1, "Is.SPA": "true"}, True),
    "saige without frequencies": (
        {
            "CHR": CHROM,
            "POS": POS,
            "Allele1": A2,
            "Allele2": A1,
            "BETA": B1,
            "SE": SE,
            "p.value.NA": P,
        },
        False,
    ),
    "catalog without positions": (
        {"variant_id": RSID} | FULL | {"chromosome": "NA", "base_pair_location": "NA"},
        False,
    ),
    "neale's first round": (
        {"variant": PLACE + ":" + REF + ":" + ALT, "rsid": "rs1", "beta": BETA, "se": SE},
        False,
    ),
    "diagram": (
        {"Chr:Position": PLACE, "Allele1": A1, "Allele2": A2, "Effect": B1, "StdErr": SE},
        False,
    ),
    "gwama": (
        {
            "rs_number": RSID,
            "reference_allele": A1,
            "other_allele": A2,
            "eaf": F1,
            "beta": B1,
            "se": SE,
        },
        False,
    ),
    "named for its build and trait": (
        {"chr": CHROM, "Position(hg19)": POS, "A1": A1, "A2": A2, "EAF_UKB": F1}
        | {"BETA_INSOMNIA": B1, "SE_INSOMNIA": SE, "P_INSOMNIA": P},
        False,
    ),
    "finngen's meta-analysis": (
        OF_ALT
        | {"UKBB_beta": 1, "UKBB_sebeta": 1, "all_inv_var_meta_beta": BETA}
        | {"all_inv_var_meta_sebeta": SE, "all_inv_var_meta_mlogp": LOG_P},
        False,
    ),
    "z with its error": (SSF | {"z": B1 / SE, "se": SE}, False),
    "from R": (PLAIN | {"base_pair_location": [f"{p:.6e}" for p in POS]}, False),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_effects_of_alt(form, tmp_path):
    columns, binary = FORMS[form]
    for given in (written(tmp_path / "a.tsv", columns), pd.DataFrame(columns)):
        assert_right(found := open_gwas(given).match(SITES))
        assert (found.binary, found.n_rows, found.left_out) == (binary, 60, {})
        assert (found.sites["frequency"] - AF).abs().fillna(0).max() < 1e-9
        assert found.sites["n"].fillna(N).min() >= 400


def lines(rows, separator="\t"):
    return pd.DataFrame(rows).to_csv(sep=separator, index=False)


HALVES = [pd.DataFrame(FULL)[own] for own in (slice(30), slice(30, None))]
TEXTS = {
    "commas": lines(FULL, ","),
    "decimal commas": lines(FULL, ";").replace(".", ","),
    "spaces": lines(FULL, " "),
    "padded": pd.DataFrame(FULL).astype(str).to_string(index=False).replace("\n", "  \r\n"),
    "a tab at each end": lines(FULL).replace("\n", "\t\n").replace("\t\n", "\n", 1),
    "joined": "".join(map(lines, HALVES)),
    "joined, with comments": "".join("##genomeReference=\n#" + lines(own) for own in HALVES),
}


@pytest.mark.parametrize("text", TEXTS)
def test_a_file_is_read_however_it_is_laid_out(text, tmp_path):
    (path := tmp_path / "a.gz").write_bytes(gzip.compress(TEXTS[text].encode()))
    assert_right(found := open_gwas(path).match(SITES))
    assert found.n_rows == 60


def test_files_of_other_columns_cannot_be_joined(tmp_path):
    swapped = HALVES[1].rename(columns={"beta": "standard_error", "standard_error": "beta"})
    (path := tmp_path / "a.tsv").write_text(lines(HALVES[0]) + lines(swapped))
    with pytest.raises(InputError, match="joined from files whose columns differ"):
        open_gwas(path).match(SITES)


def test_a_gwas_vcf_is_read(tmp_path):
    rows = pd.DataFrame({"#CHROM": CHROM, "POS": POS, "ID": RSID, "REF": REF, "ALT": ALT}).assign(
        QUAL=".", FILTER="PASS", INFO="AF=0.5", FORMAT="ES:SE:LP:AF:ID",
        trait=[":".join(map(str, own)) for own in zip(BETA, SE, LOG_P, AF, RSID, strict=True)],
    )  # fmt: skip
    rows.loc[0, ["ALT", "FORMAT", "trait"]] = ["C,G", "SE:ES", f"1,{SE[0]}:0,{BETA[0]}"]
    above = "##fileformat=VCFv4.2\n##SAMPLE=<ID=trait,StudyType=CaseControl>\n"
    above += "##command=--ref hg38.fa\n" + "##contig=<ID=1,length=249250621>\n" * 300
    (path := tmp_path / "a.vcf").write_text(above + lines(rows))
    assert_right(found := open_gwas(path).match(SITES))
    assert (found.binary, found.effect_allele, open_gwas(path).build) == (True, "ALT", "GRCh37")
    path.write_text(above + lines(rows.assign(second=".")))
    with pytest.raises(InputError, match="must hold one study"):
        open_gwas(path)


def test_rows_that_cannot_be_used_are_counted(tmp_path):
    rows = pd.DataFrame(FORMS["plink"][0])
    rows.loc[0, "SE"] = rows.loc[0, "P"] = np.nan
    rows.loc[1, ["REF", "ALT", "A1"]] = ["T", "G", "G"]
    extra = [rows[2:3].assign(BETA=-rows["BETA"][2]), rows[3:4], rows.assign(TEST="age", BETA=9)]
    assert_right(found := matched(tmp_path, pd.concat([rows, *extra])), slice(3, None))
    assert found.left_out == {"other alleles": 1, "no effect or standard error": 1, "repeated": 3}


def test_strong_variants_that_the_scan_lacks_are_kept(tmp_path):
    found = matched(tmp_path, FULL, SITES[::2])
    strong = np.abs(Z[1::2]) > 4.5
    assert list(found.others["position"]) == list(POS[1::2][strong])
    assert found.others["z"].to_numpy() == pytest.approx(np.abs(Z[1::2][strong]))


@pytest.mark.parametrize("separator", ["\t", " "])
def test_rows_are_found_in_any_block_of_a_long_file(separator, tmp_path, monkeypatch):
    monkeypatch.setattr("varqtl.readers.gwas.sources._BLOCK_BYTES", 5000)
    rows = pd.DataFrame(PLAIN)
    others = rows.sample(600, replace=True, random_state=0).assign(chromosome="7")
    mixed = pd.concat([rows, others]).sample(frac=1, random_state=0)
    assert_right(found := open_gwas(written(tmp_path / "a", mixed, separator)).match(SITES))
    assert found.n_rows == 660


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (PLAIN | {"base_pair_location": POS + 351}, "another genome build.*--chain"),
        (PLAIN | {"chromosome": "5"}, "does not cover the hits"),
        (SSF | {"p_value": P}, "no column beta or odds_ratio"),
        (SSF | {"z": Z}, "no column n or n_case"),
        (PLAIN | {"standard_error": "NA"}, "no variant around the hits has an effect"),
        (PLAIN | {"beta": ["high", *B1[1:]]}, r"'high' \(row 1, column 'beta'\)"),
        (pd.DataFrame(PLAIN)[:0], "no rows|cannot be read"),
        (FORMS["metal"][0] | {"MarkerName": RSID + "000"}, "by MarkerName alone"),
        (PLAIN | {"effect_allele": "1", "other_allele": "2"}, "effect alleles are '1'"),
        (FORMS["plink"][0] | {"TEST": "DOM"}, "TEST is 'DOM'"),
        ({"SNP": RSID, "AssessedAllele": A1, "Zscore": Z, "Gene": CHROM}, "replicate"),
        (PLAIN | {"gene_id": CHROM}, "several genes.*replicate"),
        (pd.concat(pd.DataFrame(PLAIN | {"beta": b}) for b in (B1, -B1)), "genes or traits"),
    ],
)
def test_a_useless_file_is_refused(columns, message, tmp_path):
    with pytest.raises(InputError, match=f"a.tsv: .*({message})"):
        matched(tmp_path, columns)


def test_a_few_rows_of_another_width_are_left_out(tmp_path):
    (path := tmp_path / "a.tsv").write_text(lines(FULL) + "Y\t5\tA\tG\n")
    assert_right(found := open_gwas(path).match(SITES))
    assert found.notes == ["Left out: 1 row with 4 fields where the header has 8."]
    for more, message in (("Y\t5\tA\tG\n" * 9, "9 rows with 4 fields"), ("Y\t5", "truncated")):
        path.write_text(lines(FULL) + more)
        with pytest.raises(InputError, match=message):
            open_gwas(path).match(SITES)


def test_chromosomes_are_numbered_as_in_the_scan():
    sites = SITES.assign(chromosome=CHROM.replace("X", "23"))
    assert len(open_gwas(pd.DataFrame(PLAIN), Numbering(None)).match(sites).sites) == 60


def test_a_truncated_file_is_refused(tmp_path):
    path = written(tmp_path / "a.gz", pd.concat([pd.DataFrame(PLAIN)] * 200))
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match="truncated"):
        open_gwas(path).match(SITES)


def test_a_stated_build_must_be_the_scans(tmp_path):
    path = written(tmp_path / "GCST1_buildGRCh38.tsv", PLAIN)
    open_gwas(path).check_build("GRCh38")
    with pytest.raises(InputError, match=r"GRCh38, but the scan is on GRCh37\. Give --chain"):
        open_gwas(path).check_build("GRCh37")
    path.with_name(f"{path.name}-meta.yaml").write_text("gwas_id: 1\ngenome_assembly: GRCh37\n")
    open_gwas(path).check_build("GRCh37")


def test_a_chain_moves_rows_and_turns_their_alleles(tmp_path):
    # Chromosome 2 gains 5,000 bases at its start, and X is turned round.
    (path := tmp_path / "a.chain").write_text(
        "chain 1 chr2 900000 + 0 900000 chr2 905000 + 5000 905000 1\n900000\n\n"
        "chain 1 chrX 900000 + 0 900000 chrX 900000 - 0 900000 2\n900000\n\n"
    )
    rows, on_x, other = pd.DataFrame(PLAIN), CHROM == "X", str.maketrans("ACGT", "TGCA")
    rows["base_pair_location"] = (POS - 5000).mask(on_x, 900_001 - POS)
    for name in ("effect_allele", "other_allele"):
        rows[name] = rows[name].mask(on_x, rows[name].str.translate(other).str[::-1])
    assert_right(open_gwas(rows, chain=Chain(path, HUMAN)).match(SITES))
    with pytest.raises(InputError, match=r"check that a\.chain leads from its build"):
        open_gwas(pd.DataFrame(PLAIN), chain=Chain(path, HUMAN)).match(SITES)
    with pytest.raises(InputError, match="chain file"):
        Chain(written(tmp_path / "a.tsv", PLAIN), HUMAN)


@pytest.mark.skipif(not shutil.which("plink2"), reason="needs plink2")
def test_plinks_own_output_is_read(tmp_path):
    options = ["--dummy", "300", "50", "acgt", "scalar-pheno", "--seed", "1", "--threads", "1"]
    steps = ["--glm", "allow-no-covars", "--out", "a"]
    subprocess.run(["plink2", *options, *steps], cwd=tmp_path, check=True, capture_output=True)
    own = pd.read_csv(path := tmp_path / "a.PHENO1.glm.linear", sep="\t", dtype={"#CHROM": str})
    own = own.dropna(subset="BETA").query("POS > 0").reset_index(drop=True)
    found = open_gwas(path).match(own[["#CHROM", "POS", "REF", "ALT"]].set_axis(SITE, axis=1))
    expected = own["BETA"].where(own["A1"] == own["ALT"], -own["BETA"])
    assert found.sites["beta"].to_numpy() == pytest.approx(expected.to_numpy())

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from varqtl.errors import InputError
from varqtl.readers.gwas import open_gwas

RNG = np.random.default_rng(0)
SITES = pd.DataFrame(
    {
        "chromosome": np.repeat(["2", "X"], 20),
        "position": 100_000 + 700 * np.arange(40),
        "ref": np.tile(["A", "CT"], 20),
        "alt": np.tile(["G", "C"], 20),
    }
)
CHROM, POS, REF, ALT = (SITES[name] for name in SITES)
BETA, SE = RNG.normal(0, 0.1, 40), RNG.uniform(0.02, 0.04, 40)
P = 2 * stats.norm.sf(np.abs(BETA / SE))
FLIP = RNG.random(40) < 0.5
A1, A2, B1 = ALT.mask(FLIP, REF), REF.mask(FLIP, ALT), np.where(FLIP, -BETA, BETA)
SSF = {"chromosome": CHROM.replace("X", "23"), "base_pair_location": POS}
SSF |= {"effect_allele": A1, "other_allele": A2}
PLAIN = SSF | {"beta": B1, "standard_error": SE}
PLINK = {"#CHROM": CHROM, "POS": POS, "ID": ".", "REF": REF, "ALT": ALT, "A1": A1, "TEST": "ADD"}
FORMS = {
    "catalog": (PLAIN | {"p_value": P}, False),
    "odds": (SSF | {"beta": "NA", "odds_ratio": np.exp(B1), "standard_error": SE}, True),
    "p only": (SSF | {"beta": B1, "standard_error": "#NA", "p_value": P}, False),
    "log p": (SSF | {"hazard_ratio": np.exp(B1), "neg_log_10_p_value": -np.log10(P)}, True),
    "interval": (
        SSF
        | {"odds_ratio": np.exp(B1), "ci_lower": np.exp(B1 - 1.96 * SE)}
        | {"ci_upper": np.exp(B1 + 1.96 * SE)},
        True,
    ),
    "plink": (PLINK | {"OBS_CT": 900, "BETA": B1, "SE": SE, "P": P}, False),
    "plink logistic": (PLINK | {"OR": np.exp(B1), "LOG(OR)_SE": SE, "P": P}, True),
    "regenie": (
        {"CHROM": CHROM, "GENPOS": POS, "ID": "rs1", "ALLELE0": A2, "ALLELE1": A1, "N": 900}
        | {"TEST": "ADD", "BETA": B1, "SE": SE, "LOG10P": -np.log10(P), "EXTRA": "NA"},
        False,
    ),
    "saige": (
        {"CHR": "chr" + CHROM, "POS": POS, "Allele1": A2, "Allele2": A1, "AF_Allele2": 0.3}
        | {"BETA": B1, "SE": SE, "p.value": P, "N_case": 400},
        True,
    ),
    "from R": (PLAIN | {"base_pair_location": [f"{p:.6e}" for p in POS]}, False),
    "lower case": (PLAIN | {"effect_allele": A1.str.lower()}, False),
}


def written(path, columns, separator="\t"):
    pd.DataFrame(columns).to_csv(path, sep=separator, index=False)
    return path


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("name", "separator"), [("a.tsv", "\t"), ("a.gz", " "), ("a.csv", ",")])
def test_every_form_gives_the_effects_of_alt(form, name, separator, tmp_path):
    columns, binary = FORMS[form]
    found = open_gwas(written(tmp_path / name, columns, separator)).match(SITES)
    assert found.sites[list(SITES)].to_dict("list") == SITES.to_dict("list")
    assert found.sites["beta"].to_numpy() == pytest.approx(BETA)
    assert found.sites["se"].to_numpy() == pytest.approx(SE, rel=1e-4)
    assert (found.binary, found.n_rows, found.left_out) == (binary, 40, {})


def test_rows_that_cannot_be_used_are_counted(tmp_path):
    rows = pd.DataFrame(FORMS["plink"][0])
    rows.loc[0, "SE"] = rows.loc[0, "P"] = np.nan
    rows.loc[1, ["REF", "ALT", "A1"]] = ["T", "G", "G"]
    extra = [rows[2:3].assign(BETA=9), rows[3:4], rows.assign(TEST="age", BETA=9)]
    found = open_gwas(written(tmp_path / "a.tsv", pd.concat([rows, *extra]))).match(SITES)
    assert found.sites["beta"].to_numpy() == pytest.approx(BETA[3:])
    assert found.left_out == {"other alleles": 1, "no effect or standard error": 1, "repeated": 3}


def test_rows_are_found_in_any_block_of_a_long_file(tmp_path):
    rows = pd.DataFrame(PLAIN)
    others = rows.sample(60_000, replace=True, random_state=0).assign(chromosome="7")
    mixed = pd.concat([rows, others]).sample(frac=1, random_state=0)
    found = open_gwas(written(tmp_path / "a.tsv", mixed)).match(SITES)
    assert found.sites["beta"].to_numpy() == pytest.approx(BETA)
    assert found.n_rows == 60_040


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (PLAIN | {"base_pair_location": POS + 351}, "another genome build"),
        (PLAIN | {"chromosome": "5"}, "does not cover the hits"),
        (SSF | {"p_value": P}, "no column beta or odds_ratio"),
        (PLAIN | {"standard_error": "NA"}, "no variant around the hits has an effect"),
        (PLAIN | {"beta": ["high", *B1[1:]]}, r"'high' \(row 1, column 'beta'\)"),
        (pd.DataFrame(PLAIN)[:0], "no rows|cannot be read"),
    ],
)
def test_a_useless_file_is_refused(columns, message, tmp_path):
    with pytest.raises(InputError, match=f"a.tsv: .*({message})"):
        open_gwas(written(tmp_path / "a.tsv", columns)).match(SITES)


def test_a_truncated_file_is_refused(tmp_path):
    path = written(tmp_path / "a.gz", pd.concat([pd.DataFrame(PLAIN)] * 2000))
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match="truncated"):
        open_gwas(path).match(SITES)


def test_a_stated_build_must_be_the_scans(tmp_path):
    path = written(tmp_path / "GCST1_buildGRCh38.tsv", PLAIN)
    open_gwas(path).check_build("GRCh38")
    with pytest.raises(InputError, match="GRCh38, but the scan is on GRCh37"):
        open_gwas(path).check_build("GRCh37")
    path.with_name(f"{path.name}-meta.yaml").write_text("gwas_id: 1\ngenome_assembly: GRCh37\n")
    open_gwas(path).check_build("GRCh37")


@pytest.mark.skipif(not shutil.which("plink2"), reason="needs plink2")
def test_plinks_own_output_is_read(tmp_path):
    options = ["--dummy", "300", "50", "acgt", "scalar-pheno", "--seed", "1", "--threads", "1"]
    steps = ["--glm", "allow-no-covars", "--out", "a"]
    subprocess.run(["plink2", *options, *steps], cwd=tmp_path, check=True, capture_output=True)
    own = pd.read_csv(path := tmp_path / "a.PHENO1.glm.linear", sep="\t", dtype={"#CHROM": str})
    own = own.dropna(subset="BETA").reset_index(drop=True)
    found = open_gwas(path).match(
        own[["#CHROM", "POS", "REF", "ALT"]].set_axis(list(SITES), axis=1)
    )
    expected = own["BETA"].where(own["A1"] == own["ALT"], -own["BETA"])
    assert found.sites["beta"].to_numpy() == pytest.approx(expected.to_numpy())

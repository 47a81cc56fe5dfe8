"""What the sources of summary statistics call their columns."""

import re
from collections.abc import Sequence

from varqtl.errors import InputError
from varqtl.readers.columns import plain
from varqtl.readers.files import examples

# Each field's names, by preference. Case and punctuation do not count. "@" is a population of
# Pan-UKB, and "#" a number.
NAMES = {
    "chromosome": "chromosome chrom chr chr_name hg19chrc",
    "position": "base_pair_location pos bp position base_pair ps chr_position genpos",
    "id": "rsid rsids rs_id snp markername variant variant_id snpid markerid id rs marker name",
    "effect_allele": "effect_allele ea tested_allele coded_allele a1 allele1",
    "other_allele": "other_allele non_effect_allele nea oa a2 allele0 allele2 a0 omitted ax",
    "ref": "ref reference_allele",
    "alt": "alt alternate_allele",
    "beta": "beta beta_@ effect log_or log_odds b effect_size slope all_inv_var_meta_beta "
    "inv_var_meta_beta",
    "ratio": "odds_ratio or hazard_ratio hr",
    "se": "standard_error se se_@ log(or)_se stderrlogor sebeta stderr slope_se "
    "all_inv_var_meta_sebeta inv_var_meta_sebeta",
    "lower": "ci_lower l95 lci_effect or_95l",
    "upper": "ci_upper u95 uci_effect or_95u",
    "z": "z zscore z_stat t_stat stat",
    "p": "p_value p pval pval_@ p_bolt_lmm_inf p_bolt_lmm p_wald p_lrt p_score pval_nominal "
    "all_inv_var_meta_p inv_var_meta_p",
    "log_p": "neg_log_10_p_value log10p neg_log10_p mlogp mlog10p neglog10_pval_@ log(p)",
    "frequency": "effect_allele_frequency eaf a1freq freq1 af1 freq.a1 af_allele2 "
    "freq_tested_allele af_alt alt_freqs aaf af_@ af_controls_@ fcon frq_u_# f_u all_meta_af "
    "frq freq af minor_af maf",
    "minor_allele": "minor_allele",
    "n": "n obs_ct sample_size n_total totalsamplesize n_complete_samples neff neffdiv2 nmiss "
    "weight",
    "cases": "n_case n_cases ncas nca num_cases",
    "controls": "n_ctrl n_control n_controls ncon nco num_controls",
    "test": "test",
    "doubtful": "low_confidence_variant low_confidence_@",
    "gene": "gene_id phenotype_id molecular_trait_id gene probe",
}
# The GWAS Catalog's older harmonised files keep the authors' columns beside their own.
_HARMONISED = {
    "chromosome": "hm_chrom",
    "position": "hm_pos",
    "effect_allele": "hm_effect_allele",
    "other_allele": "hm_other_allele",
    "beta": "hm_beta",
    "ratio": "hm_odds_ratio",
    "lower": "hm_ci_lower",
    "upper": "hm_ci_upper",
    "frequency": "hm_effect_allele_frequency",
    "z": "",
}
# In GWAS-VCF, these are keys of FORMAT.
VCF_KEYS = {"beta": "ES", "se": "SE", "log_p": "LP", "z": "EZ", "frequency": "AF", "n": "SS"}
_POPULATIONS = ("meta_hq", "meta", "eur", "csa", "afr", "eas", "mid", "amr")
_OF_SAIGE = "af_allele2 ac_allele2"
_OF_METAL = "markername stderr freq1 zscore direction"
_OF_CASES = "n_case n_cases af_case af_cases a1freq_cases af_alt_cases maf_cases af_cases_@ fcas "
_OF_CASES += "frq_a_# f_a"
# These frequencies' names do not say whose they are.
_OF_ANY_ALLELE = "frq freq af af_@ minor_af maf"


class Columns(dict[str, str]):
    """A header's columns by field."""

    def __init__(self, header: Sequence[str]) -> None:
        self._spelt = {plain(name): name for name in reversed(header)}
        self._population = next((p for p in _POPULATIONS if plain(f"beta{p}") in self._spelt), "@")
        names = NAMES | (_HARMONISED if self._find("hm_effect_allele") else {})
        super().__init__({f: name for f, own in names.items() if (name := self._find(own))})
        if self.named("position", "ps") and self.named("n", "nmiss"):
            del self["n"]  # PLINK counts the calls that are not missing, and GEMMA those that are.
        if self._find(_OF_SAIGE) and {"effect_allele", "other_allele"} <= set(self):
            self.exchange_alleles()
        if "alt" in self and "effect_allele" not in self:
            self["effect_allele"] = self["alt"]

    def _find(self, names: str) -> str | None:
        for name in names.split():
            pattern = plain(name.replace("@", self._population)) + r"\d+" * name.endswith("#")
            if "@" not in name or self._population != "@":
                for key, spelling in self._spelt.items():
                    if re.fullmatch(pattern, key):
                        return spelling
        return None

    def named(self, field: str, names: str) -> bool:
        return field in self and self[field] == self._find(names)

    def exchange_alleles(self) -> None:
        self["effect_allele"], self["other_allele"] = self["other_allele"], self["effect_allele"]

    @property
    def of_cases(self) -> bool:
        return self._find(_OF_CASES) is not None

    @property
    def alleles_are_numbered(self) -> bool:
        """Whether only custom makes the first allele the effect's, as in A1 and A2."""
        names = [plain(self.get(field, "")) for field in ("effect_allele", "other_allele")]
        return names in (["a1", "a2"], ["allele1", "allele2"])

    @property
    def may_be_saige(self) -> bool:
        return self.named("other_allele", "allele2") and not self._find(_OF_METAL)

    @property
    def frequency_is_vague(self) -> bool:
        return self.named("frequency", _OF_ANY_ALLELE)

    def check(self, source: str, header: Sequence[str]) -> None:
        """Refuse a header that lacks the variants' places, effect alleles, effects or errors."""
        needs: list[tuple[str, ...]] = [("chromosome", "id"), ("position", "id")]
        needs += [] if self.named("id", "variant variant_id") else [("effect_allele",)]
        if "z" in self and not {"beta", "ratio"} & set(self):
            needs += [("n", "cases")]
        else:
            needs += [("beta", "ratio"), ("se", "p", "log_p", "lower", "z")]
        for fields in needs:
            if not set(fields) & set(self):
                wanted = " or ".join(NAMES[field].split()[0] for field in fields)
                raise InputError(
                    f"{source}: has no column {wanted}; its columns are {examples(header, 20)}. "
                    "Give the summary statistics as they were written, or add or rename the column."
                )

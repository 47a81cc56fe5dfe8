"""What the sources of summary statistics call their columns."""

import re
from collections.abc import Iterator, Sequence

from varqtl.errors import InputError
from varqtl.readers.columns import plain
from varqtl.readers.files import examples

# Each field's names, by preference. Case and punctuation do not count, "*" is any ending, and a
# name may end in a genome build.
NAMES = {
    "chromosome": "chromosome chrom chr chr_name chr_id hg19chrc hg19chr hg18chr",
    "position": "base_pair_location pos bp position base_pair ps bpos chr_position chr_pos genpos",
    "id": "rsid rsids rs_id rs_number snp markername variant variant_id snpid markerid id rs "
    "marker name chr:position chr:pos chr:bp cptid",
    "effect_allele": "effect_allele ea tested_allele coded_allele a1_effect a1 allele1",
    "other_allele": "other_allele non_effect_allele non_coded_allele nea oa a2_other a2 allele0 "
    "allele2 a0 omitted ax",
    "ref": "ref reference_allele",
    "alt": "alt alternate_allele alt1",
    "beta": "beta effect log_or log_odds b effect_size effect_a1 slope",
    "ratio": "odds_ratio or or(a1) hazard_ratio hr",
    "se": "standard_error se log(or)_se stderrlogor sebeta beta_se stderr slope_se se_gc se_dgc",
    "lower": "ci_lower l95 lci_effect or_95l or_95%_ci_low or_lower",
    "upper": "ci_upper u95 uci_effect or_95u or_95%_ci_up or_upper",
    "z": "z zscore z_stat t_stat stat",
    "p": "p_value p pval p_bolt_lmm_inf p_bolt_lmm p_linreg p_wald p_lrt p_score pval_nominal "
    "p_value_gc p_dgc",
    "log_p": "neg_log_10_p_value log10p neg_log10_p neg_log10_pval minus_log10_pval mlogp mlog10p "
    "pvalue_neg_log10 log(p)",
    "frequency": "effect_allele_frequency effect_allele_freq eaf a1freq freq1 af1 freq.a1* "
    "freq.allele1* af_allele2 freq_tested_allele* af_alt alt_freqs alt_freq pooled_alt_af aaf "
    "af_controls fcon frq_u* f_u all_meta_af eaf* frq freq frequency af minor_af maf",
    "minor_allele": "minor_allele",
    "n": "n obs_ct sample_size n_total total_n totalsamplesize n_complete_samples n_samples "
    "num_samples n_analyzed n_obs neff n_effective neffdiv2 neff_half nmiss weight",
    "cases": "n_case n_cases ncas nca num_cases cases",
    "controls": "n_ctrl n_control n_controls ncon nco num_controls controls",
    "test": "test",
    "doubtful": "low_confidence_variant low_confidence",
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
# Where a file has several analyses, as in beta_meta and beta_EUR, the first of these is read.
_ANALYSES = "meta_hq meta all_inv_var_meta inv_var_meta fixed fixed_effects eur"
_BUILD = r"((hg|grch|b|build)\d\d)"
_OF_SAIGE = "af_allele2 ac_allele2 p.value.na is.spa* vartstar missingrate"
_OF_METAL = "markername stderr freq1 zscore direction"
_OF_CASES = "n_case n_cases ncas af_case af_cases a1freq_cases af_alt_cases maf_cases fcas "
_OF_CASES += "frq_a_* f_a p_nospa is.spa*"
# These frequencies' names do not say whose they are.
_OF_ANY_ALLELE = "frq freq frequency af minor_af maf"


class Columns(dict[str, str]):
    """A header's columns by field."""

    def __init__(self, header: Sequence[str]) -> None:
        self._spelt = {plain(name): name for name in header}
        self.analysis = ("", "")  # what its columns' names begin and end with
        if not self._find(f"{NAMES['beta']} {NAMES['ratio']} hm_beta"):
            self.analysis = self._choose_analysis()
        names = NAMES | (_HARMONISED if self._find("hm_effect_allele") else {})
        super().__init__({f: name for f, own in names.items() if (name := self._find(own))})
        if self.named("position", "ps") and self.named("n", "nmiss"):
            del self["n"]  # PLINK counts the calls that are not missing, and GEMMA those that are.
        if self._find(_OF_SAIGE) and self.alleles_are_numbered:
            self.exchange_alleles()
        if "alt" in self:
            self.setdefault("effect_allele", self["alt"])
        elif self.named("ref", "reference_allele") and self.named("other_allele", "other_allele"):
            self.setdefault("effect_allele", self.pop("ref"))  # as GWAMA names it

    def _choose_analysis(self) -> tuple[str, str]:
        parts = (name.partition("beta") for name in self._spelt if "beta" in name)
        found = {
            before + after: (before, after)
            for before, _, after in parts
            if {f"{before}se{after}", f"{before}sebeta{after}"} & set(self._spelt)
        }
        known = (found[each] for each in map(plain, _ANALYSES.split()) if each in found)
        return next(known, next(iter(found.values())) if len(found) == 1 else ("", ""))

    def every(self, names: str) -> Iterator[str]:
        """Yield the columns that have one of these names, the best first."""
        for before, after in (self.analysis, ("", ""), ("", _BUILD)):
            for name in names.split():
                pattern = before + plain(name) + ".*" * name.endswith("*") + after
                yield from (own for key, own in self._spelt.items() if re.fullmatch(pattern, key))

    def _find(self, names: str) -> str | None:
        return next(self.every(names), None)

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
            needs += [("n", "cases", "se")]
        else:
            needs += [("beta", "ratio"), ("se", "p", "log_p", "lower", "z")]
        for fields in needs:
            if not set(fields) & set(self):
                wanted = " or ".join(NAMES[field].split()[0] for field in fields)
                other = " If these are many genes' eQTLs, give them to `varqtl replicate`."
                raise InputError(
                    f"{source}: has no column {wanted}; its columns are {examples(header, 20)}. "
                    f"Add that column, or rename the one that holds it.{other * ('gene' in self)}"
                )

"""GWAS summary statistics, read in a stream, of which only some variants' rows are kept."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from scipy import special

from varqtl.arrays import FloatArray, IntArray
from varqtl.errors import InputError
from varqtl.readers.columns import MISSING, as_numbers, first_column
from varqtl.readers.files import examples, open_bytes, open_text, reading
from varqtl.readers.genome import build_of_file, declared_build, normalise_chromosome
from varqtl.readers.tables import Table, open_table

SITE = ["chromosome", "position", "ref", "alt"]
# What each field is called in GWAS-SSF, PLINK 2, REGENIE, SAIGE and their like, by preference.
_NAMES = {
    "chromosome": ("chromosome", "chrom", "chr"),
    "position": ("base_pair_location", "pos", "genpos", "position", "bp"),
    "effect_allele": ("effect_allele", "ea", "a1", "allele1", "alt"),
    "other_allele": ("other_allele", "non_effect_allele", "nea", "a2", "allele0", "allele2"),
    "ref": ("ref",),
    "alt": ("alt",),
    "beta": ("beta", "effect", "log_or"),
    "ratio": ("odds_ratio", "or", "hazard_ratio"),
    "se": ("standard_error", "se", "log(or)_se", "sebeta", "stderr"),
    "lower": ("ci_lower", "l95"),
    "upper": ("ci_upper", "u95"),
    "p": ("p_value", "p", "pval"),
    "log_p": ("neg_log_10_p_value", "log10p", "neg_log10_p"),
    "n": ("n", "obs_ct", "sample_size"),
    "test": ("test",),
}
_OF_SAIGE = ("af_allele2", "ac_allele2")
_OF_CASES = ("n_case", "n_cases", "af_case", "af_cases", "a1freq_cases")
_MISSING = [*MISSING, "#na"]
# In another build about 1% of variants match by chance. Two different arrays share more than this.
_FEWEST_MATCHED = 0.1
_NEAR = 10_000


@dataclass(frozen=True)
class Matches:
    """The sites that a GWAS has, with `beta` per ALT allele, `se` and `n`; and its other rows."""

    sites: pd.DataFrame
    binary: bool
    n_rows: int
    left_out: dict[str, int]  # of the rows at the sites' positions, by reason


@dataclass(frozen=True)
class GwasFile:
    table: Table
    columns: dict[str, str]  # by field
    build: str | None

    @property
    def path(self) -> Path:
        return self.table.path

    def check_build(self, build: str | None) -> None:
        if self.build and build and self.build != build:
            raise InputError(
                f"{self.path}: its name or metadata says genome build {self.build}, but the scan "
                f"is on {build}. Download the GWAS on {build}, or lift it over and rename it."
            )

    def match(self, sites: pd.DataFrame) -> Matches:
        """Find distinct `sites` by position and alleles, in either order."""
        rows, n_rows, n_near = self._rows_at(sites)
        beta, se, from_ratios = self._effects(rows)
        found = _alleles(rows).assign(beta=beta, se=se, n=self._numbers(rows, "n"))
        counts = [len(found)]
        found = found.reset_index().merge(_in_both_orders(sites))
        counts.append(found["row"].nunique())
        if len(sites) and counts[-1] < max(_FEWEST_MATCHED * min(len(sites), n_near), 1):
            raise InputError(
                f"{self.path}: only {counts[-1]:,} of its {n_rows:,} rows match one of the "
                f"{len(sites):,} variants around the hits by position and alleles, where "
                f"{n_near:,} lie near them. It is on another genome build, or does not cover the "
                "hits. Give the GWAS of all variants, on the build of the genotypes."
            )
        found = found[np.isfinite(found["beta"]) & np.isfinite(found["se"]) & (found["se"] > 0)]
        counts.append(found["row"].nunique())
        if len(sites) and found.empty:
            raise InputError(
                f"{self.path}: no variant around the hits has an effect with a standard error or "
                "a p-value. Give a GWAS that has them."
            )
        # An insertion and a deletion at one position can have the same two alleles.
        found = found.assign(beta=found["beta"] * found["sign"]).drop_duplicates([*SITE, "beta"])
        found = found.drop_duplicates(SITE, keep=False)
        counts.append(found["row"].nunique())
        reasons = ("other alleles", "no effect or standard error", "repeated")
        return Matches(
            found[[*SITE, "beta", "se", "n"]].sort_values(SITE, ignore_index=True),
            from_ratios or first_column(self.table.header, _OF_CASES) is not None,
            n_rows,
            {why: int(n) for why, n in zip(reasons, -np.diff(counts), strict=True) if n},
        )

    def _rows_at(self, sites: pd.DataFrame) -> tuple[pd.DataFrame, int, int]:
        """Return the rows at the sites' positions, and count all rows and those near a site."""
        names = list(sites["chromosome"].unique())
        codes = {name: code for code, name in enumerate(names)}
        own = _keys(sites["chromosome"].map(codes).to_numpy(), sites["position"].to_numpy())
        wanted = np.unique(np.append(own, [-(2**62), 2**62]))
        kept, n_rows, n_near = list[pd.DataFrame](), 0, 0
        for batch in self._batches():
            spelt = batch["chromosome"].dictionary_encode()
            known = [codes.get(normalise_chromosome(n), -1) for n in spelt.dictionary.to_pylist()]
            chromosomes = np.array(known, np.int64)[spelt.indices.to_numpy()]
            positions = self._positions(batch["position"], n_rows + 1)
            keys = _keys(chromosomes, positions)
            after = np.searchsorted(wanted, keys)
            distances = np.minimum(wanted[after] - keys, keys - wanted[after - 1])
            if "test" in self.columns:  # Covariates and other models have rows of their own.
                tests = pc.match_substring_regex(batch["test"], r"(?i)^\s*add(-[^i].*)?\s*$")
                distances[~tests.to_numpy(zero_copy_only=False)] = _NEAR + 1
            if len(at := np.flatnonzero(distances == 0)) or not kept:
                place = {"chromosome": np.array(names, object)[chromosomes[at]]}
                kept.append(batch.take(at).to_pandas().assign(**place, position=positions[at]))
                kept[-1].index = pd.Index(at + n_rows + 1, name="row")
            n_rows, n_near = n_rows + len(batch), n_near + int((distances <= _NEAR).sum())
        if not kept:
            raise InputError(f"{self.path}: has a header but no rows. Download it again.")
        return pd.concat(kept), n_rows, n_near

    def _batches(self) -> Iterator[pa.RecordBatch]:
        header = [str(number) for number in range(len(self.table.header))]
        used = {field: str(self.table.header.index(name)) for field, name in self.columns.items()}
        with reading(self.path, "a table"), open_bytes(self.path) as stream:
            for batch in pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    column_names=header, skip_rows=self.table.lines_above_rows, use_threads=False
                ),
                pyarrow.csv.ParseOptions(delimiter=self.table.delimiter),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(header, pa.string()),
                    include_columns=sorted(set(used.values())),
                ),
            ):
                yield pa.record_batch({field: batch[column] for field, column in used.items()})

    def _positions(self, texts: pa.Array, first: int) -> IntArray:
        try:
            return texts.cast(pa.int64()).to_numpy()
        except pa.ArrowInvalid:  # Some are missing, or R wrote them as 1e+05.
            column = texts.to_pandas().rename(self.columns["position"])
            column.index += first
            return np.nan_to_num(self._parsed(column, whole=True), nan=-1).astype(np.int64)

    def _parsed(self, texts: pd.Series, whole: bool = False) -> FloatArray:
        absent = texts.str.strip().str.lower().isin([*_MISSING, "inf", "-inf"])
        return as_numbers(texts.mask(absent, ""), str(self.path), whole=whole)

    def _numbers(self, rows: pd.DataFrame, field: str) -> FloatArray:
        if field not in rows:
            return np.full(len(rows), np.nan)
        return self._parsed(rows[field].rename(self.columns[field]), whole=field == "n")

    def _effects(self, rows: pd.DataFrame) -> tuple[FloatArray, FloatArray, bool]:
        """Return beta and its error, each from the best columns that a row has filled."""
        fields = ("beta", "ratio", "se", "lower", "upper", "p", "log_p")
        beta, ratio, se, lower, upper, p, log_p = (self._numbers(rows, field) for field in fields)
        with np.errstate(all="ignore"):
            width = np.where(np.isnan(ratio), upper - lower, np.log(upper / lower))
            beta = np.where(np.isnan(beta), np.log(ratio), beta)
            ln_p = np.where(np.isnan(log_p), np.log(p), -np.abs(log_p) * np.log(10))
            for other in (np.abs(beta / special.ndtri_exp(ln_p - np.log(2))), width / 3.919928):
                se = np.where(np.isfinite(se) & (se > 0), se, other)
        return beta, se, bool(np.isfinite(ratio).any())


def open_gwas(source: str | Path) -> GwasFile:
    """Recognise the columns, without reading the rows."""
    table = open_table(source)
    found = {field: first_column(table.header, names) for field, names in _NAMES.items()}
    columns = {field: name for field, name in found.items() if name is not None}
    if first_column(table.header, _OF_SAIGE) and {"effect_allele", "other_allele"} <= set(columns):
        # SAIGE's effects are of Allele2, and everyone else's of Allele1.
        swapped = columns["other_allele"], columns["effect_allele"]
        columns["effect_allele"], columns["other_allele"] = swapped
    if not {"ref", "alt"} <= set(columns):
        columns = {field: name for field, name in columns.items() if field != "ref"}
    needs = ("chromosome", "position", "effect_allele", "other_allele ref", "beta ratio")
    for fields in map(str.split, (*needs, "se p log_p lower")):
        if not set(fields) & set(columns):
            raise InputError(
                f"{table.path}: has no column {' or '.join(_NAMES[f][0] for f in fields)}; its "
                f"columns are {examples(table.header, 20)}. Give summary statistics from the GWAS "
                "Catalog, PLINK 2, REGENIE or SAIGE, or rename the column."
            )
    return GwasFile(table, columns, _stated_build(table))


def _stated_build(table: Table) -> str | None:
    """Return the build in the GWAS Catalog's metadata file, or else in the comments or the name."""
    if (beside := table.path.with_name(table.path.name + "-meta.yaml")).is_file():
        with open_text(beside, "metadata") as text:
            if line := re.search(r"^genome_assembly:.*", text.read(), re.MULTILINE):
                return declared_build(line[0])
    return build_of_file(table.path, table.preamble)


def _keys(chromosomes: IntArray, positions: IntArray) -> IntArray:
    return (chromosomes.astype(np.int64) << 40) + positions


def _alleles(rows: pd.DataFrame) -> pd.DataFrame:
    def letters(field: str) -> pd.Series:
        return rows[field].str.strip().str.upper()

    effect = letters("effect_allele")
    # PLINK 2 tests the minor allele, which may be either.
    if "other_allele" in rows:
        other = letters("other_allele")
    else:
        other = letters("ref").where(letters("ref") != effect, letters("alt"))
    return rows[SITE[:2]].assign(effect=effect, other=other)


def _in_both_orders(sites: pd.DataFrame) -> pd.DataFrame:
    ref, alt = sites["ref"].str.upper(), sites["alt"].str.upper()
    same, swapped = {"effect": alt, "other": ref}, {"effect": ref, "other": alt}
    return pd.concat([sites[SITE].assign(**same, sign=1), sites[SITE].assign(**swapped, sign=-1)])

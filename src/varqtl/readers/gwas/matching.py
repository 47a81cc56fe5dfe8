"""Keep the rows of a GWAS that are at some variants, and the strong ones between them."""

import copy
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from varqtl import interrupts
from varqtl.arrays import FloatArray, IntArray
from varqtl.errors import InputError
from varqtl.readers.files import examples
from varqtl.readers.genome import (
    Numbering,
)
from varqtl.readers.gwas.alleles import align
from varqtl.readers.gwas.effects import read_effects
from varqtl.readers.gwas.names import Columns
from varqtl.readers.gwas.places import REACH, Chain, Places
from varqtl.readers.gwas.sources import (
    Batch,
    Source,
    as_text,
    first_texts,
    log_pvalues,
    numbers,
    tolerant,
    unpack_vcf,
)
from varqtl.wording import counted

SITE = ["chromosome", "position", "ref", "alt"]
_TEXTS = ("effect_allele", "other_allele", "ref", "alt", "minor_allele")
_COUNTS = ("n", "cases", "controls")
_NUMBERS = ("beta", "ratio", "se", "lower", "upper", "z", "p", "log_p", "frequency", *_COUNTS)
# In another build about 1% of variants match by chance. Two different arrays share more than this.
_FEWEST_MATCHED = 0.1
_NEAR = 10_000
_STRONG_Z, _STRONG_LN_P = 4.5, -11.0
_ALLELES_IN_ID = r"\d[:_-](?P<ref>[ACGT]+)[:_/-](?P<alt>[ACGT]+)"
PLACE_IN_ID = r"^(?i:chr)?(\d+|[XYZW])[:_-]\d"
_MOST_UNEVEN = 0.1


@dataclass(frozen=True)
class Matches:
    # The sites that the study has: `beta` per ALT allele, `se`, `n`, and ALT's `frequency`.
    sites: pd.DataFrame
    # Its strong variants near them that are none of them: `z`, with no sign, and `frequency`.
    others: pd.DataFrame
    binary: bool
    n_rows: int
    left_out: dict[str, int]  # of the rows at the sites' positions, by reason
    effect_allele: str  # the column that was taken for it
    notes: list[str]


@dataclass(frozen=True)
class GwasFile:
    name: str  # for messages
    source: Source
    columns: Columns
    numbering: Numbering
    chain: Chain | None
    build: str | None = None
    of_cases: bool = False
    lacks_places: bool = False  # its rows have no position, and need their ids

    @property
    def path(self) -> Path:
        return Path(self.name)

    @property
    def by_id(self) -> bool:
        return self.lacks_places and not self.first_chromosome()

    def check_build(self, build: str | None) -> None:
        if self.build and build and self.build != build and not (self.chain or self.by_id):
            raise InputError(
                f"{self.name}: its name or metadata says genome build {self.build}, but the scan "
                f"is on {build}. Give --chain with a liftOver chain from {self.build} to {build}."
            )

    def first_chromosome(self) -> str | None:
        """Return the chromosome of the first row, if it names one."""
        name = self.columns["id" if self.lacks_places else "chromosome"]
        for text in first_texts(self.source, name)[:1].to_pylist():
            if not self.lacks_places or re.match(PLACE_IN_ID, text):
                return self.numbering(re.split("[:_-]", text)[0], plink=True)
        return None

    def match(self, sites: pd.DataFrame, *, in_part: bool = False) -> Matches:
        """Find distinct `sites`, which may have ids in `variant` and frequencies in `af`.

        A file that holds a study `in_part` may lie far from them all.
        """
        places, columns = Places(sites, self.numbering, self.chain), copy.copy(self.columns)
        rows, n_rows, n_near = self._rows(tolerant(self.source, uneven := Counter[int]()), places)
        notes = [f"Its effects are those of {columns['beta']}."] if any(columns.analysis) else []
        if uneven:
            notes.append(self._describe_uneven(uneven, n_rows))
        sites = sites.assign(key=places.keys, af=sites.get("af", np.nan))
        found = align(rows, sites, columns, self.name)
        counts = Counter({"other alleles": int(rows["at_site"].sum()) - len(set(found.rows))})
        if len(sites) and (n_near or not in_part):
            self._check_cover(len(set(found.rows)), rows, n_rows, n_near, sites)
        frequencies = rows["frequency"].to_numpy(copy=True)
        usable, ours = found.problems == "", sites["af"].to_numpy()[found.sites]
        frequencies[found.rows] = np.where(np.isnan(found.frequencies), ours, found.frequencies)
        sizes = _sizes(rows)
        effects = read_effects(rows, frequencies, sizes, columns, self.name)
        for problem, bad in (
            ("marked as of low confidence", rows["doubtful"].to_numpy()),
            ("no effect or standard error", ~(np.isfinite(effects.beta) & (effects.se > 0))),
            ("effect and p-value disagree", effects.contradicted),
        ):
            found.problems[usable & bad[found.rows]] = problem
            usable = found.problems == ""
        if len(found.rows) and not usable.any():
            raise InputError(
                f"{self.name}: no variant around the hits has an effect with a standard error or "
                "a p-value. Give a GWAS that has them."
            )
        unused = ~usable & ~np.isin(found.rows, found.rows[usable])
        counts.update(dict(zip(found.rows[unused], found.problems[unused], strict=True)).values())
        at = found.rows[usable]
        kept = pd.DataFrame({"row": at, "site": found.sites[usable], "se": effects.se[at]}).assign(
            beta=effects.beta[at] * found.signs[usable],
            n=sizes[at],
            frequency=found.frequencies[usable],
            gene="",
        )
        self._refuse_many_genes(distinct := kept.drop_duplicates(["site", "beta"]))
        distinct = distinct.drop_duplicates("site", keep=False)
        counts["repeated"] = len(kept) - len(distinct)
        strong = (np.abs(effects.z) > _STRONG_Z) & ~rows["doubtful"]
        strong &= ~np.isin(rows.index, kept["row"][kept["site"].isin(distinct["site"])])
        others = pd.DataFrame(places.describe(rows["key"][strong].to_numpy()))
        matched = sites[SITE].iloc[distinct["site"]].reset_index(drop=True)
        shown = ["beta", "se", "n", "frequency"]
        return Matches(
            matched.join(distinct[shown].reset_index(drop=True)).sort_values(
                SITE, ignore_index=True
            ),
            others.assign(z=np.abs(effects.z)[strong], frequency=frequencies[strong]),
            ("beta" in columns or "ratio" in columns)
            and (self.of_cases or effects.are_ratios or bool((rows["controls"] > 0).any())),
            n_rows,
            {why: int(n) for why, n in counts.items() if n},
            columns.get("effect_allele", f"the last allele in {columns.get('id')}"),
            notes + found.notes + effects.notes,
        )

    def _describe_uneven(self, widths: Counter[int], n_rows: int) -> str:
        what = (
            f"{counted(widths.total(), 'row')} with {widths.most_common(1)[0][0]} fields where the "
            f"header has {len(self.source.header)}"
        )
        if widths.total() > _MOST_UNEVEN * n_rows:
            raise InputError(
                f"{self.name}: has {what}. Give each row every column. If it is joined from files "
                "whose columns differ, give those one by one."
            )
        return f"Left out: {what}."

    def _check_cover(
        self, n_matched: int, rows: pd.DataFrame, n_rows: int, n_near: int, sites: pd.DataFrame
    ) -> None:
        n_sites = len(sites)
        if n_matched >= max(_FEWEST_MATCHED * min(n_sites, n_near), 1):
            return
        if rows["key"][rows["at_site"]].nunique() > min(n_sites, n_near) / 2:
            raise InputError(
                f"{self.name}: its variants are those of the genotypes, but only {n_matched:,} "
                f"have their alleles. Its effect alleles are "
                f"{examples(rows['effect_allele'].unique())}. Give both as bases, such as A or GT."
            )
        if self.by_id:
            raise InputError(
                f"{self.name}: it names its variants by {self.columns['id']} alone, and only "
                f"{n_matched:,} match the ids and alleles of the genotypes around the hits "
                f"({examples(sites.get('variant', []))}). Add its chromosomes and positions."
            )
        remedy = "give --chain with a liftOver chain from its build to that of the genotypes"
        if self.chain:
            remedy = f"check that {self.chain.path.name} leads from its build to the genotypes'"
        raise InputError(
            f"{self.name}: only {n_matched:,} of its {n_rows:,} rows match one of the "
            f"{n_sites:,} variants around the hits by position and alleles, where {n_near:,} lie "
            "near them. It is on another genome build, or does not cover the hits. Give the GWAS "
            f"of all variants, and {remedy}."
        )

    def _refuse_many_genes(self, kept: pd.DataFrame) -> None:
        """A column named `gene` may only give each variant's nearest one."""
        repeats = kept["site"].duplicated(keep=False)
        genes = kept["gene"].unique()
        annotates = self.columns.named("gene", "gene") and repeats.mean() < 0.1
        if (len(genes) > 1 and not annotates) or (repeats.sum() > 20 and repeats.mean() > 0.5):
            what = f"genes ({examples(genes)})" if len(genes) > 1 else "genes or traits"
            raise InputError(
                f"{self.name}: holds the effects on several {what}, and coloc takes one trait. "
                "Give one trait's rows, or look your hits up in it with `varqtl replicate`."
            )

    def _rows(self, source: Source, places: Places) -> tuple[pd.DataFrame, int, int]:
        """Return the rows at the sites and the strong ones around, and count all and those near."""
        used = {field: name for field, name in self.columns.items() if name in self.source.header}
        if "effect_allele" in used and not self.lacks_places:
            used.pop("id", None)
        kept, n_rows, n_near = list[pa.Table](), 0, 0
        for batch in source.batches(used):
            interrupts.check()
            lines = np.arange(len(next(iter(batch.values())))) + n_rows + 1
            if {"chromosome", "position"} <= set(batch):
                given = self._numbers(batch, "position", lines)
                positions = np.nan_to_num(given).clip(0, 1e12).astype(np.int64)
                keys, turned = places.locate(as_text(batch["chromosome"]), positions)
                if self.lacks_places and "id" in batch:
                    by_ids = places.locate_ids(batch["id"])
                    keys, turned = map(np.where, [positions > 0] * 2, (keys, turned), by_ids)
            else:
                keys, turned = places.locate_ids(batch["id"])
            distances = places.distances(keys)
            near = np.flatnonzero(distances <= REACH)
            if "test" in batch:  # Covariates and other models have rows of their own.
                near = near[self._additive(as_text(batch["test"].take(near)))]
            n_rows, n_near = n_rows + len(lines), n_near + int((distances[near] <= _NEAR).sum())
            if len(near) or not kept:
                batch = {field: values.take(near) for field, values in batch.items()}
                if "format" in batch:
                    batch, origins = unpack_vcf(batch)
                    near = near[origins]
                own = {"key": keys[near], "turned": turned[near], "at_site": distances[near] == 0}
                kept.append(self._parsed(batch, lines[near], own))
                if "gene" in batch:  # At once, as such files are huge.
                    pairs = pd.DataFrame({"site": own["key"], "gene": batch["gene"].to_pandas()})
                    self._refuse_many_genes(pairs[own["at_site"]].drop_duplicates())
        if not n_rows:
            raise InputError(f"{self.name}: has a header but no rows. Download it again.")
        rows = pa.concat_tables(kept).to_pandas()
        return (
            rows.assign(**{f: np.nan for f in ("frequency", *_COUNTS) if f not in rows}),
            n_rows,
            n_near,
        )

    def _additive(self, tests: pa.Array) -> np.ndarray:
        additive = np.asarray(pc.match_substring_regex(tests, r"(?i)^\s*add(-[^i].*)?\s*$"))
        if len(tests) > 50 and not additive.any():
            raise InputError(
                f"{self.name}: its {self.columns['test']} is {examples(tests.unique())}, and not "
                "ADD. Give the results of an additive test."
            )
        return additive

    def _numbers(self, batch: Batch, field: str, lines: IntArray) -> FloatArray:
        whole = field in ("position", *_COUNTS)
        return numbers(batch[field], self.name, self.columns[field], lines, whole)

    def _parsed(self, batch: Batch, lines: IntArray, own: dict[str, np.ndarray]) -> pa.Table:
        """Return a batch's rows that are at a site, or may be strong, with numbers as numbers."""
        if "p" in batch and pa.types.is_string(batch["p"].type):
            batch["p"] = pc.ascii_ltrim(batch["p"], "< ")
        found = {f: self._numbers(batch, f, lines) for f in _NUMBERS if f in batch}
        if "p" in found:
            found["ln_p"] = log_pvalues(batch["p"], found["p"])
        if "frequency" in found:
            known = (found["frequency"] >= 0) & (found["frequency"] <= 1)
            found["frequency"] = np.where(known, found["frequency"], np.nan)
        if "effect_allele" not in batch:
            alleles = pc.extract_regex(as_text(batch["id"]), _ALLELES_IN_ID).flatten()
            batch |= {"ref": alleles[0], "effect_allele": alleles[1]}
        flags = as_text(batch["doubtful"]) if "doubtful" in batch else pa.repeat("", len(lines))
        found["doubtful"] = np.asarray(pc.equal(pc.utf8_lower(flags), "true"))
        texts = {field: as_text(batch[field]) for field in _TEXTS if field in batch}
        return pa.table(found | texts | own).filter(own["at_site"] | ~_surely_weak(found))


def _surely_weak(found: dict[str, np.ndarray]) -> np.ndarray:
    def get(field: str) -> np.ndarray:
        return found.get(field, np.full(len(found["doubtful"]), np.nan))

    with np.errstate(all="ignore"):
        effect = np.fmax(np.abs(get("beta")), np.abs(np.log(get("ratio"))))
        weak = np.fmax(effect / get("se"), np.abs(get("z"))) < _STRONG_Z
        weak |= (get("ln_p") > _STRONG_LN_P) & (get("p") <= 1)
        return weak | (np.abs(get("log_p")) * np.log(10) < -_STRONG_LN_P)


def _sizes(rows: pd.DataFrame) -> FloatArray:
    """Return the sample sizes; with cases and controls, that of a balanced study as powerful."""
    n, cases, controls = (rows[field].where(rows[field] > 0) for field in _COUNTS)
    return (4 / (1 / cases + 1 / controls)).fillna(n).fillna(cases).to_numpy(float)

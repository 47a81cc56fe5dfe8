"""Stream a QTL study, and keep its rows for some pairs of a gene and a variant."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import special

from varqtl import interrupts
from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.progress import log
from varqtl.readers.genome import Numbering
from varqtl.readers.gwas.alleles import align
from varqtl.readers.gwas.places import Chain, Places
from varqtl.readers.gwas.qtl_files import QtlColumns, QtlFile
from varqtl.readers.gwas.sources import Batch, as_text, numbers
from varqtl.readers.naming import GeneNames
from varqtl.stats.traits.kinds import BULK, MEAN

_ALLELES = ("effect_allele", "other_allele", "ref", "alt")
_NUMBERS = ("beta", "se", "z", "p", "log_p", "frequency", "n", "low", "high")
_ALLELES_IN_ID = r"\d[:_](?P<ref>[ACGT]+)[:_/](?P<alt>[ACGT]+)"
_NEAR, _SAMPLED, _ROWS_PER_LINE = 10_000, 1000, 20_000_000
_TELLING = 0.1  # Frequencies tell an allele from the other if both are this far from a half.
_Z_95 = 1.96
LISTED = ["group", "trait", "gene", "site", "beta", "se", "pvalue", "problem"]


@dataclass(frozen=True)
class Wanted:
    genes: pd.DataFrame  # gene_id and symbol, of all that we have
    sites: pd.DataFrame  # distinct: variant, chromosome, position, ref, alt and af
    pairs: pd.DataFrame  # `gene` and `site`, as rows of those two
    probes: IntArray  # the genes of which `sites` has the whole window, to check the build by
    numbering: Numbering
    chain: Path | None


@dataclass
class Listed:
    """What a file holds. `rows` has `LISTED`, with effects for ALT, and "" for no problem."""

    rows: pd.DataFrame
    # By group and trait, the wanted genes that it has.
    genes: dict[tuple[str, str], set[int]] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)  # second names of its groups
    # Of its `rows`, those of `our_genes`; of a sample, the `sampled` and the `large` p-values; and
    # of the probes' rows, all (`probed`), and those `near` or `at` a variant of ours.
    counts: Counter[str] = field(default_factory=Counter)
    places: set[int] = field(default_factory=set)  # of the probes' variants that it has
    first_genes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def look_up(wanted: Wanted, file: QtlFile) -> Listed:
    return _Reader(wanted, file).read()


class _Reader:
    def __init__(self, wanted: Wanted, file: QtlFile) -> None:
        self.wanted, self.file, self.columns = wanted, file, file.columns
        chain = Chain(wanted.chain, wanted.numbering) if wanted.chain else None
        self.places = Places(wanted.sites, wanted.numbering, chain)
        self.names, self.known = GeneNames(wanted.genes), dict[str, int]()
        self.found = Listed(pd.DataFrame(columns=LISTED))
        genes = np.arange(len(wanted.genes) + 1)  # The last stands for any other.
        self.is_wanted, self.is_probe = (
            np.isin(genes, each) for each in (wanted.pairs["gene"], wanted.probes)
        )
        keys = self.places.keys[wanted.pairs["site"]]
        self.pairs = pd.MultiIndex.from_arrays([wanted.pairs["gene"], keys]).unique()

    def read(self) -> Listed:
        counts, kept = self.found.counts, []
        for batch in self.file.source.batches(self.columns):
            interrupts.check()
            lines = np.arange(len(batch["gene"])) + counts["rows"] + 1
            counts["rows"] += len(lines)
            if len(lines) and counts["rows"] % _ROWS_PER_LINE < len(lines):
                log.info(f"{self.file.name}: {counts['rows']:,} rows read")
            if "round" in batch:  # Later rounds are conditional on the first.
                first = np.flatnonzero(~(self._numbers(batch, "round", lines) > 1))
                batch, lines = _taken(batch, first), lines[first]
            if len(lines) and (rows := self._keep(batch, lines)) is not None:
                kept.append(rows)
        if kept:
            self.found.rows = self._aligned(pd.concat(kept, ignore_index=True))
        return self.found

    def _numbers(self, batch: Batch, name: str, lines: IntArray) -> FloatArray:
        if name not in batch:
            return np.full(len(lines), np.nan)
        whole = name in ("position", "n")
        return numbers(batch[name], self.file.name, self.columns[name], lines, whole)

    def _keep(self, batch: Batch, lines: IntArray) -> pd.DataFrame | None:
        found, genes = self.found, self._genes(batch)
        some = np.arange(0, len(lines), -(-len(lines) // _SAMPLED))
        pvalues = _pvalues(self._statistics(_taken(batch, some), lines[some]))
        found.counts.update(
            sampled=int(np.isfinite(pvalues).sum()),
            large=int((pvalues > 0.5).sum()),
            our_genes=int((genes >= 0).sum()),
        )
        codes, contexts = self._contexts(batch)
        if not len(own := np.flatnonzero(self.is_wanted[genes])):
            return None
        batch, lines, genes, codes = _taken(batch, own), lines[own], genes[own], codes[own]
        for both in pd.unique(codes * len(self.is_wanted) + genes).tolist():
            code, gene = divmod(both, len(self.is_wanted))
            found.genes[contexts[code]].add(gene)
        keys, turned = self._locate(batch, lines)
        distances, probed = self.places.distances(keys), self.is_probe[genes]
        found.counts.update(
            probed=int(probed.sum()),
            near=int((distances[probed] <= _NEAR).sum()),
            at=int((distances[probed] == 0).sum()),
        )
        found.places.update(pd.unique(keys[probed & (distances == 0)]).tolist())
        at = np.flatnonzero(distances == 0)
        at = at[self.pairs.get_indexer(pd.MultiIndex.from_arrays([genes[at], keys[at]])) >= 0]
        if not len(at):
            return None
        batch, labels = _taken(batch, at), [contexts[code] for code in codes[at]]
        rows = pd.DataFrame(labels, columns=["group", "trait"])
        rows = rows.assign(gene=genes[at], key=keys[at], turned=turned[at])
        return rows.assign(**self._statistics(batch, lines[at]), **_alleles(batch))

    def _statistics(self, batch: Batch, lines: IntArray) -> dict[str, FloatArray]:
        return {name: self._numbers(batch, name, lines) for name in _NUMBERS}

    def _genes(self, batch: Batch) -> IntArray:
        spelt = as_text(batch["gene"]).dictionary_encode()
        names, codes = spelt.dictionary.to_pylist(), spelt.indices.to_numpy()
        self.found.first_genes = self.found.first_genes or names[:4]
        if new := [index for index, name in enumerate(names) if name not in self.known]:
            ids, symbols = [names[index] for index in new], None
            if "symbol" in batch:
                firsts = np.unique(codes, return_index=True)[1][new]
                symbols = as_text(batch["symbol"].take(firsts)).to_pylist()
            self.known |= zip(ids, self.names.find(ids, symbols).tolist(), strict=True)
        return np.array([self.known[name] for name in names])[codes]

    def _contexts(self, batch: Batch) -> tuple[IntArray, dict[int, tuple[str, str]]]:
        """Return a code for each row, and each code's group and trait."""
        codes, contexts = np.zeros(len(batch["gene"]), np.int64), {}
        for name in {"group", "trait"} & batch.keys():
            spelt = as_text(batch[name]).dictionary_encode()
            codes = codes * len(spelt.dictionary) + spelt.indices.to_numpy()
        for row, code in pd.Series(codes).drop_duplicates().items():
            named = ("group", "trait", "alias")
            own = {name: str(batch[name][row].as_py()) for name in named if name in batch}
            group, trait = own.get("group", self.file.group), own.get("trait", self.file.trait)
            contexts[code] = group, MEAN.name if trait == BULK.name else trait
            self.found.genes.setdefault(contexts[code], set())
            self.found.aliases[own.get("alias", group)] = group
        return codes, contexts

    def _locate(self, batch: Batch, lines: IntArray) -> tuple[IntArray, BoolArray]:
        if not {"chromosome", "position"} <= batch.keys():
            return self.places.locate_ids(batch["id"])
        positions = np.nan_to_num(self._numbers(batch, "position", lines)).clip(0, 1e12)
        return self.places.locate(as_text(batch["chromosome"]), positions.astype(np.int64))

    def _aligned(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Pair the rows with our variants. One whose alleles fit none is kept, and marked."""
        sites = self.wanted.sites.assign(key=self.places.keys, site=range(len(self.places.keys)))
        sites = sites[sites["key"].isin(rows["key"])]
        same = ["key", "turned", *rows.columns.intersection(_ALLELES)]
        rows = rows.assign(record=rows.groupby(same, sort=False).ngroup())
        records = rows.drop_duplicates("record").set_index("record")
        lacking = records["effect_allele"] == ""
        found = [self._unstated(records[lacking], sites)] if lacking.any() else []
        if len(stated := records[~lacking]):
            pairs = align(stated, sites, self.columns, self.file.name)
            self.found.notes += pairs.notes
            own = {"record": stated.index[pairs.rows], "sign": pairs.signs}
            own |= {"site": sites["site"].to_numpy()[pairs.sites], "problem": pairs.problems}
            found.append(pd.DataFrame(own))
        rows = rows.merge(sites[["key", "site", "af"]]).merge(pd.concat(found), how="left")
        rows["problem"] = np.where(rows["problem"] == "", "", "alleles")
        beta, se, pvalues = self._effects(rows, self.columns)
        rows.loc[(rows["problem"] == "") & ~np.isfinite(beta + pvalues), "problem"] = "no_value"
        return rows.assign(beta=beta * rows["sign"], se=se, pvalue=pvalues)[LISTED]

    def _unstated(self, records: pd.DataFrame, sites: pd.DataFrame) -> pd.DataFrame:
        """Take the effect for ALT's where no allele is named, unless frequencies say otherwise."""
        alone = sites.drop_duplicates("key", keep=False)[["key", "site", "af"]]
        pairs = records[["key", "frequency"]].reset_index().merge(alone)
        theirs, ours = pairs["frequency"] - 0.5, pairs["af"] - 0.5
        telling = np.minimum(theirs.abs(), ours.abs()) > _TELLING
        other = telling & (theirs * ours < 0)
        # Where some are clearly the other way, the file is not in the order of the reference.
        unknown = ~telling & (other.sum() > 0.02 * telling.sum())
        self.found.notes.append(
            "It does not name the alleles, so its effects are taken for those of our ALT"
            + (", unless its frequencies show REF." if telling.any() else ". Check that.")
        )
        pairs = pairs.assign(sign=np.where(other, -1, 1), problem=np.where(unknown, "alleles", ""))
        return pairs[["record", "site", "sign", "problem"]]

    def _effects(self, rows: pd.DataFrame, columns: QtlColumns) -> tuple[FloatArray, ...]:
        given = {name: rows[name].to_numpy() for name in _NUMBERS}
        beta, se, z, pvalues = given["beta"], given["se"], given["z"], _pvalues(given)
        spread = np.sqrt(2 * rows["af"] * (1 - rows["af"])).to_numpy()
        with np.errstate(all="ignore"):
            if "beta" not in columns:
                se = 1 / (spread * np.sqrt(given["n"] + z * z))
                beta = z * se
            elif columns.are_correlations:
                beta = beta / spread
            by_p = -special.ndtri(np.maximum(pvalues, np.finfo(float).tiny) / 2)
            se = np.where(se > 0, se, np.abs(beta / np.where(np.isnan(z), by_p, z)))
            # Our own `se` widens with the p-value, where the interval tells the error itself.
            se = np.fmin(se, np.minimum(beta - given["low"], given["high"] - beta) / _Z_95)
        if "beta" not in columns or columns.are_correlations:
            source = columns.get("beta") or f"{columns['z']} and {columns['n']}"
            self.found.notes.append(f"Its effects come from {source}, in SDs of expression.")
        return beta, np.where(np.isfinite(se) & (se > 0), se, np.nan), pvalues


def _taken(batch: Batch, rows: IntArray) -> Batch:
    indices = pa.array(rows)
    return {name: values.take(indices) for name, values in batch.items()}


def _pvalues(given: dict[str, FloatArray]) -> FloatArray:
    with np.errstate(all="ignore"):
        z = np.where(np.isnan(given["z"]), given["beta"] / given["se"], given["z"])
    found = np.where((given["p"] >= 0) & (given["p"] <= 1), given["p"], np.nan)
    for other in (10 ** -np.abs(given["log_p"]), 2 * special.ndtr(-np.abs(z))):
        found = np.where(np.isnan(found), other, found)
    return found


def _alleles(batch: Batch) -> dict[str, list[str]]:
    """Return the alleles' columns. Those that the file lacks come from the ids, or are empty."""
    found = {name: batch[name] for name in _ALLELES if name in batch}
    if not found.keys() & {"other_allele", "ref"}:
        ids = as_text(batch["id"]) if "id" in batch else pa.repeat("", len(batch["gene"]))
        ref, alt = pc.extract_regex(ids, _ALLELES_IN_ID).flatten()
        found = {"ref": ref, "alt": alt, "effect_allele": alt} | found
    found.setdefault("effect_allele", pa.repeat("", len(batch["gene"])))
    return {name: as_text(values).to_pylist() for name, values in found.items()}

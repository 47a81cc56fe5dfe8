"""Where a study's rows lie among the scan's variants: by position, through a chain, or by id."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from varqtl.arrays import BoolArray, IntArray
from varqtl.errors import InputError
from varqtl.readers.files import local_path, reading
from varqtl.readers.genome import Numbering
from varqtl.readers.gwas.sources import as_text, piece

# A place is one number: its chromosome's code, and then its position in so many bits.
_BITS = 40
NOWHERE = -(1 << _BITS)
REACH = 100_000  # Rows this close to a variant are looked at.
_BIN = 20_000


class Chain:
    """A liftOver chain from a study's build to the scan's."""

    def __init__(self, source: str | Path, numbering: Numbering) -> None:
        import liftover

        self.path = local_path(source)
        with reading(self.path, "a chain file"):
            self._file = liftover.ChainFile(str(self.path), one_based=True)
        self.names = {numbering(name): name for name in self._file}
        if not self.names:
            raise InputError(f"{self.path}: holds no chain. Give a liftOver chain file.")

    def lift(self, chromosome: str, positions: IntArray) -> list[tuple[str, int, str]]:
        """Return the chromosome, position and strand of each, or "" if it has none or several."""
        target = self._file[self.names.get(chromosome, "")]
        found = (target[position] for position in positions.tolist())
        return [each[0] if len(each) == 1 else ("", 0, "+") for each in found]


class Places:
    def __init__(self, sites: pd.DataFrame, numbering: Numbering, chain: Chain | None) -> None:
        self.sites, self.numbering, self.chain = sites, numbering, chain
        codes, self.names = pd.factorize(sites["chromosome"])
        self.keys = (codes.astype(np.int64) << _BITS) + sites["position"].to_numpy(np.int64)
        self._codes = {name: code for code, name in enumerate(self.names)}
        self._sorted = np.unique(np.append(self.keys, [-(2**62), 2**62]))
        self._bins: dict[str, BoolArray] = {}

    def distances(self, keys: IntArray) -> IntArray:
        after = np.searchsorted(self._sorted, keys)
        return np.minimum(self._sorted[after] - keys, keys - self._sorted[after - 1])

    def describe(self, keys: IntArray) -> dict[str, np.ndarray]:
        names = np.asarray(self.names, object)
        return {"chromosome": names[keys >> _BITS], "position": keys & ((1 << _BITS) - 1)}

    def locate(self, chromosomes: pa.Array, positions: IntArray) -> tuple[IntArray, BoolArray]:
        """Return rows' places, and whether the chain turns them to the other strand."""
        spelt = chromosomes.dictionary_encode()
        names = [self.numbering(name, plink=True) for name in spelt.dictionary.to_pylist()]
        indices, turned = spelt.indices.to_numpy(), np.zeros(len(positions), bool)
        if self.chain is None:
            codes = np.array([self._codes.get(name, -1) for name in names], np.int64)[indices]
            return np.where(positions > 0, (codes << _BITS) + positions, NOWHERE), turned
        keys = np.full(len(positions), NOWHERE)
        for index, name in enumerate(names):
            if name in self.chain.names:
                rows = np.flatnonzero((indices == index) & (positions > 0) & (positions < 2**32))
                rows = rows[self._worth_lifting(name, positions[rows] // _BIN)]
                keys[rows], turned[rows], _ = self._lifted(name, positions[rows])
        return keys, turned

    def _lifted(self, name: str, positions: IntArray) -> tuple[IntArray, BoolArray, BoolArray]:
        assert self.chain is not None
        found = self.chain.lift(name, positions)
        codes = {own: self._codes.get(self.numbering(own), -1) for own in {f[0] for f in found}}
        keys = np.array([(codes[own] << _BITS) + at for own, at, _ in found], np.int64)
        turned, lost = [f[2] == "-" for f in found], [not f[0] for f in found]
        return keys, np.array(turned, bool), np.array(lost, bool)

    def _worth_lifting(self, name: str, bins: IntArray) -> BoolArray:
        """Pass over the stretches whose two ends land far from every variant."""
        known = self._bins.get(name, np.empty(0, bool))
        if (last := bins.max(initial=-1)) >= len(known):
            keys, _, lost = self._lifted(name, np.arange(len(known), last + 2) * _BIN + 1)
            near = lost | (self.distances(keys) <= REACH + _BIN)
            known = self._bins[name] = np.append(known, near[1:] | near[:-1])
        return known[bins]

    def locate_ids(self, ids: pa.Array) -> tuple[IntArray, BoolArray]:
        """Take ids that begin with a chromosome and a position, or that the genotypes have too."""
        ids = as_text(ids)
        parted = pc.replace_substring(pc.replace_substring(ids, "_", ":"), "-", ":")
        digits = piece(parted, ":", 1)
        placed = pc.and_(pc.ascii_is_decimal(digits), pc.less(pc.binary_length(digits), 11))
        placed = pc.and_not(placed, pc.starts_with(ids, "rs"))
        positions = pc.if_else(placed, digits, "0").cast(pa.int64()).to_numpy()
        keys, turned = self.locate(pc.if_else(placed, piece(parted, ":", 0), ""), positions)
        if len(rest := np.flatnonzero(keys < 0)):
            known, places = self._ids
            found = known.get_indexer(_plain_ids(ids.take(rest)).to_numpy(zero_copy_only=False))
            keys[rest] = np.append(places, NOWHERE)[found]
        return keys, turned

    @cached_property
    def _ids(self) -> tuple[pd.Index, IntArray]:
        """The ids that name one place."""
        ids = _plain_ids(pa.array(self.sites.get("variant", []), pa.string()))
        pairs = pd.DataFrame({"id": ids.to_pandas(), "key": self.keys[: len(ids)]})
        pairs = pairs[~pairs["id"].isin(["", "."])].drop_duplicates()
        pairs = pairs.drop_duplicates("id", keep=False)
        return pd.Index(pairs["id"]), pairs["key"].to_numpy()


def _plain_ids(ids: pa.Array) -> pa.Array:
    """Return an rsID without what follows it, such as its alleles or a second rsID."""
    if pc.all(pc.ascii_is_alnum(ids)).as_py():
        return ids
    return pc.replace_substring_regex(ids, r"^(rs\d+)\D.*", r"\1")

"""The names and numbers of chromosomes, and the genome build that a file shows.

The genes and the genotypes together show what the numbers mean, and that rule then holds for every
file. The rule depends on what they show:

- A human genome build: 23 is X, and 24 is Y.
- Genes on X and on every autosome, and variants past 100 Mb on the next number, as `plink --cow` or
  `--mouse` writes X: That number is X, and the next is Y.
- An autosome from 23 on: a chromosome from 27 to 99, 23 beside X, genes on each of 1 to 23, or
  positions on 25 or 26 that fit neither the pseudoautosomal regions nor the mitochondrion: Every
  number is an autosome.
- None of these: 23 is X and 24 is Y, as PLINK writes them by default in any species.

In files that PLINK wrote, VCF too, the two numbers after Y are the pseudoautosomal region, which is
read as X, and MT. If your genes and genotypes are both cut down to an autosome 23 or 24, nothing
shows the species, and the results name it X or Y.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from varqtl.arrays import BoolArray, IntArray

_CHROMOSOMES = [*map(str, range(1, 23)), "X"]
_LENGTHS = {
    "GRCh37": """249250621 243199373 198022430 191154276 180915260 171115067 159138663 146364022
        141213431 135534747 135006516 133851895 115169878 107349540 102531392 90354753 81195210
        78077248 59128983 63025520 48129895 51304566 155270560""",
    "GRCh38": """248956422 242193529 198295559 190214555 181538259 170805979 159345973 145138636
        138394717 133797422 135086622 133275309 114364328 107043718 101991189 90338345 83257441
        80373285 58617616 64444167 46709983 50818468 156040895""",
}
CHROMOSOME_LENGTHS = {
    build: dict(zip(_CHROMOSOMES, map(int, text.split()), strict=True))
    for build, text in _LENGTHS.items()
}
_NAMES = {
    "NCBI36": "ncbi36|hg18|b36",
    "GRCh37": "grch37|hg19|b37|hs37d5|g1k_v37|assembly19|lift37",
    "GRCh38": "grch38|hg38|b38|hs38|assembly38",
    "T2T-CHM13": "chm13",
    "GRCm38": "grcm38|mm10",
    "GRCm39": "grcm39|mm39",
}
_HUMAN_BUILDS = ("NCBI36", "GRCh37", "GRCh38", "T2T-CHM13")
_ALIASES = {"M": "MT", "XY": "X", "PAR1": "X", "PAR2": "X"}
# The first and last base of X between its pseudoautosomal regions.
_SINGLE_X = {"GRCh37": (2_699_521, 154_931_043), "GRCh38": (2_781_480, 155_701_382)}
# A mammal's X is longer than this, and no autosome from the 19th on is.
_LONG_AS_X, _FEWEST_AUTOSOMES = 100_000_000, 18
_MITOCHONDRION = 20_000
_NO_PAR = range(4_000_000, 85_000_000)  # Nothing in this stretch of X is pseudoautosomal.
_SITE = r"([^:]+(?=:)|(?:chr)?(?:\d+|X|Y))[:_]([\d,]+)(?:[:_](\w+?)[:_](\w+?)(?:_b3[78])?)?"

# Each chromosome of a file, by its plain name, with the last position that is known on it, or 0.
Extents = dict[str, int]


def plain_chromosome(name: object) -> str:
    """Return the name without "chr" or leading zeros. A number stays a number."""
    text = re.sub(r"^chr", "", str(name).strip(), flags=re.IGNORECASE)
    if re.fullmatch(r"\d{1,4}(\.\d+)?([eE]\+?0[01])?", text) and float(text).is_integer():
        text = str(int(float(text)))
    elif number := re.fullmatch(r"NC_00000?([12]?\d)\.\d+", text):  # These are all human.
        text = {"23": "X", "24": "Y"}.get(number[1], number[1])
    if text.upper() in ("X", "Y", "MT", *_ALIASES):
        return _ALIASES.get(text.upper(), text.upper())
    return text


@dataclass(frozen=True)
class Numbering:
    """Gives a chromosome the name that it has in a study. `x` is the number of X, if it has one."""

    x: int | None = 23

    def __call__(self, name: object, plink: bool = False) -> str:
        """Y follows X. PLINK goes on with the pseudoautosomal region and the mitochondrion."""
        text = plain_chromosome(name)
        names = ("X", "Y", "X", "MT")[: 4 if plink else 2] if self.x else ()
        return {str(number): each for number, each in enumerate(names, self.x or 0)}.get(text, text)

    def applied(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(chromosome=rename_chromosomes(table["chromosome"], self))

    def extents(self, extents: Extents) -> Extents:
        return last_positions((self(name), end) for name, end in extents.items())

    def notes(self, names: Collection[str]) -> list[str]:
        """Say how the numbers among these plain names are read, where it could be otherwise."""
        if self.x is None:
            return ["Every chromosome with a number is read as an autosome, 23 and 24 too."]
        read = ", ".join(f"{n} as {self(n)}" for n in (self.x, self.x + 1) if str(n) in names)
        return [f"Chromosome numbers are read as PLINK writes them: {read}."] if read else []


HUMAN = Numbering()


def named_site(name: str, numbering: Numbering) -> dict[str, Any]:
    """Read CHR:POS or CHR:POS:REF:ALT as the columns that it fixes. Any other name fixes none."""
    if not (site := re.fullmatch(_SITE, name)):
        return {}
    alleles = {"ref": site[3].upper(), "alt": site[4].upper()} if site[3] else {}
    return {"chromosome": numbering(site[1]), "position": int(site[2].replace(",", ""))} | alleles


def find_numbering(genes: Extents, variants: Extents, build: str | None = None) -> Numbering:
    """Take 23 for X, as most programs do in any species, unless the files show otherwise."""
    if build in _HUMAN_BUILDS:
        return HUMAN
    own = _numbers(genes)
    last = max(own, default=0)
    # PLINK, if it is told the species, gives X the number after the last autosome.
    whole = len(own) == last >= _FEWEST_AUTOSOMES and "X" in genes
    if whole and variants.get(str(last + 1), 0) > _LONG_AS_X:
        return Numbering(last + 1)
    both = last_positions([*genes.items(), *variants.items()])
    if max(_numbers(both), default=0) > 26:
        return Numbering(None)
    autosomal = (
        any({"23", "X"} <= names.keys() for names in (genes, variants))
        or (own >= set(range(1, 24)) and "X" not in both)
        or max(genes.get("25", 0), both.get("26", 0)) > _MITOCHONDRION
        or variants.get("25", 0) in _NO_PAR
    )
    return Numbering(None) if autosomal and both.get("23", 0) <= _LONG_AS_X else HUMAN


def recorded_genome(scan: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the record with the `build` and `x_number` of a scan, or of a meta-analysis."""
    return dict(scan["inputs"].get("genotypes") or scan["inputs"]["cohorts"])


def recorded_numbering(scan: Mapping[str, Any]) -> Numbering:
    """Return the numbering of a scan, from its record."""
    return Numbering(recorded_genome(scan)["x_number"])


def _numbers(names: Iterable[str]) -> set[int]:
    """0 is for unplaced variants, and large numbers are for scaffolds."""
    return {int(name) for name in names if re.fullmatch(r"[1-9]\d?", name)}


def last_positions(places: Iterable[tuple[Any, int]]) -> Extents:
    """Take pairs of a chromosome, however it is spelt, and a position."""
    return {plain_chromosome(name): int(end) for name, end in sorted(places, key=lambda p: p[1])}


def rename_chromosomes(names: pd.Series, rename: Callable[[object], str]) -> pd.Series:
    return names.map({name: rename(name) for name in names.dropna().unique()}).astype(object)


def single_x(build: str | None) -> tuple[int, int]:
    """Return the stretch of X that men have once, or may have once if the build is unknown."""
    return _SINGLE_X.get(build or "", (_SINGLE_X["GRCh37"][0], _SINGLE_X["GRCh38"][1]))


def may_be_haploid(chromosomes: np.ndarray, positions: IntArray, build: str | None) -> BoolArray:
    first, last = single_x(build)
    on_x = (chromosomes == "X") & (positions >= first) & (positions <= last)
    return on_x | (chromosomes == "Y") | (chromosomes == "MT")


def declared_build(text: str) -> str | None:
    """Return the build that a header or a file name mentions, if it mentions only one."""
    # A lifted GENCODE file names the build that it came from, too.
    text = text.lower().rpartition("mapped to")[2]
    # "b37" could be part of a checksum, so it must stand alone.
    text = re.sub(r"(?<=[a-z0-9])b3\d|b3\d(?=[a-z0-9])", "", text)
    found = [build for build, names in _NAMES.items() if re.search(rf"({names})(?!\d)", text)]
    return found[0] if len(found) == 1 else None


def build_of_file(path: Path, header: str = "") -> str | None:
    return declared_build(header) or declared_build(path.name)


def build_from_lengths(lengths: Mapping[str, int]) -> str | None:
    """Return the build whose chromosomes have exactly these lengths."""
    for build, known in CHROMOSOME_LENGTHS.items():
        if any(lengths.get(chromosome) == length for chromosome, length in known.items()):
            return build
    return None

"""The names of chromosomes, and the build that a file declares or that their lengths show."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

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
_ALIASES = {"23": "X", "24": "Y", "M": "MT", "XY": "X", "PAR1": "X", "PAR2": "X"}
# The first and last base of X between its pseudoautosomal regions.
_SINGLE_X = {"GRCh37": (2_699_521, 154_931_043), "GRCh38": (2_781_480, 155_701_382)}


def normalise_chromosome(name: object) -> str:
    """Return the name without "chr" or leading zeros, with X for 23, Y for 24 and MT for M."""
    text = re.sub(r"^chr", "", str(name).strip(), flags=re.IGNORECASE)
    if re.fullmatch(r"\d{1,4}(\.\d+)?([eE]\+?0[01])?", text) and float(text).is_integer():
        text = str(int(float(text)))
    elif number := re.fullmatch(r"NC_00000?([12]?\d)\.\d+", text):
        text = number[1]
    if text.upper() in ("X", "Y", "MT", *_ALIASES):
        return _ALIASES.get(text.upper(), text.upper())
    return text


def plink_chromosome(name: object) -> str:
    """PLINK also numbers the pseudoautosomal region and the mitochondrion."""
    text = normalise_chromosome(name)
    return {"25": "X", "26": "MT"}.get(text, text)


def normalise_chromosomes(
    names: pd.Series, normalise: Callable[[object], str] = normalise_chromosome
) -> pd.Series:
    return names.map({name: normalise(name) for name in names.unique()}).astype(object)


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

"""Which of the scan's variants each row is about, and whether its effect is that of ALT."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.errors import InputError
from varqtl.readers.gwas.names import Columns
from varqtl.wording import counted

_COMPLEMENT = str.maketrans("ACGT", "TGCA")
_INSERTION, _DELETION = r"I\d*|INS", r"D\d*|DEL|-"
_FEWEST = 10  # rows that show a rule of the whole file
_NEARLY_ALL = 0.98
# Frequencies tell an allele from the other if both are this far from a half.
_TELLING = 0.08
# On the scale of arcsin √f, one variant's frequencies in two studies differ by less than this, or
# by less than so many times the typical difference.
_FAR, _TIMES_TYPICAL = 0.2, 8


@dataclass
class Alignment:
    """Pairs of a row and a site."""

    rows: IntArray
    sites: IntArray
    signs: IntArray  # 1 if the row's effect is that of ALT, and −1 if it is that of REF
    frequencies: FloatArray  # of ALT in the study, where the file tells
    problems: np.ndarray  # why a pair cannot be used; "" if it can
    notes: list[str] = field(default_factory=list)


def align(rows: pd.DataFrame, sites: pd.DataFrame, columns: Columns, source: str) -> Alignment:
    """Both frames have a place's `key`. `columns` changes if the effect is the other allele's."""
    pairs = _pairs(rows, sites)
    found = Alignment(
        pairs["row"].to_numpy(),
        pairs["site"].to_numpy(),
        pairs["sign"].to_numpy(copy=True),
        np.full(len(pairs), np.nan),
        np.full(len(pairs), "", object),
    )
    indel, twin, turned = (pairs[name].to_numpy() for name in ("indel", "twin", "turned"))
    plain, ours = ~indel & ~twin, sites["af"].to_numpy(float)[found.sites]
    # Where alleles come in the order of the reference, an indel in the other order is another one.
    order = found.signs * pairs["order"].to_numpy()
    usual = _usual(order[plain]) or int("ref" in rows and plain.sum() < _FEWEST)
    reversed_indel = indel & (order == -usual) & (usual != 0)
    given = pairs["frequency"].to_numpy()
    frequencies = _effect_allele(found, given, ours, plain, columns, source)
    if frequencies is not None:
        found.frequencies = np.where(found.signs > 0, frequencies, 1 - frequencies)
    gaps, other_way = (_gap(f, ours) for f in (found.frequencies, 1 - found.frequencies))
    known = gaps[plain & np.isfinite(gaps)]
    far = max(_FAR, _TIMES_TYPICAL * np.median(known)) if len(known) else _FAR
    found.problems[indel & (gaps > far)] = "another indel"
    found.problems[reversed_indel & ~(gaps < far / 2)] = "another indel"
    _turn_twins(found, twin, turned[plain], ours, (gaps > far) & (other_way < far))
    _keep_the_likeliest(found, np.nan_to_num(gaps) + reversed_indel, indel)
    return found


def _pairs(rows: pd.DataFrame, sites: pd.DataFrame) -> pd.DataFrame:
    """Pair rows and sites that have one place and the same alleles, in any order or strand."""
    left = pd.DataFrame({"key": rows["key"].to_numpy(), "row": np.arange(len(rows))})
    pairs = left.merge(pd.DataFrame({"key": sites["key"].to_numpy(), "site": range(len(sites))}))
    own = rows.iloc[pairs["row"]].reset_index(drop=True)
    ref, alt = (_mapped(sites[n].iloc[pairs["site"]], str.upper) for n in ("ref", "alt"))
    effect, other, first = _alleles(own)
    growth = _mapped(alt, len).astype(int) - _mapped(ref, len).astype(int)
    indel, (longer, shorter) = growth != 0, np.where(growth > 0, (alt, ref), (ref, alt))
    coded = np.zeros(len(pairs), bool)
    for letters in (effect, other):
        codes, names = pd.factorize(letters)
        for pattern, meaning in ((_INSERTION, longer), (_DELETION, shorter), ("R", ref)):
            at = (
                indel
                & np.asarray(pd.Index(names, dtype=object).str.fullmatch(pattern), bool)[codes]
            )
            letters[at], coded = meaning[at], coded | at

    def signs(effect: np.ndarray, other: np.ndarray) -> IntArray:
        same = (effect == alt) & ((other == ref) | (other == ""))
        return same.astype(int) - ((effect == ref) & ((other == alt) | (other == "")))

    direct = signs(effect, other)
    turned = signs(*(_mapped(each, _complement) for each in (effect, other))) * ~indel
    pairs = pairs.assign(
        sign=np.where(direct != 0, direct, turned),
        turned=direct == 0,
        twin=~indel & (_mapped(ref, _complement) == alt),
        indel=indel,
        lone=other == "",
        order=np.where(first, -1, 1) * ~coded,
        frequency=own.get("frequency", np.nan),
    )
    if "minor_allele" in own and "frequency" in own:
        minor = _mapped(own["minor_allele"], str.upper) == _mapped(own["effect_allele"], str.upper)
        pairs["frequency"] = np.where(minor, pairs["frequency"], 1 - pairs["frequency"])
    pairs = pairs[pairs["sign"] != 0]
    # At a site of several alleles, the other strand is an explanation of last resort.
    for name in ("row", "site"):
        pairs = pairs[~pairs["turned"] | ~pairs[name].isin(pairs.loc[~pairs["turned"], name])]
    # A lone allele that is not ours may as well be a third one.
    if pairs["turned"].sum() < (1 - _NEARLY_ALL) * len(pairs):
        pairs = pairs[~(pairs["turned"] & pairs["lone"])]
    return pairs


def _alleles(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, BoolArray]:
    """Return the effect allele, the other one or "", and whether the file calls the former REF."""

    def letters(name: str) -> np.ndarray:
        if name not in rows:
            return np.full(len(rows), "", object)
        found = _mapped(rows[name], lambda text: text.strip().upper())
        found[pd.Index(found).isin(["NA", "#NA", ".", "0", "NAN"])] = ""
        return np.where(rows["turned"], _mapped(found, _complement), found)

    effect, other, ref, alt = map(letters, ("effect_allele", "other_allele", "ref", "alt"))
    # PLINK 2 tests the minor allele, which may be either.
    other = np.where(other != "", other, np.where(ref != effect, ref, alt))
    return effect, other, effect == ref


def _mapped(values: np.ndarray | pd.Series, function: Callable[[str], object]) -> np.ndarray:
    codes, distinct = pd.factorize(np.asarray(values))
    return np.array([function(each) for each in distinct], object)[codes]


def _complement(allele: str) -> str:
    return allele.translate(_COMPLEMENT)[::-1] if set(allele) <= set("ACGT") else allele


def _usual(signs: IntArray) -> int:
    """Return the sign that nearly all have, or else 0."""
    enough = len(signs) >= _FEWEST and abs(signs.mean()) >= 2 * _NEARLY_ALL - 1
    return int(np.sign(signs.mean())) if enough else 0


def _gap(first: FloatArray, second: FloatArray) -> FloatArray:
    return np.abs(np.arcsin(np.sqrt(first)) - np.arcsin(np.sqrt(second)))


def _effect_allele(
    found: Alignment,
    given: FloatArray,
    ours: FloatArray,
    plain: BoolArray,
    columns: Columns,
    source: str,
) -> FloatArray | None:
    """Settle which column has the effect allele, and return that allele's frequencies if known."""
    of_alt, always_ref = found.signs > 0, _usual(found.signs[plain]) < 0
    name, effect = columns.get("frequency"), columns.get("effect_allele")
    readings = {
        "effect": given,
        "other": 1 - given,
        "alt": np.where(of_alt, given, 1 - given),
        "ref": np.where(of_alt, 1 - given, given),
        "minor": np.where((ours < 0.5) == of_alt, given, 1 - given),
    }
    own = np.where(of_alt, ours, 1 - ours)
    told = plain & (np.abs(own - 0.5) > _TELLING) & np.isfinite(given)
    best = "effect"
    if told.sum() >= _FEWEST:
        wrong = {k: np.mean((f < 0.5)[told] != (own < 0.5)[told]) for k, f in readings.items()}
        if (given[told] > 0.5).mean() > 1 - _NEARLY_ALL:
            del wrong["minor"]
        if columns.named("frequency", "maf") and "minor" in wrong:
            del wrong["other"]
        # The earlier reading stands unless a later one is clearly better.
        best = next(k for k in wrong if wrong[k] <= 1.5 * min(wrong.values()) + 0.05)
    elif not np.isfinite(given).any():
        best = "none"
    numbered = columns.alleles_are_numbered
    if always_ref and numbered and (best == "other" or (best == "none" and columns.may_be_saige)):
        if best == "none" or columns.frequency_is_vague:
            reason = f"{name} is the other's frequency" if name else "that is how SAIGE writes them"
            found.notes.append(f"{effect} is always REF, and {reason}.")
            columns.exchange_alleles()
            found.signs = -found.signs
            return given
    elif always_ref and numbered and best != "effect":
        found.notes.append(
            f"{effect} is always REF, and nothing shows whose effect the file gives. Check that "
            "before you read gwas_beta's sign."
        )
    stated = columns.named("effect_allele", "effect_allele ea") and columns.frequency_is_vague
    if best == "other" and not stated:
        raise InputError(
            f"{source}: {name} is the frequency of the allele that is not in {effect or 'ALT'}, so "
            "the effects may be that allele's too. Check the study's description. Then name the "
            f"two columns effect_allele and other_allele, and remove {name} if it is the other's."
        )
    return readings.get(best)


def _turn_twins(
    found: Alignment, twin: BoolArray, turned: BoolArray, ours: FloatArray, wrong: BoolArray
) -> None:
    """Settle the strand of A/T and C/G SNPs: by the file's other SNPs, or else by frequency."""
    share = turned.mean() if len(turned) else 0.0
    theirs = found.frequencies
    telling = twin & (np.minimum(np.abs(theirs - 0.5), np.abs(ours - 0.5)) > _TELLING)
    opposite = (theirs < 0.5) != (ours < 0.5)
    against = (opposite != (share > 0.5))[telling]
    if 1 - _NEARLY_ALL < share < _NEARLY_ALL or against.sum() > max(0.1 * len(against), 2):
        turn = telling & opposite
        found.problems[twin & ~telling] = "strand unknown"
    else:
        turn = twin & (~telling | opposite) if share > 0.5 else telling & opposite & wrong
    found.signs[turn], found.frequencies[turn] = -found.signs[turn], 1 - theirs[turn]
    if n := int(turned.sum() + turn.sum()):
        found.notes.append(f"{counted(n, 'row')} of the other strand turned.")


def _keep_the_likeliest(found: Alignment, misfits: FloatArray, indel: BoolArray) -> None:
    """An insertion and a deletion can share a place and both alleles, so that two pairs fit."""
    for own in (found.rows, found.sites):
        usable = np.flatnonzero(indel & (found.problems == ""))
        least = pd.Series(misfits[usable]).groupby(own[usable]).transform("min").to_numpy()
        found.problems[usable[misfits[usable] > least + _FAR / 2]] = "another indel"
    usable = np.flatnonzero(found.problems == "")
    several = pd.Index(found.rows[usable]).duplicated(keep=False)
    found.problems[usable[several]] = "fit several variants"

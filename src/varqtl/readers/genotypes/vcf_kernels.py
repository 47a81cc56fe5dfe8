"""Compiled decoding of VCF records from their text, which must end with a line feed.

Every loop stops at a line feed, so no kernel reads past the text, whatever it holds.
"""

from typing import Any

import numpy as np
from numba import types

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.calls import MISSING
from varqtl.jit import borrowed, kernel, subroutine

TAB, LINE_FEED, RETURN, COLON, COMMA, DOT, SLASH, BAR, ZERO, PLUS, MINUS = b"\t\n\r:,./|0+-"
LOWER_A, LOWER_E, LOWER_N = b"aen"
LOWER_CASE = 0x20
# The columns of `records`: where the samples' text lies, the number of ALTs, the first row of the
# result, the places of the call and the dosage in FORMAT (or -1), whether that dosage is one for
# each haplotype, and whether the record lies where some people are haploid.
START, END, N_ALTS, ROW, CALL_FIELD, DOSAGE_FIELD, BY_HAPLOTYPE, MAY_BE_HAPLOID = range(8)
DECODED, WRONG_SAMPLE_COUNT, BAD_CALL, BAD_DOSAGE = range(4)
# Rounded probabilities add up to a little more than they should.
SLACK = 0.02
_memchr: Any = types.ExternalFunction("memchr", types.intp(types.intp, types.intc, types.intp))


@kernel
def find_line_feeds(text: IntArray, places: IntArray) -> int:
    """Count the line feeds, and note the places of as many as there is room for."""
    address, count, at = np.intp(text.ctypes.data), 0, 0
    while True:
        found = _memchr(address + at, LINE_FEED, len(text) - at)
        if found == 0:
            return count
        at = found - address + 1
        if count < len(places):
            places[count] = at - 1
        count += 1


@kernel
def find_fields(text: IntArray, starts: IntArray, bounds: IntArray) -> int:
    """Fill `bounds` (records, 18) with the start and end of each record's first nine fields.

    Return the first record that has too few, or -1.
    """
    for record in range(len(starts)):
        at = starts[record]
        for field in range(9):
            bounds[record, 2 * field] = at
            while text[at] != TAB:
                if text[at] == LINE_FEED:
                    return record
                at += 1
            bounds[record, 2 * field + 1] = at
            at += 1
    return -1


@subroutine
def _read_number(text: IntArray, at: int) -> tuple[float, int]:
    """Return the decimal number that starts here, or NaN, and where it ends."""
    sign = -1.0 if text[at] == MINUS else 1.0
    if text[at] == MINUS or text[at] == PLUS:
        at += 1
    value, scale, digits, fraction = 0.0, 1.0, 0, False
    while ZERO <= text[at] <= ZERO + 9 or (text[at] == DOT and not fraction):
        if text[at] == DOT:
            fraction = True
        else:
            value = 10.0 * value + (text[at] - ZERO)
            scale *= 10.0 if fraction else 1.0
            digits += 1
        at += 1
    if digits == 0:
        while text[at] | LOWER_CASE == LOWER_N or text[at] | LOWER_CASE == LOWER_A:  # NA, nan
            at += 1
        return np.nan, at
    if text[at] | LOWER_CASE == LOWER_E:
        direction = -1.0 if text[at + 1] == MINUS else 1.0
        at += 2 if text[at + 1] == MINUS or text[at + 1] == PLUS else 1
        exponent = 0.0
        while ZERO <= text[at] <= ZERO + 9:
            exponent = 10.0 * exponent + (text[at] - ZERO)
            at += 1
        value *= 10.0 ** (direction * exponent)
    return sign * value / scale, at


@kernel
def decode_plain_records(
    text: IntArray,
    records: IntArray,
    columns: IntArray,
    calls: IntArray,
    out: IntArray,
    done: BoolArray,
) -> None:
    """Decode the records that hold nothing but diploid calls of 0, 1 or ".", and mark them `done`.

    The arrays are those of `decode_records`, but `out` takes calls, as does `calls` for all the
    samples of the file.
    """
    text, out = borrowed((text, out))
    for record in range(len(records)):
        start, end = records[record, START], records[record, END]
        only_calls = records[record, CALL_FIELD] == 0 and records[record, DOSAGE_FIELD] < 0
        if not only_calls or records[record, N_ALTS] > 1 or end - start != 4 * len(calls) - 1:
            continue
        fields, odd = text[start - 1 : end], False
        for sample in range(len(calls)):
            before, first = fields[4 * sample], fields[4 * sample + 1]
            between, second = fields[4 * sample + 2], fields[4 * sample + 3]
            odd |= (first | 1 != ZERO + 1) & (first != DOT)
            odd |= (second | 1 != ZERO + 1) & (second != DOT)
            odd |= (between != BAR) & (between != SLASH)
            odd |= before != TAB
            missing = (first == DOT) | (second == DOT)
            calls[sample] = MISSING if missing else (first & 1) + (second & 1)
        done[record] = not odd
        row = out[records[record, ROW]]
        for column in range(len(columns)):
            row[column] = calls[columns[column]]


@subroutine
def _read_samples(
    text: IntArray,
    at: int,
    end: int,
    call_field: int,
    dosage_field: int,
    by_haplotype: int,
    calls: FloatArray,
    dosages: FloatArray,
    ploidy: IntArray,
) -> int:
    """Decode any record into copies of each ALT, as called and as dosed: (ALTs, samples)."""
    n_alts, n_samples = calls.shape
    for sample in range(n_samples):
        if at > end:
            return WRONG_SAMPLE_COUNT
        ploidy[sample] = 0
        complete = False
        for alt in range(n_alts):
            calls[alt, sample] = 0.0
            dosages[alt, sample] = np.nan
        field = 0
        while True:
            if field == call_field:
                complete = True
                if text[at] == BAR or text[at] == SLASH:  # VCF 4.4 may phase the first allele.
                    at += 1
                while True:
                    ploidy[sample] += 1
                    allele, first = 0, at
                    while ZERO <= text[at] <= ZERO + 9 and allele <= n_alts:
                        allele = 10 * allele + (text[at] - ZERO)
                        at += 1
                    if at == first and text[at] == DOT:
                        complete = False
                        at += 1
                    elif at == first or allele > n_alts:
                        return BAD_CALL
                    elif allele > 0:
                        calls[allele - 1, sample] += 1.0
                    if text[at] != BAR and text[at] != SLASH:
                        break
                    at += 1
            elif field == dosage_field and by_haplotype:
                one, at = _read_number(text, at)
                other = np.nan
                if text[at] == COMMA:
                    other, at = _read_number(text, at + 1)
                if abs(one - 0.5) > 0.5 + SLACK or abs(other - 0.5) > 0.5 + SLACK:
                    return BAD_DOSAGE
                dosages[0, sample] = 2.0 * one if np.isnan(other) else one + other
            elif field == dosage_field:
                for alt in range(n_alts):
                    value, at = _read_number(text, at)
                    if value < -SLACK or value > 2.0 + SLACK:
                        return BAD_DOSAGE
                    dosages[alt, sample] = value
                    if text[at] == COMMA and alt < n_alts - 1:
                        at += 1
                    elif alt < n_alts - 1:  # Too few values: whose they are is unknown.
                        for other in range(n_alts):
                            dosages[other, sample] = np.nan
                        break
            else:
                while at < end and text[at] != COLON and text[at] != TAB:
                    at += 1
            at += 1
            if at > end or text[at - 1] == TAB:
                break
            if text[at - 1] != COLON:
                return BAD_CALL if field == call_field else BAD_DOSAGE
            field += 1
        for alt in range(n_alts):
            calls[alt, sample] = calls[alt, sample] * 2.0 / ploidy[sample] if complete else np.nan
    return DECODED if at > end else WRONG_SAMPLE_COUNT


@subroutine
def _prefer_dosages(
    calls: FloatArray, dosages: FloatArray, ploidy: IntArray, any_haploid: bool, doubled: bool
) -> None:
    """Replace calls by dosages where there are any, with haploid ones on the scale of 0 to 2."""
    # On an autosome a lone "." shows no ploidy, and some tools have doubled the dosages already.
    for sample in range(len(calls)):
        if ploidy[sample] == 1:
            any_haploid |= not np.isnan(calls[sample])
            doubled |= dosages[sample] > 1.0 + SLACK
    haploid_scale = 2.0 if any_haploid and not doubled else 1.0
    for sample in range(len(calls)):
        if not np.isnan(dosages[sample]):
            value = dosages[sample] * (haploid_scale if ploidy[sample] == 1 else 1.0)
            calls[sample] = min(max(value, 0.0), 2.0)


@kernel
def decode_records(
    text: IntArray,
    records: IntArray,
    columns: IntArray,
    scratch: FloatArray,
    ploidy: IntArray,
    out: FloatArray,
) -> tuple[int, int]:
    """Fill `out` (variants, columns) with dosages, one row for each ALT of each record.

    `scratch` is (2, most ALTs, samples of the file). Return a status, and the record that it is
    about.
    """
    text, scratch, ploidy, out = borrowed((text, scratch, ploidy, out))
    for record in range(len(records)):
        start, end, n_alts = records[record, START], records[record, END], records[record, N_ALTS]
        call_field, dosage_field = records[record, CALL_FIELD], records[record, DOSAGE_FIELD]
        calls, dosages = scratch[0, :n_alts], scratch[1, :n_alts]
        summed, haploid = records[record, BY_HAPLOTYPE], records[record, MAY_BE_HAPLOID]
        status = _read_samples(
            text, start, end, call_field, dosage_field, summed, calls, dosages, ploidy
        )
        if status != DECODED:
            return status, record
        for alt in range(n_alts):
            if dosage_field >= 0:
                _prefer_dosages(calls[alt], dosages[alt], ploidy, haploid > 0, summed > 0)
            row = out[records[record, ROW] + alt]
            for column in range(len(columns)):
                row[column] = calls[alt, columns[column]]
    return DECODED, 0

"""Tables in the few bytes that let a page hold a whole study. `tables.js` unpacks them.

A column is its distinct values, as they are to be shown, and a code for each row. Numbers are
rounded here and nowhere else.
"""

import base64
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from varqtl.arrays import IntArray
from varqtl.folder.columns import BOOL, FLOAT, INT, VARIANT, Column, Table

_LONGEST_TEXT, _LONGEST_ALLELE = 80, 8
_SITE = [column.name for column in VARIANT[1:]]
_PHRASES = ("status", "reason", "possible_artefact")
_HEADINGS = {
    "chromosome": "chr",
    "af": "ALT freq.",
    "pvalue": "p",
    "qvalue": "q",
    "beta_low": "95% from",
    "beta_high": "to",
    "gene_chromosome": "gene chr",
    "credible_set": "set",
    "set_size": "variants",
}
Described = dict[str, Any]


def deflated(header: Any, *arrays: bytes) -> str:
    text = json.dumps(header, separators=(",", ":"), allow_nan=False).encode()
    # With a block for each array, each gets codes of its own. Longer searches gain little.
    packer = zlib.compressobj(4)
    blocks = [packer.compress(each) + packer.flush(zlib.Z_BLOCK) for each in (text, b"\n", *arrays)]
    return base64.b64encode(b"".join([*blocks, packer.flush()])).decode()


def packed(
    rows: pd.DataFrame, names: Sequence[str], table: Table, genes: pd.Index, digits: int = 3
) -> str:
    """Return some columns of a table, with genes as places in `genes`. Empty columns go."""
    header, planes = [], []
    for described, codes in _columns(rows, names, table, genes, digits):
        if codes is None:  # It shares those of the column that it is `like`.
            header.append(described)
        elif (codes >= 0).any():
            width = 1 + (int(codes.max() + 1).bit_length() - 1) // 8
            header.append(described | {"width": width})
            planes += [((codes + 1) >> 8 * k).astype(np.uint8).tobytes() for k in range(width)]
    return deflated({"length": len(rows), "columns": header}, *planes)


def places(column: pd.Series, genes: pd.Index) -> IntArray:
    """Return each row's place among the genes, or −1."""
    codes, names = pd.factorize(column)
    return np.append(genes.get_indexer(names), -1)[codes]


def _columns(
    rows: pd.DataFrame, names: Sequence[str], table: Table, genes: pd.Index, digits: int
) -> Iterator[tuple[Described, IntArray | None]]:
    declared = {each.name: each for each in table.columns} | {"found": Column("found", BOOL, "")}
    sited = "variant" in names and {"variant", *_SITE} <= {*rows}
    # A gene is shown by its symbol, where that or its id first comes.
    ids = (re.sub("(?<=_)symbol$", "id", "gene_id" if n == "symbol" else n) for n in names)
    last: list[Described] = []
    for name in dict.fromkeys(ids):
        if name not in rows or name not in declared or (sited and name in _SITE):
            continue
        column, values = declared[name], rows[name]
        described = {"name": name, "heading": _HEADINGS.get(name, name), "kind": "text"}
        described["meaning"] = column.meaning.replace("`", "")
        if name in table.gene_columns:
            described |= {"kind": "gene", "heading": name.removesuffix("_id").replace("_", " ")}
            yield described, places(values, genes)
        elif column.type == FLOAT:
            codes, texts = rounded(values.to_numpy(float, na_value=np.nan), digits)
            yield described | {"kind": "number", "values": texts}, codes
        else:
            codes, distinct = pd.factorize(values)
            if column.type == INT:
                yield described | {"kind": "whole", "values": list(map(int, distinct))}, codes
                continue
            texts = [("no", "yes")[bool(v)] if column.type == BOOL else _cut(v) for v in distinct]
            texts = [each.replace("_", " ") for each in texts] if name in _PHRASES else texts
            yield described | {"values": texts}, codes
            if name == "variant" and sited and texts:
                last = _sites(rows.iloc[np.unique(codes, return_index=True)[1][-len(texts) :]])
    yield from ((described, None) for described in last)


def _sites(rows: pd.DataFrame) -> list[Described]:
    known = rows[_SITE].astype(object).where(rows[_SITE].notna(), "")
    chromosomes, positions, refs, alts = (known[name].tolist() for name in _SITE)
    sites = [f"{c}:{p and int(p)}" for c, p in zip(chromosomes, positions, strict=True)]
    alleles = [
        f"{_cut(ref, _LONGEST_ALLELE)}/{_cut(alt, _LONGEST_ALLELE)}"
        for ref, alt in zip(refs, alts, strict=True)
    ]
    return [
        {"name": name, "heading": heading, "kind": name, "meaning": meaning}
        | {"like": "variant", "values": values}
        for name, heading, meaning, values in (
            ("site", "position", "The variant's chromosome and position.", sites),
            ("alleles", "REF/ALT", "Effects are per copy of ALT.", alleles),
        )
    ]


def _cut(text: str, longest: int = _LONGEST_TEXT) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def rounded(values: np.ndarray, digits: int = 3) -> tuple[IntArray, list[str]]:
    """Return codes, and the texts that they stand for. A number below 0.001 has two digits."""
    known = np.flatnonzero(~np.isnan(values))
    numbers = np.nan_to_num(values[known])
    powers = np.floor(np.log10(np.abs(numbers).clip(min=1e-308))).astype(int)
    units = powers + 1 - np.where(powers < -3, 2, digits)
    # Numbers with the same key have the same text, which is made from one of them.
    keys = powers * 10_000 + np.rint(numbers / 10.0**units).astype(int)
    codes = np.full(len(values), -1)
    codes[known], distinct = pd.factorize(keys, sort=True)
    examples = np.zeros(len(distinct))
    examples[codes[known]] = values[known]
    return codes, [_written(number, digits) for number in examples.tolist()]


def _written(number: float, digits: int) -> str:
    text = f"{number:.1e}" if abs(number) < 0.001 else f"{number:#.{digits}g}"
    return re.sub(r"e\+?(-?)0*", r"e\1", text).rstrip(".") if number else "0"

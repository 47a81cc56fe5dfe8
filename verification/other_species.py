"""However a species numbers its chromosomes, a gene has cis hits on its own alone."""

import tempfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pgenlib

import varqtl
from verification.findings import Finding

_PEOPLE, _VARIANTS = 100, 10


def _numbers(last):
    return {str(number + 1): str(number + 1) for number in range(last)}


# Each chromosome's name among the genes, and in the .bim file.
SPECIES = {
    "cattle, X as 30": _numbers(29) | {"X": "30"},
    "sheep": _numbers(26) | {"X": "X"},
    "zebrafish": _numbers(25),
    "human, X as 23": _numbers(22) | {"X": "23"},
    "mouse, X as 20": _numbers(19) | {"X": "20"},
    "mouse, X as 23": _numbers(19) | {"X": "23"},
    "wheat": {f"{n}{genome}": f"{n}{genome}" for n in range(1, 8) for genome in "ABD"},
}


def _write(names, folder, rng):
    """Give each gene an eQTL of its own, and a stronger one at that place on another chromosome."""
    places = np.array([120_000_000 if name == "X" else 20_000_000 for name in names])
    places += 700_000_000 * ("1A" in names)
    people = [f"s{number}" for number in range(_PEOPLE)]
    calls = rng.binomial(2, 0.4, (len(names), _VARIANTS, _PEOPLE)).astype(np.int8)
    with pgenlib.PgenWriter(bytes(folder / "g.pgen"), _PEOPLE, len(names) * _VARIANTS) as file:
        file.append_biallelic_batch(calls.reshape(-1, _PEOPLE))
    (folder / "g.fam").write_text("".join(f"0 {person} 0 0 0 -9\n" for person in people))
    (folder / "g.bim").write_text(
        "".join(
            f"{code} {name}.{number} 0 {place + number} A G\n"
            for (name, code), place in zip(names.items(), places, strict=True)
            for number in range(_VARIANTS)
        )
    )
    values = calls[:, 0] + 1.2 * np.roll(calls[:, 1], -2, axis=0)
    values += rng.normal(0, 0.3, values.shape)
    genes = pd.DataFrame(
        {"#chr": list(names), "start": places - 1, "end": places, "id": list(names)}
    )
    genes.join(pd.DataFrame(values, columns=people)).to_csv(folder / "p.bed", sep="\t", index=False)
    return {"phenotypes": folder / "p.bed", "genotypes": folder / "g.pgen"}


def check(settings):
    rows = []
    for species in settings.grid(*SPECIES):
        names = SPECIES[species]
        with tempfile.TemporaryDirectory() as name:
            files = _write(names, Path(name), np.random.default_rng(zlib.crc32(species.encode())))
            results = varqtl.map(
                **files, out=Path(name, "out"), threads=settings.threads, no_report=True
            )
            qtls = results.qtls
            (file,) = varqtl.export(results, format="sumstats")["file"]
            exported = pd.read_csv(file, sep="\t", dtype=str)
        own = (qtls["variant"] == qtls["gene_id"] + ".0") & (qtls["chromosome"] == qtls["gene_id"])
        whole = exported.groupby("gene_id").size() == _VARIANTS
        rows.append(
            {"species": species, "genes": len(names)}
            | {"led by their own eQTL": own.sum(), "exported with their own variants": whole.sum()}
        )
    return Finding(rows, all(len(set(list(row.values())[1:])) == 1 for row in rows))

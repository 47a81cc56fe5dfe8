"""Cohorts of many cell types, with a genome of independent variants in a PLINK file."""

import itertools

import anndata
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import scipy.sparse

# One type of 45% and one of 3%, and others from 12% down to 0.05%.
_OTHERS = np.geomspace(0.12, 0.0005, 28)
SHARES = np.array([0.45, 0.03, *(0.52 * _OTHERS / _OTHERS.sum())])
TYPES = np.array([f"type{number:02d}" for number in range(len(SHARES))], object)
FREQUENCIES = (0.3, 0.06, 0.1, 0.18, 0.5)  # The variants take them in turn.
_CODES = np.array([3, 2, 0])  # PLINK's, by copies of its first allele
_SPACING, _AT_ONCE = 8000, 20_000


def _quartets(frequency, siblings):
    """Return 65,536 equally likely bytes, each with the calls of four people."""
    chances = np.zeros(256)
    alleles = np.array(list(itertools.product((0, 1), repeat=8))).reshape(256, 4, 2)
    weights = np.where(alleles, frequency, 1 - frequency).prod(axis=(1, 2))
    if siblings:  # The first two are the parents, and each child takes an allele of either.
        turns = alleles[:, 0, alleles[..., 0]] + alleles[:, 1, alleles[..., 1]]
        np.add.at(chances, _CODES[turns] @ 4 ** np.arange(4), weights[:, None] / 256)
    else:
        np.add.at(chances, _CODES[alleles.sum(axis=2)] @ 4 ** np.arange(4), weights)
    return chances.cumsum().searchsorted((np.arange(65_536) + 0.5) / 65_536).astype(np.uint8)


def write_genome(folder, n_donors, n_variants, siblings, rng):
    """Write genome.bed; return the sites, and a function that reads some rows' dosages."""
    tables = np.array([_quartets(each, siblings) for each in FREQUENCIES])
    with (folder / "genome.bed").open("wb") as file:
        file.write(b"\x6c\x1b\x01")
        for first in range(0, n_variants, _AT_ONCE):
            kinds = np.arange(first, min(first + _AT_ONCE, n_variants)) % len(tables)
            draws = rng.integers(65_536, size=(len(kinds), n_donors // 4), dtype=np.uint16)
            file.write(tables[kinds[:, None], draws].tobytes())
    chromosomes, slots = np.divmod(np.arange(n_variants), -(-n_variants // 22))
    step = _SPACING * max(5_000_000 // n_variants, 1)
    sites = pd.DataFrame({"chromosome": chromosomes + 1, "variant": np.arange(n_variants)})
    sites = sites.assign(morgans=0, position=(slots + 1) * step, first="G", second="A")
    layout = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    pyarrow.csv.write_csv(pa.Table.from_pandas(sites), folder / "genome.bim", layout)
    (folder / "genome.fam").write_text("".join(f"0 d{n} 0 0 0 -9\n" for n in range(n_donors)))

    def dosages(rows):
        packed = np.memmap(folder / "genome.bed", offset=3, mode="r").reshape(n_variants, -1)[rows]
        codes = packed[..., None] >> np.arange(0, 8, 2) & 3
        return np.array([2, 0, 1, 0])[codes.reshape(len(rows), -1)]

    return sites, dosages


def draw_cells(logs, rng, cells=(50, 1000)):
    """Return counts (types, donors), given what each donor adds to each type's ln abundance."""
    weights = SHARES[:, None] * np.exp(logs)
    totals = np.exp(rng.uniform(*np.log(cells), logs.shape[1])).astype(int)
    return rng.multinomial(totals, (weights / weights.sum(axis=0)).T).T


def inputs(folder, counts, sites, n_genes, rng):
    """Return the cells, in pools of 12 donors, and the keywords of their genotypes and genes."""
    types, donors = np.divmod(np.arange(counts.size).repeat(counts.ravel()), counts.shape[1])
    obs = {
        "donor": pd.Categorical.from_codes(donors, [f"d{n}" for n in range(counts.shape[1])]),
        "cell_type": pd.Categorical.from_codes(types, TYPES),
        "pool": pd.Categorical(donors // 12).rename_categories("pool{}".format),
        "total_molecules": 5000,
    }
    near = sites.iloc[np.linspace(0, len(sites) - 1, n_genes).astype(int)]
    genes = near[["chromosome"]].assign(start=near["position"], end=near["position"], strand="+")
    genes["gene_id"] = [f"g{number}" for number in range(n_genes)]
    cells = anndata.AnnData(
        scipy.sparse.csr_array(rng.poisson(0.3, (len(donors), n_genes)).astype(np.int32)),
        obs=pd.DataFrame(obs, np.arange(len(donors)).astype(str)),
        var=pd.DataFrame(index=list(genes["gene_id"])),
    )
    fitting = {"donor": "donor", "size_factor": "total_molecules", "model": "nb"}
    scanning = {"traits": "mean", "group": TYPES[0], "permutations": 10, "no_report": True}
    return cells, fitting | scanning | {"genotypes": folder / "genome.bed", "genes": genes}

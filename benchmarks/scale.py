"""Time and memory of `run` on a million cells, and on a tenth of the cells, genes or variants."""

import argparse
import multiprocessing
import shutil
import tempfile
from pathlib import Path

from timing import VARQTL, measure

PLANTED = 20  # One gene in this many has a dispersion QTL.
BLOCK_CELLS = 5000


def write_cells(path, donors, cells, genes):
    """Write a CSR .h5ad with about 10% non-zero counts, a block of cells at a time."""
    import anndata
    import h5py
    import numpy as np
    import pandas as pd
    import scipy.sparse

    rng = np.random.default_rng(0)
    owners, depths = rng.integers(donors, size=cells), rng.lognormal(-0.08, 0.4, cells)
    rates = 0.088 * rng.lognormal(0, 0.8, genes) * rng.lognormal(0, 0.15, (donors, genes))
    obs = pd.DataFrame({"donor": pd.Categorical([f"d{n}" for n in owners]), "depth": depths})
    var = pd.DataFrame(index=[f"g{n}" for n in range(genes)])
    empty = scipy.sparse.csr_array((0, genes), dtype=np.int32)
    anndata.AnnData(obs=obs.set_axis([f"c{n}" for n in range(cells)]), var=var).write_h5ad(path)
    noise = rng.gamma(2, 0.5, (BLOCK_CELLS, genes))
    with h5py.File(path, "a") as file:
        # HDF5 would size its chunks by the empty matrix.
        settings = {"indptr_dtype": np.int64, "chunks": (1 << 16,)}
        anndata.io.write_elem(file, "X", empty, dataset_kwargs=settings)
        matrix = anndata.io.sparse_dataset(file["X"])
        for start in range(0, cells, BLOCK_CELLS):
            rows = slice(start, start + BLOCK_CELLS)
            means = rates[owners[rows]] * depths[rows, None]
            means *= np.roll(noise[: len(means)], start // BLOCK_CELLS, axis=0)
            # A state, and dispersion QTLs that the run will check against it.
            means[:, : genes // 5] *= rng.lognormal(-0.125, 0.5, (len(means), 1))
            spread = 0.1 + 0.7 * (owners[rows, None] % 3)
            means[:, ::PLANTED] *= 10 * rng.gamma(1 / spread, spread, means[:, ::PLANTED].shape)
            matrix.append(scipy.sparse.csr_array(rng.poisson(means).astype(np.int32)))


def write_genotypes(path, donors, genes, variants):
    """Write variants that all lie in the window of exactly one gene, and the table of genes."""
    import numpy as np
    import pandas as pd

    from varqtl.simulation.files import write_vcf
    from varqtl.simulation.linkage import linked_dosages

    rng, each = np.random.default_rng(1), variants // genes
    chromosomes, tss = 1 + np.arange(genes) // 100, 250_000 * (1 + np.arange(genes) % 100)
    table = {
        "gene_id": [f"g{n}" for n in range(genes)],
        "chromosome": chromosomes,
        "start": tss,
        "end": tss + 1000,
        "strand": "+",
    }
    pd.DataFrame(table).to_csv(path.with_name("genes.tsv"), sep="\t", index=False)

    def blocks():
        for gene, (chromosome, site) in enumerate(zip(chromosomes, tss, strict=True)):
            positions = np.linspace(site - 90_000, site + 90_000, each).astype(int)
            sites = pd.DataFrame({"variant": ".", "chromosome": chromosome, "position": positions})
            dosages = linked_dosages(rng.uniform(0.07, 0.5, each), donors, rng)
            if gene % PLANTED == 0:
                dosages[0] = np.arange(donors) % 3
            yield sites, dosages

    write_vcf(path, [f"d{n}" for n in range(donors)], blocks())


def make(writer, path, *sizes):
    """Write an input once, in a process of its own, as a child would inherit this one's memory."""
    if not path.parent.exists():
        path.parent.mkdir(parents=True)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(writer, (path, *sizes))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=Path, help="keep the 2 GB of inputs in this folder")
    parser.add_argument("--largest", action="store_true", help="leave out the smaller runs")
    parser.add_argument("--tiny", action="store_true", help="only show that the script works")
    options = parser.parse_args()
    donors, *full = (30, 900, 10, 50) if options.tiny else (1000, 1_000_000, 2000, 500_000)
    cases = [(*full, 2)]
    if not options.tiny and not options.largest:
        cases += [
            (*(n // 10 if i == axis else n for i, n in enumerate(full)), 2) for axis in range(3)
        ]
        cases += [(*full, 1)]
    print("| cells | genes | variants | threads | seconds | peak GiB | results, GB |")
    print("| ---: | ---: | ---: | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as name:
        inputs, out = options.inputs or Path(name), Path(name) / "out"
        inputs.mkdir(exist_ok=True)
        measure(*VARQTL, "demo", "--out", Path(name) / "demo")  # This run pays for compilation.
        for cells, genes, variants, threads in cases:
            counts = inputs / f"cells-{cells}-{genes}" / "counts.h5ad"
            vcf = inputs / f"variants-{genes}-{variants}" / "genotypes.vcf.gz"
            make(write_cells, counts, donors, cells, genes)
            make(write_genotypes, vcf, donors, genes, variants)
            words = [counts, "--donor", "donor", "--size-factor", "depth", "--genotypes", vcf]
            words += ["--genes", vcf.with_name("genes.tsv")]
            cost = measure(*VARQTL, "run", *words, "--threads", threads, "--out", out)
            size = sum(file.stat().st_size for file in out.rglob("*")) / 1e9
            shutil.rmtree(out)
            print(
                f"| {cells:,} | {genes:,} | {variants:,} | {threads} | {cost.seconds:.0f} | "
                f"{cost.peak_gib:.2f} | {size:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()

"""Write one small study in every format, and read it back through the readers' interface."""

import gzip
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pgenlib
import pysam
import pysam.bcftools
from bgen import BgenWriter
from scipy import io, sparse

EVERYWHERE = {str(name): np.array([[1, 10**9]]) for name in [*range(1, 23), "X"]}
UNSCREENED = {"min_r2": 0, "keep_filtered": True}


def make_cells(n_cells=60, n_genes=12, seed=0):
    rng = np.random.default_rng(seed)
    barcodes = ["".join(rng.choice(list("ACGT"), 16)) + "-1" for _ in range(n_cells)]
    obs = pd.DataFrame({"donor": np.resize(["007", "1_1", "NA"], n_cells)}, index=barcodes)
    ids = [f"ENSG{i:011d}" for i in range(n_genes)]
    var = pd.DataFrame({"symbol": [f"G{i}" for i in range(n_genes)]}, index=ids)
    counts = rng.poisson(0.8, (n_cells, n_genes)).astype(np.int32)
    return anndata.AnnData(sparse.csr_matrix(counts), obs=obs, var=var)


def write_matrix_folder(cells, folder, prefix="", types="Gene Expression"):
    folder.mkdir(parents=True, exist_ok=True)
    with gzip.open(folder / f"{prefix}matrix.mtx.gz", "wb") as file:
        io.mmwrite(file, cells.X.T)
    features = cells.var[["symbol"]].assign(type=types)
    features.to_csv(folder / f"{prefix}features.tsv.gz", sep="\t", header=False)
    cells.obs[[]].to_csv(folder / f"{prefix}barcodes.tsv.gz", header=False)
    return folder


def write_cellranger_h5(cells, path):
    with h5py.File(path, "w") as file:
        for name in ("data", "indices", "indptr"):
            file[f"matrix/{name}"] = getattr(cells.X, name)
        file["matrix/shape"] = cells.shape[::-1]
        file["matrix/barcodes"] = np.array(cells.obs_names, "S")
        file["matrix/features/id"] = np.array(cells.var_names, "S")
        file["matrix/features/name"] = np.array(cells.var["symbol"], "S")
        file["matrix/features/feature_type"] = np.array(["Gene Expression"] * cells.n_vars, "S")
    return path


def write_loom(cells, path):
    with h5py.File(path, "w") as file:
        file["matrix"] = cells.X.T.toarray().astype(np.float32)
        file["col_attrs/CellID"] = np.array(cells.obs_names, "S")
        file["row_attrs/Accession"] = np.array(cells.var_names, "S")
        file["row_attrs/Gene"] = np.array(cells.var["symbol"], "S")
    return path


def write_count_table(cells, path):
    table = cells.to_df().T
    table.insert(0, "symbol", cells.var["symbol"])
    table.to_csv(path)
    return path


def read_matrix(counts, max_entries=50):
    matrix = np.zeros((len(counts.cells), len(counts.genes)), np.int64)
    for piece in counts.pieces(max_entries):
        block = piece()
        assert block.matrix.data.dtype == block.matrix.indices.dtype == np.int32
        rows = slice(block.first_cell, block.first_cell + block.matrix.shape[0])
        matrix[rows, block.genes] += block.matrix.toarray()
    return matrix


def make_genotypes(n_variants=40, n_samples=7, seed=0):
    """Return variants, samples, and dosages with NaN for missing."""
    rng = np.random.default_rng(seed)
    variants = pd.DataFrame(
        {
            "variant": [f"rs{i}" for i in range(n_variants)],
            "chromosome": np.repeat(["1", "2", "22", "X"], n_variants // 4).astype(object),
            "position": np.tile(100 * np.arange(1, n_variants // 4 + 1), 4),
            "ref": "A",
            "alt": rng.choice(["C", "GT"], n_variants).astype(object),
        }
    )
    samples = ["007", "1_1", "NA", *(f"s{i}" for i in range(3, n_samples))]
    dosages = rng.choice([0, 1, 2, np.nan], (n_variants, n_samples), p=[0.4, 0.3, 0.2, 0.1])
    return variants, samples, dosages.astype(np.float32)


def vcf_text(samples, records, meta=()):
    """`records` are lines of CHROM POS ID REF ALT FORMAT and the samples, with spaces."""
    rows = [record.split() for record in records]
    lines = [
        "##fileformat=VCFv4.2",
        *(meta or (f"##contig=<ID={name}>" for name in dict.fromkeys(row[0] for row in rows))),
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Call">',
        '##FORMAT=<ID=DS,Number=A,Type=Float,Description="Dosage">',
        '##FORMAT=<ID=HDS,Number=.,Type=Float,Description="Haploid dosages">',
        '##FORMAT=<ID=DP,Number=1,Type=Integer,Description="Depth">',
        "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *samples]),
        *("\t".join([*row[:5], ".", ".", ".", *row[5:]]) for row in rows),
    ]
    return "\n".join(lines) + "\n"


def _codes(dosages):
    return np.nan_to_num(dosages, nan=3).astype(int)


def write_vcf(variants, samples, dosages, path):
    calls = np.array(["0/0", "0|1", "1/1", "./."])[_codes(dosages)]
    records = [
        f"chr{v.chromosome} {v.position} {v.variant} {v.ref} {v.alt} GT {' '.join(row)}"
        for v, row in zip(variants.itertuples(), calls.tolist(), strict=True)
    ]
    path.write_text(vcf_text(samples, records))
    return path


def compress(path, index=True, csi=False):
    target = Path(f"{path}.gz")
    pysam.tabix_compress(str(path), str(target), force=True)
    if index:
        pysam.tabix_index(str(target), preset="vcf", force=True, csi=csi)
    return target


def to_bcf(path, index=True):
    target = path.with_suffix(".bcf")
    pysam.bcftools.view("-Ob", "-o", str(target), str(path), catch_stdout=False)
    if index:
        pysam.bcftools.index("-f", str(target))
    return target


def write_plink1(variants, samples, dosages, path):
    codes = np.array([3, 2, 0, 1])[_codes(dosages)]
    codes = np.pad(codes, [(0, 0), (0, -len(samples) % 4)]).reshape(len(codes), -1, 4)
    path.write_bytes(b"\x6c\x1b\x01" + (codes @ [1, 4, 16, 64]).astype(np.uint8).tobytes())
    bim = variants.assign(cm=0, chromosome=variants["chromosome"].replace("X", "23"))
    bim = bim[["chromosome", "variant", "cm", "position", "alt", "ref"]]
    bim.to_csv(path.with_suffix(".bim"), sep="\t", header=False, index=False)
    path.with_suffix(".fam").write_text("".join(f"fam {s} 0 0 0 -9\n" for s in samples))
    return path


def write_plink2_tables(variants, samples, path):
    pvar = variants[["chromosome", "position", "variant", "ref", "alt"]]
    body = pvar.to_csv(sep="\t", header=["#CHROM", "POS", "ID", "REF", "ALT"], index=False)
    path.with_suffix(".pvar").write_text("##source=test\n" + body)
    path.with_suffix(".psam").write_text("#IID\tSEX\n" + "".join(f"{s}\tNA\n" for s in samples))


def write_plink2(variants, samples, dosages, path):
    with pgenlib.PgenWriter(bytes(path), len(samples), len(variants), dosage_present=True) as file:
        file.append_dosages_batch(np.ascontiguousarray(np.nan_to_num(dosages, nan=-9), np.float32))
    write_plink2_tables(variants, samples, path)
    return path


def write_bgen(variants, samples, dosages, path):
    probabilities = np.vstack([np.eye(3), np.full(3, np.nan)])[_codes(dosages)]
    with BgenWriter(path, len(samples), samples=samples) as file:
        for v, row in zip(variants.itertuples(), probabilities, strict=True):
            file.add_variant("", v.variant, v.chromosome, v.position, [v.ref, v.alt], row)
    return path


GENOTYPE_WRITERS = {
    "vcf": lambda *study, folder: write_vcf(*study, folder / "g.vcf"),
    "tbi": lambda *study, folder: compress(write_vcf(*study, folder / "g.vcf")),
    "csi": lambda *study, folder: compress(write_vcf(*study, folder / "g.vcf"), csi=True),
    "bgzf": lambda *study, folder: compress(write_vcf(*study, folder / "g.vcf"), index=False),
    "bcf": lambda *study, folder: to_bcf(write_vcf(*study, folder / "g.vcf")),
    "bed": lambda *study, folder: write_plink1(*study, folder / "g.bed"),
    "pgen": lambda *study, folder: write_plink2(*study, folder / "g.pgen"),
    "bgen": lambda *study, folder: write_bgen(*study, folder / "g.bgen"),
}


def read_genotypes(genotypes, regions=EVERYWHERE, samples=None):
    """Return all variants, their dosages, and the skipped records."""
    samples = samples or genotypes.samples
    blocks = [block for piece in genotypes.pieces(regions) for block in piece.read(samples)]
    for block in blocks:
        assert block.dosages.dtype == np.float32
        assert block.variants["chromosome"].nunique() <= 1
    return (
        pd.concat([block.variants for block in blocks], ignore_index=True),
        np.vstack([block.dosages for block in blocks]),
        pd.concat([block.skipped for block in blocks], ignore_index=True),
    )


def mutate(data, rng, alphabet):
    """Replace, insert or delete a few bytes, or cut the end off."""
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        at, kind = rng.integers(len(data) + 1), rng.integers(7)
        if kind == 6:
            del data[max(at, 1) :]
        else:
            data[at : at + kind % 3] = [rng.choice(list(alphabet))] if kind < 4 else []
    return bytes(data)

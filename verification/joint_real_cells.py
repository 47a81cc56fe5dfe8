"""Real cells with permuted genotypes give no joint call, and few false ones beside eQTLs."""

import tempfile

import anndata
import numpy as np
import pandas as pd
import scipy.sparse

import varqtl
from verification.findings import Finding

MASKS = (["cd4nc", "bmem", "monoc", "mononc"], ["monoc", "mononc"], ["cd4nc", "bmem"], ["cd4nc"])
SHARES, EFFECT = (0.5, 0.2, 0.2, 0.1), -0.6


def _planted(cells, dosages, leads, rng):
    """Thin half of the genes by one of their variants, in some types. Return those pairs too."""
    counts, pairs = cells.X.toarray(), set()
    for gene, variant in leads.sample(frac=0.5, random_state=rng).items():
        types, column = MASKS[rng.choice(len(MASKS), p=SHARES)], cells.var_names.get_loc(gene)
        dosage = dosages.loc[variant, cells.obs["donor"].astype(str)].to_numpy()
        keep = np.exp(EFFECT * dosage * cells.obs["cell_type"].isin(types).to_numpy())
        counts[:, column] = rng.binomial(counts[:, column], keep)
        pairs |= {(gene, name) for name in types}
    return anndata.AnnData(scipy.sparse.csr_array(counts), cells.obs, cells.var), pairs


def _row(name, results, trait, truth):
    genes = results.joint_genes.query("trait == @trait and n_groups > 0")
    rows = results.joint.query("trait == @trait and effect == 'present'")
    hits, pairs = (
        set(genes["gene_id"][genes["signals"] > 0]),
        {*zip(rows["gene_id"], rows["group"], strict=True)},
    )
    alone = results.hits.query("trait == @trait")
    alone = {*zip(alone["gene_id"], alone["group"], strict=True)}
    return {"eQTLs": name, "trait": trait, "tested": len(genes)} | {
        "genes": len(hits),
        "false genes": len(hits - {gene for gene, _ in truth}),
        "pairs": len(pairs),
        "false pairs": len(pairs - truth),
        "true pairs, alone": len(alone & truth),
    }


def check(settings):
    if not (folder := settings.data / "onek1k_cells").is_dir():
        return None
    cells, rng = anndata.read_h5ad(folder / "counts.h5ad"), np.random.default_rng(0)
    cells = cells[:, :20].copy() if settings.tiny else cells
    options = {"donor": "donor", "by": "cell_type", "size_factor": "total_molecules"}
    options |= {"genotypes": folder / "genotypes.permuted.vcf.gz", "threads": settings.threads}
    options |= {"genes": settings.data / "gene_coords" / "genes.GRCh37.tsv.gz", "no_report": True}
    with tempfile.TemporaryDirectory() as name:
        plain = varqtl.run(cells, **options, out=f"{name}/plain")
        rows = [_row("none", plain, trait, set()) for trait in ("mean", "variance", "dispersion")]
        tested = plain.nominal(trait="mean").query("0.15 < af < 0.85")
        leads = tested.groupby("gene_id").sample(random_state=rng).set_index("gene_id")["variant"]
        cells, truth = _planted(cells, _dosages(plain), leads, rng)
        results = varqtl.run(cells, **options, traits="mean,dispersion", out=f"{name}/planted")
        rows += [
            _row("in half", results, "mean", truth),
            _row("in half", results, "dispersion", set()),
        ]
    holds = all(
        row["false genes"] <= 0.06 * row["genes"] and row["false pairs"] <= 0.06 * row["pairs"]
        for row in rows
    )
    return Finding(rows, holds)


def _dosages(results):
    """Return the scan's dosages (variants, donors), by name."""
    scan = results.scan
    stretches = [scan.stretch(part) for part in scan.parts]
    ids = [each for stretch in stretches for each in stretch.variants["variant"].to_pylist()]
    values = np.concatenate([stretch.dosages for stretch in stretches])
    table = pd.DataFrame(values, ids, scan.donors.index)
    return table[~table.index.duplicated()]

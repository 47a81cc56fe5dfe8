"""Fits as AnnData: donors × genes, with one layer per quantity."""

import io

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from varqtl.analyses.fit.spec import FITS
from varqtl.exports.destination import Destination
from varqtl.folder.atomic import part_name
from varqtl.scan.store import Group, Store
from varqtl.stats.model import STATUSES

_LABELS = ("group", "gene_id", "donor", "condition", "n_cells")


def export_fits(store: Store, group: Group, stem: str, destination: Destination) -> None:
    import anndata
    import h5py

    units = store.units.iloc[group.units].drop(columns="usable")
    layers: dict[str, np.ndarray] = {}
    for partition, genes in store.genes.groupby("partition").indices.items():
        rows = pq.ParquetFile(store.path / FITS.file / part_name(partition)).read()
        rows = rows[len(genes) * group.units.start : len(genes) * group.units.stop]
        for name in rows.column_names:
            if name in _LABELS:
                continue
            values = rows[name].to_numpy()
            if name == "status":
                values = pd.Categorical(values, STATUSES).codes
            if name not in layers:
                layers[name] = np.empty((len(units), len(store.genes)), values.dtype)
            layers[name][:, genes] = values.reshape(len(genes), -1).T
    names = units["donor"] + " " + units["condition"] if "condition" in units else units["donor"]
    genes = store.genes.set_index("gene_id")
    fits = anndata.AnnData(
        layers["mean"],
        obs=units.set_axis(pd.Index(list(names), dtype=object)),
        var=genes[["symbol"]].fillna("").astype(object).set_axis(genes.index.astype(object)),
        uns={"statuses": list(STATUSES)},
    )
    fits.strings_to_categoricals()
    # HDF5 crashes on a full disk, so the file is made in memory, where it takes the layers' place.
    with h5py.File(image := io.BytesIO(), "w") as file:
        anndata.io.write_elem(file, "/", fits)
        for name in list(layers):
            anndata.io.write_elem(file["layers"], name, layers.pop(name))
    destination.new(f"{stem}.fits.h5ad", "h5ad", group.name).write_bytes(image.getbuffer())

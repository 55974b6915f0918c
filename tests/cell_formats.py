"""Writers of cells as other programs write them. Each returns what `cells` should be given."""

import gzip

import anndata
import h5py
import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse

from mrlr_cvx.cells import Source


def h5ad(data, folder, layout=sparse.csr_matrix):
    anndata.AnnData(layout(data.X), data.obs, data.var).write_h5ad(folder / "cells.h5ad")
    return folder / "cells.h5ad"


def in_a_layer(data, folder):
    anndata.AnnData(None, data.obs, data.var, layers={"x": data.X}).write_h5ad(folder / "l.h5ad")
    return Source(folder / "l.h5ad", layer="x")


def in_raw(data, folder):
    scaled = anndata.AnnData(-np.ones((len(data), 3)), data.obs)
    scaled.raw = data
    scaled.write_zarr(folder / "raw.zarr")
    return Source(folder / "raw.zarr", raw=True)


def zarr(data, folder):
    data.write_zarr(folder / "cells.zarr")
    return folder / "cells.zarr"


def seurat_disk(data, folder):
    """Scaled values in X, the rest in a raw whose table is unmarked, and no mark on the file."""
    text = h5py.string_dtype()
    with h5py.File(folder / "seurat.h5ad", "w") as file:
        file["X"] = -np.ones((len(data), 2))
        for key, names in (("obs", data.obs_names), ("var", ["a", "b"])):
            group = file.create_group(key)
            group.create_dataset("_index", data=list(names), dtype=text)
            group.attrs.update({"encoding-type": "dataframe", "encoding-version": "0.1.0"})
            group.attrs["_index"], group.attrs["column-order"] = "_index", []
        raw = file.create_group("raw/X")
        raw["data"], raw["indices"], raw["indptr"] = data.X.data, data.X.indices, data.X.indptr
        raw.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0"})
        raw.attrs["shape"] = data.shape
        file.create_dataset("raw/var/_index", data=list(data.var_names), dtype=text)
    return Source(folder / "seurat.h5ad", raw=True)


def features_of(data):
    ids = [f"id{j}" for j in range(data.n_vars)]
    kinds = data.var.get("feature_types", ["Gene Expression"] * data.n_vars)
    return pd.DataFrame({"id": ids, "name": list(data.var_names), "feature_type": list(kinds)})


def tenx_folder(
    data, folder, prefix="", genes="features", end=".gz", columns=slice(3), first_row=1, **as_r
):
    with (gzip.open if end else open)(folder / f"{prefix}matrix.mtx{end}", "wb") as stream:
        scipy.io.mmwrite(stream, data.X.T)
    options = {"sep": "\t", "header": False, "index": False} | as_r
    barcodes = pd.DataFrame({"x": data.obs_names})
    for name, table in ((genes, features_of(data).iloc[:, columns]), ("barcodes", barcodes)):
        table = table.set_axis(table.index + first_row)
        table.to_csv(folder / f"{prefix}{name}.tsv{end}", **options)
    return folder


def tenx_h5(data, folder):
    with h5py.File(folder / "cells.h5", "w") as file:
        matrix = file.create_group("matrix")
        matrix["data"], matrix["indices"] = data.X.data, data.X.indices
        matrix["indptr"], matrix["shape"] = data.X.indptr, data.shape[::-1]
        matrix["barcodes"] = np.array(data.obs_names, "S")
        genomes = list(data.var.get("genome", ["GRCh38"] * data.n_vars))
        for name, column in features_of(data).assign(genome=genomes).items():
            matrix[f"features/{name}"] = np.array(column, "S")
    return folder / "cells.h5"


WRITERS = {
    "AnnData": lambda data, _: data,
    "h5ad": h5ad,
    "h5ad by columns": lambda *given: h5ad(*given, sparse.csc_matrix),
    "dense h5ad": lambda *given: h5ad(*given, lambda X: X.toarray()),
    "backed": lambda *given: anndata.read_h5ad(h5ad(*given), backed="r"),
    "layer": in_a_layer,
    "raw": in_raw,
    "zarr": zarr,
    "SeuratDisk": seurat_disk,
    "10x h5": tenx_h5,
    "Cell Ranger 3": tenx_folder,
    "Cell Ranger 2": lambda *given: tenx_folder(*given, genes="genes", end="", columns=slice(2)),
    "GEO": lambda *given: tenx_folder(*given, prefix="GSM1_blood_", genes="genes"),
    "STARsolo": lambda *given: tenx_folder(*given, end=""),
    "pandas' 10x": lambda *given: tenx_folder(*given, header=True, index=True, first_row=0),
    "R's 10x": lambda *given: tenx_folder(
        *given, columns=slice(1, 2), sep=" ", quoting=1, header=True, index=True, index_label=False
    ),
}
TABLES = {
    "DataFrame": None,
    "t.csv": {},
    "t.csv.gz": {"sep": ";", "decimal": ","},
    "t.CSV.zst": {},
    "t.tsv": {"sep": "\t", "index_label": "ID"},
    "t.txt": {"sep": " ", "quoting": 2, "index_label": False},  # R's write.table
}


def table(data, folder, name, genes_by_cells):
    frame = data.to_df().T if genes_by_cells else data.to_df()
    if TABLES[name] is None:
        return Source(frame, genes_by_cells=genes_by_cells)
    frame.to_csv(folder / name, **TABLES[name])
    return Source(folder / name, genes_by_cells=genes_by_cells)

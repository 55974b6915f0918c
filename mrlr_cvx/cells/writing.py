"""Annotating a query, and writing the labels as a table or into a copy of the query."""

import os
import shutil
import warnings
from pathlib import Path
from typing import Any

import anndata
import h5py
import pandas as pd

from mrlr_cvx.cells.model import CellModel
from mrlr_cvx.cells.reading import Source, is_current_h5ad, open_cells, read_whole
from mrlr_cvx.cells.storage import load
from mrlr_cvx.files import PathLike, atomically, check_destination
from mrlr_cvx.tables import write_table


def annotate(
    model: CellModel | PathLike, query: Any, out: PathLike | None = None, **options: Any
) -> pd.DataFrame:
    """`CellModel.annotate`, for a model or its file, also writing the labels to `out` if given.

    `out` is a .csv or .tsv table, or an .h5ad: a copy of the query, with the labels in `.obs`
    under names that start with "mrlr_". The query itself is never changed.
    """
    source = query if isinstance(query, Source) else Source(query)
    if out is not None:
        given = (model, source.data, source.label_table, getattr(source.data, "filename", None))
        out = check_destination(
            out, *(path for path in given if isinstance(path, str | os.PathLike))
        )
        if not {".csv", ".tsv"} & set(out.suffixes) and out.suffix != ".h5ad":
            raise ValueError(f"The output must be a .csv, .tsv or .h5ad file, not {out.name}.")
    labels = (model if isinstance(model, CellModel) else load(model)).annotate(source, **options)
    if isinstance(out, Path):
        _write_h5ad(source, labels, out) if out.suffix == ".h5ad" else write_table(labels, out)
    return labels


def _with_labels(obs: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    # HDF5 and zarr read a slash in a key as a folder.
    return obs.assign(
        **{f"mrlr_{name.replace('/', '_')}": column.array for name, column in labels.items()}
    )


def _write_h5ad(source: Source, labels: pd.DataFrame, out: Path) -> None:
    data = source.data
    with atomically(out) as temporary, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* names are not unique")
        if isinstance(data, anndata.AnnData):
            data.to_memory(copy=True).write_h5ad(temporary)
        elif not isinstance(data, pd.DataFrame) and is_current_h5ad(Path(data)):
            shutil.copyfile(data, temporary)
        else:
            _converted(source).write_h5ad(temporary)
        with h5py.File(temporary, "r+") as file:
            obs = _with_labels(anndata.io.read_elem(file["obs"]), labels)
            anndata.io.write_elem(file, "obs", obs)


def _converted(source: Source) -> anndata.AnnData:
    with open_cells(source) as cells:
        if not cells.is_table:
            return read_whole(Path(source.data), source.genome)
        obs = cells.obs.astype("category").rename(columns=lambda name: str(name).replace("/", "_"))
        return anndata.AnnData(cells.rows(slice(None)), obs.rename(index=str), cells.var)

"""Annotating a query, and writing the labels as a table or into a copy of the query."""

import os
import shutil
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import anndata
import h5py
import pandas as pd
from pandas.api.types import is_numeric_dtype

from mrlr_cvx.cells.containers import has_parts, read_frame
from mrlr_cvx.cells.labelling import NOVELTY, RESERVED
from mrlr_cvx.cells.model import CellModel
from mrlr_cvx.cells.results import PROBABILITIES, as_key, for_anndata
from mrlr_cvx.cells.sources import Source, as_source, files_of, format_of, open_cells, read_whole
from mrlr_cvx.cells.storage import load
from mrlr_cvx.files import PathLike, atomically, check_destination
from mrlr_cvx.tables import has_header, read_lines, write_table

# anndata drops this attribute when it saves, so a copy that a user has worked on is no longer ours.
_MARK = "mrlr-cvx-labels"


def annotate(
    model: CellModel | PathLike,
    query: Any,
    out: PathLike | None = None,
    *,
    force: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """`CellModel.annotate`, for a model or its file, also writing the labels to `out` if given.

    `out` is a .csv or .tsv table, or an .h5ad: a copy of the query, with the labels in `.obs`
    under names that start with "mrlr_", and any probabilities in `.obsm`. A file that is not
    an earlier output is replaced only by `force`.
    """
    source = as_source(query)
    suffixes = [] if out is None else [suffix.lower() for suffix in Path(out).suffixes]
    is_h5ad = suffixes[-1:] == [".h5ad"]
    if out is not None:
        if not is_h5ad and not {".csv", ".tsv"} & set(suffixes):
            raise ValueError(
                f"The output must be a .csv, .tsv or .h5ad file, not {Path(out).name}."
            )
        inputs = [*files_of(source), *([model] if isinstance(model, str | os.PathLike) else [])]
        check_destination(out, _is_marked if is_h5ad else _is_table_of_labels, inputs, force)
    labels = (model if isinstance(model, CellModel) else load(model)).annotate(source, **options)
    if out is not None:
        _write_h5ad(source, labels, out) if is_h5ad else write_table(labels, out)
    return labels


def _is_table_of_labels(path: Path) -> bool:
    """As we write it: the levels end with `fine_label` itself, and only our numbers follow."""
    if not has_header(*RESERVED)(path):
        return False
    separator = read_lines(path, 1)[0][len(RESERVED[0])]
    table = pd.read_csv(path, sep=separator, dtype=str, na_filter=False)
    if NOVELTY in table:
        end = table.columns.get_loc(NOVELTY)
        if not table.columns[end + 1 :].str.fullmatch(r"p\(.*\)").all():
            return False
        table = table.iloc[:, :end]
    levels = table.iloc[:, len(RESERVED) :].assign(fine_label=table["fine_label"]).drop_duplicates()
    return bool(levels["fine_label"].is_unique and table["fine_label"].equals(table.iloc[:, -1]))


def _is_marked(path: Path) -> bool:
    with h5py.File(path) as file:
        return _MARK in file.attrs


def _storable(column: pd.Series) -> pd.Series:
    """A table's column may mix text with numbers, and HDF5's may not."""
    if is_numeric_dtype(column):
        return column
    return column.map(str, na_action="ignore").astype("category")


def _write_h5ad(source: Source, labels: pd.DataFrame, out: PathLike) -> None:
    with (
        atomically(out) as temporary,
        anndata.settings.override(allow_write_nullable_strings=True),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", ".* names are not unique|.* without encoding metadata")
        if _can_be_copied(source):
            shutil.copyfile(source.data, temporary)
        else:
            _converted(source).write_h5ad(temporary)
        with h5py.File(temporary, "r+") as file:
            obs = read_frame(file["obs"])
            added, P = for_anndata(labels, obs.index)
            anndata.io.write_elem(file, "obs", obs.assign(**added))
            if P.shape[1]:
                if "obsm" not in file:
                    anndata.io.write_elem(file, "obsm", {})
                anndata.io.write_elem(file["obsm"], PROBABILITIES, P)
            elif f"obsm/{PROBABILITIES}" in file:  # They went with the labels that were replaced.
                del file["obsm"][PROBABILITIES]
            file.attrs[_MARK] = True


def _can_be_copied(source: Source) -> bool:
    if format_of(source.data) != "h5ad":
        return False
    with h5py.File(source.data) as file:
        return has_parts(file)


def _converted(source: Source) -> anndata.AnnData:
    kind = format_of(source.data)
    if kind == "table":
        with open_cells(replace(source, orthologues=None)) as cells:
            obs, var = (
                frame.apply(_storable).rename(index=str).rename_axis(None)
                for frame in (cells.obs, cells.var)
            )
            data = anndata.AnnData(cells.rows(slice(None)), obs, var)
    else:
        data = source.data.to_memory(copy=True) if kind == "AnnData" else read_whole(source)
    for frame in (data.obs, data.var, *([] if data.raw is None else [data.raw.var])):
        frame.columns = [as_key(name) for name in frame.columns]
    return data

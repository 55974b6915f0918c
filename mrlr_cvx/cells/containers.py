"""AnnData, in memory or stored as .h5ad or zarr. A stored X is left on disk where it can be."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anndata
import h5py
import pandas as pd
from scipy import sparse

from mrlr_cvx.cells.matrix import Cells, reading
from mrlr_cvx.inputs import check_indptr, check_sparse
from mrlr_cvx.messages import option, suggestion


def is_zarr(path: Path) -> bool:
    return (path / ".zgroup").is_file() or (path / "zarr.json").is_file()


def has_parts(file: Any) -> bool:
    """Whether obs and var can be read alone, as since anndata 0.7."""
    return "obs" in file and not hasattr(file["obs"], "dtype")


def read_frame(group: Any) -> pd.DataFrame:
    """SeuratDisk leaves a table unmarked, or lists its index among its columns."""
    frame = anndata.io.read_elem(group)
    if isinstance(frame, dict):
        frame = pd.DataFrame({name: v for name, v in frame.items() if not isinstance(v, dict)})
    return frame.set_index("_index").rename_axis(None) if "_index" in frame else frame


@contextmanager
def open_stored(path: Path, layer: str | None, raw: bool) -> Iterator[Cells]:
    if path.is_dir():
        import zarr

        with reading(path):
            cells = _from_group(zarr.open_group(path, mode="r"), layer, raw)
        yield cells
        return
    with reading(path):
        file = h5py.File(path)
    with file:
        with reading(path):
            cells = (
                _from_group(file, layer, raw)
                if has_parts(file)
                else from_anndata(anndata.read_h5ad(path), layer, raw)
            )
        yield cells


def from_anndata(data: anndata.AnnData, layer: str | None, raw: bool) -> Cells:
    has_x = "X" in data.file if data.isbacked else data.X is not None
    layers = {name: values for name, values in data.layers.items() if name is not None}
    X, others = _choose(
        data.X if has_x else None, None if data.raw is None else data.raw.X, layers, layer, raw
    )
    var = data.raw.var if raw else data.var
    return _cells(X, data.obs, var, others, data.uns.get("log1p"), layer is None and not raw)


def _from_group(group: Any, layer: str | None, raw: bool) -> Cells:
    layers = {name: group["layers"][name] for name in group.get("layers", ())}
    X, others = _choose(group.get("X"), group.get("raw/X"), layers, layer, raw)
    X = X if hasattr(X, "dtype") else anndata.io.sparse_dataset(X)
    obs, var = read_frame(group["obs"]), read_frame(group["raw/var" if raw else "var"])
    log1p = anndata.io.read_elem(group["uns/log1p"]) if "uns/log1p" in group else None
    return _cells(X, obs, var, others, log1p, layer is None and not raw)


def _choose(
    X: Any, raw_X: Any, layers: Mapping[str, Any], layer: str | None, raw: bool
) -> tuple[Any, list[str]]:
    others = [
        option(f"--layer {name}", f"Source(layer={name!r})") for name in layers.keys() - {layer}
    ]
    others = sorted(others) + [option("--raw", "Source(raw=True)")] * (
        raw_X is not None and not raw
    )
    if layer is not None:
        if layer not in layers:
            raise ValueError(f"There is no layer {layer!r}. {suggestion(layer, layers)}")
        return layers[layer], others
    if (chosen := raw_X if raw else X) is None:
        advice = f" Try {' or '.join(others)}." if others else ""
        raise ValueError(f"There is no {'.raw' if raw else 'X'} to take values from.{advice}")
    return chosen, others


def _cells(
    X: Any, obs: pd.DataFrame, var: pd.DataFrame, others: list[str], log1p: Any, is_x: bool
) -> Cells:
    if tuple(X.shape) != (len(obs), len(var)):
        raise ValueError(f"X has shape {X.shape}, but names {len(obs)} cells and {len(var)} genes.")
    base = float(log1p.get("base") or math.e) if isinstance(log1p, Mapping) else None
    cells = Cells(_by_rows(X), obs, var, others, base)
    if is_x and "feature_is_filtered" in var:  # CELLxGENE zeroes these in X, and keeps them in raw.
        return cells.only(var["feature_is_filtered"].astype(str).str.lower().to_numpy() != "true")
    return cells


def _by_rows(X: Any) -> Any:
    """Rows cannot be read one chunk at a time from a matrix stored by columns."""
    if not sparse.issparse(X) and hasattr(X, "to_memory"):
        if X.format == "csr":
            check_indptr(X.group["indptr"][:], X.group["data"].shape[0], "row", X.shape[0])
            return X
        X = X.to_memory()
    check_sparse(X)
    return X.tocsr() if sparse.issparse(X) else X

"""Cells from an AnnData, a DataFrame or a file, with X left on disk where the format allows."""

import os
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from mrlr_cvx.engine.arrays import Floats, Indices
from mrlr_cvx.inputs import as_floats
from mrlr_cvx.messages import suggestion
from mrlr_cvx.tables import as_numbers, read_table, split_numbers

_CHUNK_ENTRIES, _CHUNK_ROWS = 4_000_000, 5_000
_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".tab"}


@dataclass(frozen=True)
class Source:
    """An AnnData, a DataFrame or a path, and where its values are.

    layer, raw : use that layer, or `.raw`, in place of X
    genes_by_cells : a table has a row for each gene
    genome : the genome to take from a 10x file that has several
    label_table : a file of labels, matched to the cells by name, or by order if it has no names
    """

    data: Any
    layer: str | None = None
    raw: bool = False
    genes_by_cells: bool = False
    genome: str | None = None
    label_table: str | os.PathLike[str] | None = None


@dataclass
class Cells:
    X: Any  # Anything that gives rows when sliced: an array, a matrix on disk, or a DataFrame.
    obs: pd.DataFrame
    var: pd.DataFrame
    alternatives: list[str] = field(default_factory=list)  # Other places that hold values.

    @property
    def is_table(self) -> bool:
        return isinstance(self.X, pd.DataFrame)

    def rows(self, span: slice) -> Any:
        """As floats, in an array or a CSR array."""
        if self.is_table:
            return as_numbers(self.X.iloc[span])
        block = self.X[span]
        if sparse.issparse(block):
            block = sparse.csr_array(block, dtype=np.float64, copy=True)
            block.sum_duplicates()
        else:
            block = as_floats("X", block).astype(np.float64)
        if not np.isfinite(entries(block)).all():
            raise ValueError("The cells' values include NaN or infinity. Replace or remove those.")
        return block

    def chunks(self) -> Iterator[slice]:
        is_sparse = sparse.issparse(self.X) or hasattr(self.X, "to_memory")
        height = _CHUNK_ROWS if is_sparse else 1 + _CHUNK_ENTRIES // max(1, len(self.var))
        return (slice(start, start + height) for start in range(0, len(self.obs), height))

    def sample_spans(self) -> list[slice]:
        """Up to 600 rows, from all along the file."""
        starts = np.unique(np.linspace(0, len(self.obs) - 1, 20).astype(int) // 30 * 30)
        return [slice(start, start + 30) for start in starts.tolist()]

    @cached_property
    def sample(self) -> Any:
        blocks = [sparse.csr_array(self.rows(span)) for span in self.sample_spans()]
        return sparse.vstack(blocks, format="csr")

    def with_columns(self, kept: Indices) -> "Cells":
        """For a table, whose other columns need not be numbers."""
        return Cells(self.X.iloc[:, kept], self.obs, self.var.iloc[kept])


def entries(block: Any) -> Floats:
    return np.asarray(block.data if sparse.issparse(block) else block)


@contextmanager
def open_cells(source: Any, text_columns: Collection[str] = ()) -> Iterator[Cells]:
    """A table's `text_columns` are labels, even if they hold numbers."""
    source = source if isinstance(source, Source) else Source(source)
    if source.layer is not None and source.raw:
        raise ValueError("Choose a layer or .raw, and not both.")
    with _open(source, text_columns) as cells:
        if not len(cells.obs) or not len(cells.var):
            raise ValueError(
                f"There are {len(cells.obs)} cells and {len(cells.var)} numeric features."
            )
        if source.label_table is not None:
            cells.obs = _with_labels(cells, source.label_table, text_columns)
        yield cells


@contextmanager
def _open(source: Source, text_columns: Collection[str]) -> Iterator[Cells]:
    data = source.data
    if isinstance(data, str | os.PathLike):
        path = Path(data)
        if not path.exists():
            raise ValueError(f"There is no file {path}.")
        if is_current_h5ad(path):
            with h5py.File(path) as file:
                with _reading(path):
                    cells = _from_h5ad(file, source)
                yield cells
            return
        is_table = path.is_file() and _TABLE_SUFFIXES & {suffix.lower() for suffix in path.suffixes}
        data = read_table(path, text_columns) if is_table else read_whole(path, source.genome)
    if isinstance(data, pd.DataFrame):
        yield _from_table(data, source, text_columns)
    elif isinstance(data, anndata.AnnData):
        has_x = "X" in data.file if data.isbacked else data.X is not None
        places = {"X": data.X if has_x else None, "raw": None if data.raw is None else data.raw.X}
        layers = {name: layer for name, layer in data.layers.items() if name is not None}
        X, others = _choose(places, layers, source)
        yield Cells(_by_rows(X), data.obs, data.raw.var if source.raw else data.var, others)
    else:
        raise ValueError(f"Pass an AnnData, a DataFrame or a path, not a {type(data).__name__}.")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings():  # Old layouts and repeated names are dealt with here.
            warnings.simplefilter("ignore")
            yield
    except Exception as error:  # The libraries raise every kind for a damaged file.
        raise ValueError(f"Cannot read {path}: {error}") from error


def is_current_h5ad(path: Path) -> bool:
    """Whether the file has the layout of anndata 0.8 and later, whose parts can be read alone."""
    if path.suffix.lower() != ".h5ad":
        return False
    with _reading(path), h5py.File(path) as file:
        return bool(file.attrs.get("encoding-type") == "anndata")


def read_whole(path: Path, genome: str | None) -> anndata.AnnData:
    with _reading(path):
        if path.suffix.lower() == ".h5ad":
            return anndata.read_h5ad(path)
        if not path.is_dir() and path.suffix.lower() != ".h5":
            raise ValueError("give an .h5ad, a 10x folder or .h5, or a .csv or .tsv table.")
        import scanpy  # Slow to import.

        if path.is_dir():
            return scanpy.read_10x_mtx(path, make_unique=False)
        return scanpy.read_10x_h5(path, genome=genome)


def _choose(places: dict[str, Any], layers: Any, source: Source) -> tuple[Any, list[str]]:
    others = [f"--layer {name}" for name in layers if name != source.layer] + ["--raw"] * (
        places["raw"] is not None and not source.raw
    )
    if source.layer is not None:
        if source.layer not in layers:
            raise ValueError(
                f"There is no layer {source.layer!r}. {suggestion(source.layer, layers)}"
            )
        return layers[source.layer], others
    if (X := places["raw" if source.raw else "X"]) is None:
        advice = f" Try {' or '.join(others)}." if others else ""
        raise ValueError(
            f"There is no {'.raw' if source.raw else 'X'} to take values from.{advice}"
        )
    return X, others


def _by_rows(X: Any) -> Any:
    """Rows cannot be read one chunk at a time from a matrix stored by columns."""
    if getattr(X, "format", "csr") == "csr":
        return X
    return (X.to_memory() if hasattr(X, "to_memory") else X).tocsr()


def _from_h5ad(file: h5py.File, source: Source) -> Cells:
    raw = file["raw"].get("X") if isinstance(file.get("raw"), h5py.Group) else None
    X, others = _choose({"X": file.get("X"), "raw": raw}, file.get("layers", {}), source)
    X = anndata.io.sparse_dataset(X) if isinstance(X, h5py.Group) else X
    obs, var = (
        anndata.io.read_elem(file[key]) for key in ("obs", "raw/var" if source.raw else "var")
    )
    return Cells(_by_rows(X), obs, var, others)


def _from_table(table: pd.DataFrame, source: Source, text_columns: Collection[str]) -> Cells:
    if source.layer is not None or source.raw:
        raise ValueError("A table has no layers and no .raw. Leave that option out.")
    if source.genes_by_cells:
        table = table.T
    named = {name.casefold() for name in text_columns} | {"total_counts"}
    is_label = table.columns.astype(str).str.casefold().isin(named)
    numbers, text = split_numbers(table.loc[:, ~is_label])
    obs = pd.concat([table.loc[:, is_label], text], axis=1)
    return Cells(numbers, obs, pd.DataFrame(index=numbers.columns.astype(str)))


def _with_labels(
    cells: Cells, path: str | os.PathLike[str], columns: Collection[str]
) -> pd.DataFrame:
    labels, names = read_table(path, columns), cells.obs.index.astype(str)
    given = labels.index.astype(str)
    # Row numbers may start at 0 or at 1, so they serve as names only if every one has its match.
    are_numbers, found = given.str.isdigit().all(), names.isin(given)
    is_named = not isinstance(labels.index, pd.RangeIndex) and given.is_unique
    if is_named and (found.all() if are_numbers else found.any()):
        labels = labels.reindex(names)
    elif len(labels) != len(names) or not (
        are_numbers and given.astype(int).is_monotonic_increasing
    ):
        hint = (
            "Try --genes-by-cells."
            if len(labels) == len(cells.var)
            else "Name the cell in each row."
        )
        raise ValueError(
            f"The {len(labels)} rows of {path} match the {len(names)} cells neither by name nor in "
            f"number. {hint}"
        )
    others = cells.obs.drop(columns=labels.columns, errors="ignore")
    return pd.concat([labels.set_axis(cells.obs.index), others], axis=1)

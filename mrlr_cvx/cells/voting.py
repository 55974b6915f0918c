"""Letting similar cells vote: each cell gets the mean of its cluster, or of its neighbourhood."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from mrlr_cvx.arrays import Floats
from mrlr_cvx.cells.matrix import Cells, reading
from mrlr_cvx.cells.sources import Source, format_of
from mrlr_cvx.inputs import check_sparse
from mrlr_cvx.tables import as_labels, find_column

NEIGHBOURS, _GRAPH = ("neighbours", "neighbors"), "connectivities"


def make_vote(source: Source, cells: Cells, by: str) -> Callable[[Floats], Floats]:
    """A function of a table with a row for each cell. A row of NaN has no vote, and stays NaN."""
    add_up = _over_graph(source, len(cells.obs)) if by in NEIGHBOURS else _over_clusters(cells, by)

    def vote(values: Floats) -> Floats:
        votes = ~np.isnan(values)
        totals, counts = add_up(np.where(votes, values, 0.0)), add_up(votes.astype(float))
        return np.asarray(totals / np.where(votes, counts, np.nan))

    return vote


def _over_clusters(cells: Cells, column: str) -> Callable[[Floats], Any]:
    codes, names = pd.factorize(as_labels(cells.obs[find_column(column, cells.obs.columns)]))
    codes[codes < 0] = len(names) + np.arange(np.count_nonzero(codes < 0))  # Each votes alone.
    members = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    return lambda values: (members @ values)[codes]


def _over_graph(source: Source, n_cells: int) -> Callable[[Floats], Any]:
    if (graph := _stored_graph(source)) is None:
        raise ValueError(
            f"A vote of neighbours needs the query's graph, .obsp[{_GRAPH!r}]. Make it with "
            "scanpy.pp.neighbors, or name a column of clusters."
        )
    check_sparse(graph)
    graph = sparse.csr_array(graph)
    if graph.shape != (n_cells, n_cells) or not (graph.data >= 0).all():
        raise ValueError(
            f".obsp[{_GRAPH!r}] must have a weight of 0 or more for each pair of cells."
        )
    return lambda values: values + graph @ values


def _stored_graph(source: Source) -> Any:
    kind = format_of(source.data)
    if kind == "AnnData":
        return source.data.obsp.get(_GRAPH)
    if kind not in ("h5ad", "zarr"):
        return None
    with reading(source.data):
        if kind == "zarr":
            import zarr

            return _graph_in(zarr.open_group(Path(source.data), mode="r"))
        with h5py.File(source.data) as file:
            return _graph_in(file)


def _graph_in(group: Any) -> Any:
    return anndata.io.read_elem(group[key]) if (key := f"obsp/{_GRAPH}") in group else None

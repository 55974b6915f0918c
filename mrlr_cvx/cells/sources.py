"""Opening cells from an AnnData, a DataFrame or a file, and keeping only their genes."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd

from mrlr_cvx.cells import tenx
from mrlr_cvx.cells.containers import from_anndata, is_zarr, open_stored
from mrlr_cvx.cells.genes import match_genes, names_of
from mrlr_cvx.cells.matrix import Cells, reading
from mrlr_cvx.cells.names import count_rows, namings
from mrlr_cvx.cells.orthologues import with_orthologues
from mrlr_cvx.cells.sheets import with_labels
from mrlr_cvx.cells.spreadsheets import from_table
from mrlr_cvx.files import PathLike
from mrlr_cvx.messages import suggestion
from mrlr_cvx.tables import as_labels, read_table, value_columns, with_header_as_row

_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".tab"}


@dataclass(frozen=True)
class Source:
    """An AnnData, a DataFrame or a path, and where its values are.

    layer, raw : use that layer, or `.raw`, in place of X
    genes_by_cells : a table has a row for each gene
    genome : the genome to take from 10x data that have several
    label_table : a file of labels, matched to the cells by name, or by order if it has no names
    orthologues : for a query of another species, its genes' names in the model's: a file or a
        DataFrame with a column for each species, or a dict
    """

    data: Any
    layer: str | None = None
    raw: bool = False
    genes_by_cells: bool = False
    genome: str | None = None
    label_table: str | os.PathLike[str] | None = None
    orthologues: Any = None


@dataclass(frozen=True, kw_only=True)
class OpenSource(Source):
    """A source whose cells the caller holds open, so that they are not read again."""

    cells: Cells


def as_source(given: Any) -> Source:
    return given if isinstance(given, Source) else Source(given)


def format_of(data: Any) -> str:
    if isinstance(data, anndata.AnnData | pd.DataFrame):
        return "AnnData" if isinstance(data, anndata.AnnData) else "table"
    if not isinstance(data, str | os.PathLike):
        raise ValueError(f"Pass an AnnData, a DataFrame or a path, not a {type(data).__name__}.")
    path = Path(data)
    if not path.exists():
        raise ValueError(f"There is no file {path}.")
    if path.is_dir() or tenx.is_matrix(path):
        return "zarr" if is_zarr(path) else "10x folder"
    if path.suffix.lower() in (".h5ad", ".h5"):
        return path.suffix.lower()[1:]
    if _TABLE_SUFFIXES & {suffix.lower() for suffix in path.suffixes}:
        return "table"
    raise ValueError(
        f"Cannot read {path}: give an .h5ad, a zarr store, a 10x folder or .h5, or a .csv or .tsv "
        "table."
    )


def files_of(source: Source) -> list[PathLike]:
    """What a source is read from, and so must never be written to."""
    data = source.data
    paths = [data.filename if isinstance(data, anndata.AnnData) else data]
    paths += [source.label_table, source.orthologues]
    if format_of(data) == "10x folder":
        paths[:1] = tenx.files_of(Path(data))
    return [path for path in paths if isinstance(path, str | os.PathLike)]


def read_whole(source: Source) -> anndata.AnnData:
    """Everything in a file that is not a table."""
    path, kind = Path(source.data), format_of(source.data)
    if kind in ("h5", "10x folder"):
        return tenx.read_h5(path, source.genome) if kind == "h5" else tenx.read_folder(path)
    with reading(path):
        return anndata.read_zarr(path) if kind == "zarr" else anndata.read_h5ad(path)


@contextmanager
def open_cells(given: Any, text_columns: Collection[str] = ()) -> Iterator[Cells]:
    """A table's `text_columns` are labels, even if they hold numbers."""
    if isinstance(source := as_source(given), OpenSource):
        yield source.cells
        return
    if source.layer is not None and source.raw:
        raise ValueError("Choose a layer or .raw, and not both.")
    with _open(source, text_columns) as cells:
        cells = _genes_only(cells if source.genome is None else _of_genome(cells, source.genome))
        if not len(cells.obs) or not len(cells.var):
            raise ValueError(
                f"There are {len(cells.obs)} cells and {len(cells.var)} numeric features."
            )
        if source.label_table is not None:
            cells.obs = with_labels(cells, source.label_table, text_columns)
        yield cells if source.orthologues is None else with_orthologues(cells, source.orthologues)


def gene_lists(given: Any, known: list[list[str]]) -> list[list[list[str]]]:
    """The namings of the genes of each query. A list of names stands for a query."""
    if not isinstance(given, list | tuple | set | np.ndarray | pd.Index | pd.Series):
        return [_gene_names(given, known)]
    if not len(given):
        raise ValueError("genes_of is empty. Give a query, or the names of its genes.")
    if all(isinstance(each, str) for each in given) and not any(map(os.path.exists, given)):
        return [[as_labels(list(given)).dropna().tolist()]]
    return [namings for each in given for namings in gene_lists(each, known)]


def _gene_names(query: Any, known: list[list[str]]) -> list[list[str]]:
    """The namings of a query's genes. In a table, they are on the axis that has `known` names."""
    source = as_source(query)
    if format_of(source.data) == "table" and not source.genes_by_cells:
        table = source.data if isinstance(source.data, pd.DataFrame) else read_table(source.data)
        if not value_columns(table).any():  # A list of genes, whose first line may be one too.
            return [column.dropna().tolist() for _, column in with_header_as_row(table).items()]
        in_rows, in_columns = (
            match_genes(known, names_of(axis)).found.sum()
            for axis in (table, pd.DataFrame(index=table.columns))
        )
        if in_rows > in_columns and match_genes(known, [[str(table.index.name)]]).found.any():
            return [with_header_as_row(table)[0].dropna().tolist()]  # With scores, but no header.
        source = replace(source, data=table, genes_by_cells=in_rows > in_columns)
    with open_cells(source) as cells:
        return cells.fully_measured().names


@contextmanager
def _open(source: Source, text_columns: Collection[str]) -> Iterator[Cells]:
    kind = format_of(source.data)
    if kind in ("h5ad", "zarr"):
        with open_stored(Path(source.data), source.layer, source.raw) as cells:
            yield cells
    elif kind == "table":
        yield _from_table(source, text_columns)
    else:
        data = source.data if kind == "AnnData" else read_whole(source)
        yield from_anndata(data, source.layer, source.raw)


def _from_table(source: Source, text_columns: Collection[str]) -> Cells:
    if source.layer is not None or source.raw:
        raise ValueError("A table has no layers and no .raw. Leave that option out.")
    if isinstance(source.data, pd.DataFrame):
        return from_table(source.data, source.genes_by_cells, text_columns)
    cells = from_table(read_table(source.data, text_columns), source.genes_by_cells, text_columns)
    if len(cells.obs) and count_rows(numbers := cells.obs.index.astype(str)):
        names = next((n for n in namings(cells.obs, text_columns) if not n.equals(numbers)), None)
        if names is not None:
            cells.obs = cells.obs.assign(row=numbers).set_axis(names)
    return cells


def _genes_only(cells: Cells) -> Cells:
    """10x lists antibodies, guides and peaks among the features, and marks which are genes."""
    for name, column in cells.var.items():
        if re.search("type|modality", str(name), re.IGNORECASE):
            is_gene = column.astype(str).str.fullmatch("gene.expression|gex", case=False)
            if is_gene.any():
                return cells.only(is_gene.to_numpy(dtype=bool))
    return cells


def _of_genome(cells: Cells, genome: str) -> Cells:
    """With several genomes, 10x puts the genome's name and underscores before every gene's."""
    prefix, var = re.compile(f"^{re.escape(genome)}_+"), cells.var
    genomes = var["genome"].astype(str) if "genome" in var else var.index.str.split("_").str[0]
    kept = (genomes == genome) | var.index.str.match(prefix.pattern)
    if not kept.any():
        if "genome" not in var and genomes.nunique() > 10:  # It names no genome at all.
            return cells
        raise ValueError(
            f"There is no genome {genome!r}. {suggestion(genome, set(genomes) - {''})}"
        )
    cells = cells.only(pd.Series(kept).to_numpy(dtype=bool))
    var = cells.var.assign(prefixed=cells.var.index).rename(index=lambda name: prefix.sub("", name))
    if "gene_ids" in var:
        var["gene_ids"] = [prefix.sub("", name) for name in var["gene_ids"]]
    return replace(cells, var=var)

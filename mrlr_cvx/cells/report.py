"""Explaining a model: its genes as a table, one self-contained HTML report, and its figures."""

import os
from pathlib import Path

import pandas as pd

from mrlr_cvx.cells.markers import with_expression
from mrlr_cvx.cells.markup import IS_REPORT
from mrlr_cvx.cells.model import CellModel
from mrlr_cvx.cells.storage import load
from mrlr_cvx.files import PathLike, check_destination, write_text
from mrlr_cvx.tables import has_header, write_table

_IS_GENES = has_header("gene", "strength", "resolution")
_IS_SPLITS = has_header("gene", "set", "effect")


def explain(
    model: CellModel | PathLike,
    *out: PathLike,
    splits: PathLike | None = None,
    figures: PathLike | None = None,
    figure_format: str = "svg",
    raw: bool = False,
    force: bool = False,
) -> pd.DataFrame:
    """The genes by resolution. Each of `out` gets that table (.csv, .tsv) or the report (.html).

    The table is `CellModel.genes(raw)`, with `largest_coefficient_in`, which is a plainer name for
    `highest_in`, and `most_expressed_in`.
    `splits` gets a table with a row for each gene and set.
    `figures` is a folder that gets each figure of the report, as "svg" or "pdf".
    A file that is not an earlier one of those is replaced only by `force`.
    """
    inputs = [model] if isinstance(model, str | os.PathLike) else []
    for path in out:
        if (suffix := Path(path).suffix.lower()) not in (".html", ".csv", ".tsv"):
            raise ValueError(f"The output must be an .html, .csv or .tsv file, not {path}.")
        check_destination(path, IS_REPORT if suffix == ".html" else _IS_GENES, inputs, force)
    if splits is not None:
        if Path(splits).suffix.lower() not in (".csv", ".tsv"):
            raise ValueError(f"The table of splits must be a .csv or .tsv file, not {splits}.")
        check_destination(splits, _IS_SPLITS, [*inputs, *out], force)
    if figure_format not in ("svg", "pdf"):
        raise ValueError(f"The figures' format must be 'svg' or 'pdf', not {figure_format!r}.")
    model = model if isinstance(model, CellModel) else load(model)
    genes = model.genes(raw)
    genes = with_expression(genes.assign(largest_coefficient_in=genes["highest_in"]), model)
    # An untested model refuses this table, so it is made before anything is written.
    tables = {} if splits is None else {splits: model.splits().set_index("gene")}
    reports = [path for path in out if Path(path).suffix.lower() == ".html"]
    if reports or figures is not None:
        _draw(model, reports, figures, figure_format, inputs, force)
    for path, table in (tables | {path: genes for path in out if path not in reports}).items():
        write_table(table, path)
    return genes


def _draw(
    model: CellModel,
    reports: list[PathLike],
    folder: PathLike | None,
    kind: str,
    inputs: list[PathLike],
    force: bool,
) -> None:
    from mrlr_cvx.cells import branches, figures, sections  # matplotlib is slow to import.

    splits, n_left_out = branches.splits_of(model)
    drawings = figures.drawings(model, splits)
    files = {} if folder is None else {name: Path(folder, f"{name}.{kind}") for name in drawings}
    for file in files.values():
        check_destination(file, figures.IS_FIGURE[kind], inputs, force)
    if reports:
        page = sections.report(model, splits, n_left_out, drawings)
        for path in reports:
            write_text(path, page)
    for name, file in files.items():
        figures.save(drawings[name], file)

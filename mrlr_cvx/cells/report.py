"""Explaining a model: its genes as a table, and one self-contained HTML report."""

import base64
import html
import io
import os
from collections.abc import Callable
from pathlib import Path
from string import Template
from typing import Any

import pandas as pd

from mrlr_cvx.cells.model import CellModel
from mrlr_cvx.cells.storage import load
from mrlr_cvx.files import PathLike, begins_with, check_destination, write_text
from mrlr_cvx.tables import has_header, readable, write_table

_PAGE = Template("""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Cell type model</title>
<link rel="icon" href="data:,">
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1100px; margin: 2em auto; padding: 0 1em }
img { max-width: 100% }
pre { background: #f5f5f5; padding: 1em; white-space: pre-wrap }
table { border-collapse: collapse; font-size: 13px }
th, td { border-bottom: 1px solid #ddd; padding: 3px 10px; text-align: left; vertical-align: top }
thead th { position: sticky; top: 0; background: white }
input { font: inherit; padding: 4px 8px; margin-bottom: 1em; width: 20em; max-width: 90% }
</style>
<h1>Cell type model</h1>
<pre>$summary</pre>
<p>The model knows only the types below. A cell of any other type is given one of them.</p>
<h2>Hierarchy</h2>
$hierarchy
<h2>The strongest genes</h2>
<p>Where a gene is fused in a set, it does not tell that set's types apart. A dot's area is the
coefficient per standard deviation of the gene.</p>
$coefficients
<h2>Cross-validation</h2>
<p>γ removes genes, and λ fuses them. The star marks the pair that was chosen.</p>
$cv
<h2>Held-out cells</h2>
$confusion
<h2>All genes</h2>
<p>A <b>coarse</b> gene is fused in every set, a <b>fine</b> gene in none,
and a <b>mixed</b> gene in some.</p>
<input id="filter" type="search" placeholder="Filter by gene, type or set"
  aria-label="Filter the genes">
<div style="overflow-x: auto">$genes</div>
<script>
document.getElementById("filter").addEventListener("input", (event) => {
  const wanted = event.target.value.toLowerCase();
  for (const row of document.querySelectorAll("tbody tr"))
    row.hidden = !row.textContent.toLowerCase().includes(wanted);
});
</script>
</html>
""")
_IS_REPORT = begins_with(rb"<!doctype html>.*<title>Cell type model</title>")
_IS_GENES = has_header("gene", "strength", "resolution")
_IS_SPLITS = has_header("gene", "set", "effect")


def explain(
    model: CellModel | PathLike,
    *out: PathLike,
    splits: PathLike | None = None,
    raw: bool = False,
    force: bool = False,
) -> pd.DataFrame:
    """The genes by resolution. Each of `out` gets that table (.csv, .tsv) or the report (.html).

    `splits` gets a table with a row for each gene and set. `raw` is as in `CellModel.genes`.
    A file that is not an earlier one of those is replaced only by `force`.
    """
    inputs = [model] if isinstance(model, str | os.PathLike) else []
    for path in out:
        if (suffix := Path(path).suffix.lower()) not in (".html", ".csv", ".tsv"):
            raise ValueError(f"The output must be an .html, .csv or .tsv file, not {path}.")
        check_destination(path, _IS_REPORT if suffix == ".html" else _IS_GENES, inputs, force)
    if splits is not None:
        if Path(splits).suffix.lower() not in (".csv", ".tsv"):
            raise ValueError(f"The table of splits must be a .csv or .tsv file, not {splits}.")
        check_destination(splits, _IS_SPLITS, [*inputs, *out], force)
    model = model if isinstance(model, CellModel) else load(model)
    if splits is not None:
        write_table(model.splits().set_index("gene"), splits)
    for path in out:
        if Path(path).suffix.lower() == ".html":
            write_text(path, _report(model))
        else:
            write_table(model.genes(raw), path)
    return model.genes(raw)


def _image(description: str, plot: Callable[..., Any], *arguments: Any) -> str:
    import matplotlib.pyplot as plt

    figure, buffer = plot(*arguments).figure, io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    plt.close(figure)
    source = f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    return f'<img alt="{description}" width="{95 * figure.get_figwidth():.0f}" src="{source}">'


def _report(model: CellModel) -> str:
    from mrlr_cvx import plots

    fit = model.classifier
    genes = readable(model.genes()).drop(columns="n_values").reset_index()
    genes.columns = genes.columns.str.replace("_", " ")
    return _PAGE.substitute(
        summary=html.escape(repr(model)),
        hierarchy=_image("The hierarchy", plots.plot_hierarchy, fit),
        coefficients=_image("Coefficients by gene and type", plots.plot_coefficients, fit),
        cv=_image("Held-out deviance by penalty", plots.plot_cv, fit),
        confusion=_image(
            "The confusion matrix", plots.plot_confusion, model.confusion, fit.hierarchy_
        ),
        genes=genes.to_html(index=False, border=0, escape=True, float_format="%.3f"),
    )

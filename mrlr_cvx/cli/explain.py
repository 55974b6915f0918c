"""`mrlr-cvx explain`."""

import argparse
from pathlib import Path
from typing import Any

from mrlr_cvx.cli.options import add_force, given


def add_to(commands: Any) -> None:
    summary = "show a model's genes by resolution, and write its report"
    explain = commands.add_parser("explain", help=summary, description=summary)
    explain.add_argument("model", metavar="MODEL")
    explain.add_argument(
        "--out", nargs="+", help=".html or .csv files (default: MODEL.report.html)"
    )
    explain.add_argument("--top", type=int, default=25, help="genes to print (default: 25)")
    explain.add_argument("--splits", metavar="FILE", help="a .csv with a row for each gene and set")
    explain.add_argument("--figures", metavar="FOLDER", help="save each figure of the report there")
    explain.add_argument("--figure-format", choices=["svg", "pdf"], help="(default: svg)")
    explain.add_argument(
        "--raw", action="store_true", help="list every gene and split of the fit, untested"
    )
    add_force(explain)
    explain.set_defaults(run=_explain)


def _explain(arguments: argparse.Namespace) -> None:
    from mrlr_cvx import cells
    from mrlr_cvx.tables import readable

    if arguments.figure_format and arguments.figures is None:
        raise ValueError("--figure-format needs a folder for the figures. Give it with --figures.")
    out = arguments.out or [Path(arguments.model).with_suffix(".report.html")]
    options = given(arguments, "splits figures figure_format raw force")
    genes = readable(cells.explain(arguments.model, *out, **options))
    out = [*out, *given(arguments, "splits figures").values()]
    columns = ["strength", "resolution", "most_expressed_in", "largest_coefficient_in", "splits"]
    shown = genes.head(arguments.top).filter(columns)
    print(shown.reset_index().to_string(index=False, float_format="%.2f", max_colwidth=30))
    print(f"{len(shown)} of {len(genes)} genes. Wrote {', '.join(map(str, out))}")

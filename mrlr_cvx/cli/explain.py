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
    explain.add_argument(
        "--raw", action="store_true", help="list every gene and split of the fit, untested"
    )
    add_force(explain)
    explain.set_defaults(run=_explain)


def _explain(arguments: argparse.Namespace) -> None:
    from mrlr_cvx import cells
    from mrlr_cvx.tables import readable

    out = arguments.out or [Path(arguments.model).with_suffix(".report.html")]
    genes = readable(cells.explain(arguments.model, *out, **given(arguments, "splits raw force")))
    out = [*out, *given(arguments, "splits").values()]
    shown = genes.head(arguments.top)[["strength", "resolution", "highest_in", "splits"]]
    print(shown.reset_index().to_string(index=False, float_format="%.2f", max_colwidth=40))
    print(f"{len(shown)} of {len(genes)} genes. Wrote {', '.join(map(str, out))}")

"""`mrlr-cvx mixture`: fit a nested mixture to a table."""

import argparse
from pathlib import Path
from typing import Any

from mrlr_cvx.cli.options import add_force

# Each table that is written, and how its header starts.
_TABLES = {
    "variables": ("variable", "effect", "level"),
    "components": ("component", "parent", "proportion"),
    "rows": ("row", "level1", "probability_1.1"),
    "starts": ("start", "n_components", "kind"),
}


def _counts(text: str) -> range:
    low, _, high = text.partition("-")
    if not (low.isdigit() and (high or low).isdigit()):
        raise argparse.ArgumentTypeError(f"{text!r} is neither a count like 4 nor a range like 2-6")
    return range(int(low), int(high or low) + 1)


def add_to(commands: Any) -> None:
    summary = "find groups and subgroups of rows whose regressions differ"
    parser = commands.add_parser("mixture", help=summary, description=summary)
    parser.add_argument("table", type=Path, help="a .csv or .tsv file")
    parser.add_argument("--response", required=True, metavar="COLUMN")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the tables")
    parser.add_argument(
        "--components", nargs="+", type=_counts, default=[2, 4], metavar="K",
        help="a count or a range such as 1-5 for each level (default: 2 4)",
    )  # fmt: skip
    parser.add_argument("--ignore", nargs="+", default=[], metavar="COLUMN", help="no predictors")
    parser.add_argument("--penalty", choices=["mcp", "scad", "lasso"], default="mcp")
    parser.add_argument("--criterion", choices=["bic", "held_out"], default="bic")
    parser.add_argument("--mdsp", action="store_true", help="tie subgroups to their groups")
    parser.add_argument("--jobs", type=int, help="workers (default: 1)")
    parser.add_argument("--seed", type=int, default=0)
    add_force(parser)
    parser.set_defaults(run=run)


def _read(arguments: argparse.Namespace) -> tuple[Any, Any]:
    import pandas as pd

    from mrlr_cvx.messages import listing
    from mrlr_cvx.tables import (
        as_numbers,
        find_column,
        holds_ids,
        is_id_header,
        read_table,
        split_numbers,
    )

    table = read_table(
        arguments.table, [*arguments.ignore, *filter(is_id_header, [arguments.response])]
    )
    names = [find_column(name, table.columns) for name in (arguments.response, *arguments.ignore)]
    X, text = split_numbers(table.drop(columns=names))
    if words := [name for name, column in text.items() if not holds_ids(column)]:
        raise ValueError(
            f"{listing(words)} holds text. Code it as numbers, or list it in --ignore."
        )
    if not X.shape[1]:
        raise ValueError(f"{arguments.table} has no column of predictors beside the response.")
    return pd.DataFrame(as_numbers(X), X.index, X.columns), as_numbers(table[names[:1]])[:, 0]


def run(arguments: argparse.Namespace) -> None:
    import pandas as pd

    from mrlr_cvx import NestedMixtureRegression
    from mrlr_cvx.files import check_destination
    from mrlr_cvx.mixture.summaries import component_names
    from mrlr_cvx.tables import has_header, write_table

    X, y = _read(arguments)
    arguments.out.mkdir(parents=True, exist_ok=True)
    paths = [arguments.out / f"{name}.csv" for name in _TABLES]
    for path, header in zip(paths, _TABLES.values(), strict=True):
        check_destination(path, has_header(*header), [arguments.table], arguments.force)
    model = NestedMixtureRegression(
        arguments.components, penalty=arguments.penalty, criterion=arguments.criterion,
        mdsp=arguments.mdsp, n_jobs=arguments.jobs, random_state=arguments.seed,
    ).fit(X, y)  # fmt: skip

    rows = pd.DataFrame(index=X.index.rename("row"))
    for level, (found, labels) in enumerate(
        zip(model.responsibilities(X, y), component_names(model.n_components_), strict=True), 1
    ):
        rows[f"level{level}"] = 1 + found.argmax(axis=1)
        rows[[f"probability_{label}" for label in labels]] = found
    variables, components = model.variable_table(), model.component_table()
    for table, path in zip(
        (variables, components, rows, model.starts_.rename_axis("start")), paths, strict=True
    ):
        write_table(table, path)
    print(components.fillna("").to_string(float_format="%.4g"), end="\n\n")
    selected = variables[variables["effect"] != "absent"].drop(columns="level")
    print(selected.to_string(float_format="%.4g") if len(selected) else "No variable was selected.")
    print(
        f"\nBIC {model.bic_:.1f}. Wrote {', '.join(path.name for path in paths)} to {arguments.out}"
    )

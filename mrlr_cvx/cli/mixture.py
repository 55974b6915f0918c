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
    "intervals": ("component", "term", "estimate"),
    "evidence": ("n_components", "n_regressions", "n_variables"),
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
        "--components", nargs="+", type=_counts, metavar="K",
        help="a count or a range such as 1-5 for each level (default: chosen from the data)",
    )  # fmt: skip
    parser.add_argument("--ignore", nargs="+", default=[], metavar="COLUMN", help="no predictors")
    for flag, meaning in [
        ("--categorical", "codes, to be treated like text"),
        ("--unpenalised", "predictors that every component keeps"),
    ]:
        parser.add_argument(flag, nargs="+", default=[], metavar="COLUMN", help=meaning)
    parser.add_argument(
        "--bootstrap", type=int, default=0, metavar="N",
        help="fit N resamples, to see how stable the variables and groups are",
    )  # fmt: skip
    parser.add_argument("--noise", choices=["auto", "gaussian", "t"], default="auto")
    parser.add_argument("--variances", choices=["auto", "equal", "separate"], default="auto")
    parser.add_argument("--penalty", choices=["mcp", "scad", "lasso"], default="mcp")
    parser.add_argument("--criterion", choices=["bic", "held_out"], default="bic")
    parser.add_argument(
        "--mdsp", action=argparse.BooleanOptionalAction,
        help="tie subgroups' effects to their groups' (default: where the criterion gains)",
    )  # fmt: skip
    parser.add_argument("--jobs", type=int, help="workers (default: 1)")
    parser.add_argument("--seed", type=int, default=0)
    add_force(parser)
    parser.set_defaults(run=run)


def _read(arguments: argparse.Namespace) -> tuple[Any, Any]:
    """The predictors, as numbers and categories, and the response."""
    import numpy as np

    from mrlr_cvx.tables import (
        as_numbers,
        find_column,
        holds_ids,
        is_id_header,
        numeric_columns,
        read_table,
        value_columns,
    )

    named = [*arguments.ignore, *arguments.categorical]
    table = read_table(arguments.table, [*named, *filter(is_id_header, [arguments.response])])
    names = [find_column(name, table.columns) for name in (arguments.response, *arguments.ignore)]
    X = table.drop(columns=names)
    codes = [find_column(name, X.columns) for name in arguments.categorical]
    X = X.astype(dict.fromkeys(codes, "category"))
    is_used = value_columns(X) | X.columns.isin(codes)
    is_used[~is_used] = [not holds_ids(X.iloc[:, j]) for j in np.flatnonzero(~is_used)]
    if not is_used.any():
        raise ValueError(f"{arguments.table} has no column of predictors beside the response.")
    as_numbers(X.loc[:, numeric_columns(X)])  # Its error names the row and the column.
    return X.loc[:, is_used], as_numbers(table[names[:1]])[:, 0]


def _tables(model: Any, X: Any, y: Any, n_resamples: int) -> dict[str, Any]:
    import pandas as pd

    from mrlr_cvx.mixture.summaries import EFFECTS, component_names

    variables, rows = model.variable_table(), pd.DataFrame(index=X.index.rename("row"))
    for level, (found, labels) in enumerate(
        zip(model.responsibilities(X, y), component_names(model.n_components_), strict=True), 1
    ):
        rows[f"level{level}"] = 1 + found.argmax(axis=1)
        rows[[f"probability_{label}" for label in labels]] = found
    rows["wild"] = model.is_wild(X, y)
    if n_resamples:
        resampled = model.bootstrap(X, y, n_resamples)
        for table, source in (
            (variables, resampled.variables[list(EFFECTS)]),
            (rows, resampled.rows.filter(like="stability")),
        ):
            table[source.columns] = source.to_numpy()
    return {
        "variables": variables,
        "components": model.component_table(),
        "rows": rows,
        "intervals": model.intervals(),
        "evidence": model.evidence_,
        "starts": model.starts_.rename_axis("start"),
    }


def _show(model: Any, tables: dict[str, Any]) -> None:
    evidence = tables["evidence"][["n_variables", "criterion", "preferred", "remarks"]]
    print(evidence.to_string(float_format="%.1f"), end="\n\n")
    if model.n_regressions_[-1] == 1:
        print("One regression describes all rows: there are no groups.", end="\n\n")
    print(tables["components"].fillna("").to_string(float_format="%.4g"), end="\n\n")
    selected = tables["variables"].query("effect != 'absent'").drop(columns="level")
    print(selected.to_string(float_format="%.4g") if len(selected) else "No variable was selected.")
    if model.n_copies_:
        print(f"\nRows that repeat another, and so count once: {model.n_copies_}.")
    if n_wild := tables["rows"]["wild"].sum():
        print(f"\nRows that fit no component, marked as wild in rows.csv: {n_wild}.")


def run(arguments: argparse.Namespace) -> None:
    from mrlr_cvx import NestedMixtureRegression
    from mrlr_cvx.files import check_destination
    from mrlr_cvx.tables import has_header, write_table

    if arguments.bootstrap < 0:
        raise ValueError(f"--bootstrap takes a number of resamples, not {arguments.bootstrap}.")
    X, y = _read(arguments)
    arguments.out.mkdir(parents=True, exist_ok=True)
    paths = {name: arguments.out / f"{name}.csv" for name in _TABLES}
    for name, header in _TABLES.items():
        check_destination(paths[name], has_header(*header), [arguments.table], arguments.force)
    model = NestedMixtureRegression(
        arguments.components or "auto", noise=arguments.noise, variances=arguments.variances,
        unpenalised=arguments.unpenalised, penalty=arguments.penalty,
        criterion=arguments.criterion, mdsp="auto" if arguments.mdsp is None else arguments.mdsp,
        n_jobs=arguments.jobs, random_state=arguments.seed,
    ).fit(X, y)  # fmt: skip
    tables = _tables(model, X, y, arguments.bootstrap)
    for name, table in tables.items():
        write_table(table, paths[name])
    _show(model, tables)
    written = ", ".join(path.name for path in paths.values())
    print(f"\nBIC {model.bic_:.1f}. Wrote {written} to {arguments.out}")

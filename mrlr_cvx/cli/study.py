"""`mrlr-cvx study`: the simulation studies of the two models."""

import argparse
from importlib import import_module
from pathlib import Path
from typing import Any

from mrlr_cvx.cli.options import add_force

_METHODS = ["mrMLR", "Reweighted", "Group", "L1", "Approx", "Coarse-Approx", "RF"]


def add_to(commands: Any) -> None:
    summary = "run a simulation study; a rerun keeps the replicates that are done"
    studies = commands.add_parser("study", help=summary, description=summary).add_subparsers(
        required=True, metavar="STUDY"
    )
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("--out", type=Path, required=True, help="the folder for the results")
    shared.add_argument("--quick", action="store_true", help="two replicates of one small design")
    shared.add_argument("--replicates", type=int)
    shared.add_argument("--seed", type=int, default=0)
    shared.add_argument("--jobs", type=int, default=-1, help="workers (default: all cores)")
    add_force(shared)

    paper = studies.add_parser("multiresolution", parents=[shared], help="Molstad and Motwani's")
    paper.add_argument(
        "--sets", nargs="+", choices=["disjoint", "nested"], default=["disjoint", "nested"]
    )
    paper.add_argument("--models", nargs="+", type=int, choices=range(1, 7))
    paper.add_argument("--features", nargs="+", type=int, metavar="P")
    paper.add_argument("--methods", nargs="+", choices=_METHODS, default=_METHODS)
    paper.set_defaults(run=_multiresolution)

    mixture = studies.add_parser("mixture", parents=[shared], help="ours, of the nested mixture")
    mixture.add_argument("--designs", nargs="+", metavar="DESIGN", help="default: all")
    mixture.add_argument("--methods", nargs="+", metavar="METHOD", help="default: all")
    mixture.set_defaults(run=_mixture)


def _replicates(arguments: argparse.Namespace) -> int | None:
    if arguments.replicates is not None and arguments.replicates < 1:
        raise ValueError("--replicates must be at least 1.")
    return arguments.replicates or (2 if arguments.quick else None)


def _multiresolution(arguments: argparse.Namespace) -> None:
    from mrlr_cvx.studies import comparison, multiresolution, runner

    models = arguments.models or ([4] if arguments.quick else range(1, 7))
    sizes = arguments.features or ([100] if arguments.quick else [100, 200, 500, 1000])
    cells = multiresolution.cells(
        arguments.sets, models, sizes, arguments.methods, _replicates(arguments), arguments.seed
    )
    if not cells:
        raise ValueError("Coarse-Approx needs nested sets. Add --sets nested.")
    import_module("matplotlib")  # The figure needs it, so fail now and not after the study.
    runner.check_folder(arguments.out, comparison.REPORT, arguments.force)
    results = runner.run_cells(multiresolution.evaluate, cells, arguments.out, arguments.jobs)
    comparison.write_report(results, arguments.out)
    means = (
        results.drop(columns=["model", "p", "replicate", "seed"]).groupby(["sets", "method"]).mean()
    )
    print(means.round(3).to_string(na_rep=""))
    print(f"\nWrote results.csv, summary.csv, tables.md and hellinger.png to {arguments.out}")


def _mixture(arguments: argparse.Namespace) -> None:
    from mrlr_cvx.studies import mixture, runner

    designs = arguments.designs or (["stated"] if arguments.quick else None)
    cells = mixture.cells(designs, arguments.methods, _replicates(arguments) or 20, arguments.seed)
    runner.check_folder(arguments.out, mixture.REPORT, arguments.force)
    results = runner.run_cells(mixture.evaluate, cells, arguments.out, arguments.jobs)
    print(mixture.write_report(results, arguments.out))
    print(f"\nWrote results.csv and tables.md to {arguments.out}")

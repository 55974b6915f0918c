"""`mrlr-cvx check`: test an implementation in any language, through JSON files."""

import argparse
from typing import Any

from mrlr_cvx.cli.options import add_force


def add_to(commands: Any) -> None:
    summary = "write problems with certified answers, or grade your answers to them"
    actions = commands.add_parser("check", help=summary, description=summary).add_subparsers(
        required=True, metavar="ACTION"
    )
    write = actions.add_parser("write", help="write the problems")
    write.add_argument("problems", help="the JSON file to write")
    write.add_argument("--tasks", nargs="+", choices=["prox", "solve"], default=["prox", "solve"])
    kinds = ["disjoint", "tree", "crossing"]
    write.add_argument("--kinds", nargs="+", choices=kinds, default=kinds, help="kinds of sets")
    write.add_argument("--count", type=int, default=40, help="problems a task (default: 40)")
    write.add_argument(
        "--weights", action="store_true", help="include set, feature and row weights"
    )
    write.add_argument("--seed", type=int, default=0)
    add_force(write)
    write.set_defaults(run=_write)

    summary = "grade answers; the exit code is 0 for pass, 1 for fail, 3 for inconclusive"
    grade = actions.add_parser("grade", help=summary, description=summary)
    grade.add_argument("problems", help="the file from `check write`")
    grade.add_argument("answers", help="a JSON list of {id, nu} and {id, beta, intercept}")
    grade.set_defaults(run=_grade)


def _write(arguments: argparse.Namespace) -> None:
    from mrlr_cvx.verify.exchange import write_problems

    options = {
        name: getattr(arguments, name)
        for name in ("tasks", "count", "kinds", "weights", "seed", "force")
    }
    print(f"Wrote {write_problems(arguments.problems, **options)} problems to {arguments.problems}")


def _grade(arguments: argparse.Namespace) -> int:
    from mrlr_cvx.verify.exchange import grade

    reports = grade(arguments.problems, arguments.answers)
    print(*reports, sep="\n\n")
    verdicts = {report.verdict for report in reports}
    return 1 if "fail" in verdicts else 3 if "inconclusive" in verdicts else 0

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
    write.add_argument("--lam-zero", action="store_true", help="set lam = 0: the plain group lasso")
    write.add_argument(
        "--min-class-size", type=int, default=1, metavar="N", help="the fewest rows in any class"
    )
    write.add_argument(
        "--extreme-scales", action="store_true", help="include tiny, huge and unequal numbers"
    )
    write.add_argument(
        "--no-wide", dest="wide", action="store_false", help="leave out those with many features"
    )
    write.add_argument("--seed", type=int, default=0)
    add_force(write)
    write.set_defaults(run=_write)

    summary = "grade answers; the exit code is 0 for pass, 1 for fail, 3 for inconclusive"
    grade = actions.add_parser("grade", help=summary, description=summary)
    grade.add_argument("problems", help="the file from `check write`")
    grade.add_argument("answers", help="a JSON list of {id, nu} and {id, beta, intercept}")
    grade.add_argument(
        "--tol",
        type=float,
        default=1e-6,
        help="the objective's relative excess to allow; other limits follow it (default: 1e-6)",
    )
    grade.set_defaults(run=_grade)


def _write(arguments: argparse.Namespace) -> None:
    from mrlr_cvx.verify.exchange import write_problems

    names = "tasks count kinds weights lam_zero min_class_size extreme_scales wide seed force"
    options = {name: getattr(arguments, name) for name in names.split()}
    print(f"Wrote {write_problems(arguments.problems, **options)} problems to {arguments.problems}")


def _grade(arguments: argparse.Namespace) -> int:
    from mrlr_cvx.verify.grading import grade

    reports = grade(arguments.problems, arguments.answers, arguments.tol)
    print(*reports, sep="\n\n")
    # A task with every answer marked unsupported counts only if there is no other.
    verdicts = {report.verdict for report in reports if not report.is_empty} or {"inconclusive"}
    return 1 if "fail" in verdicts else 3 if "inconclusive" in verdicts else 0

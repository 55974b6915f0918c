"""Check your own implementation against the cvxpy reference.

report = check_prox(my_prox)
print(report)           # the verdict, and any counterexample as code
report.assert_passed()  # in a test
"""

from mrlr_cvx.verify.cases import MStepCase, ProxCase, SolveCase
from mrlr_cvx.verify.exchange import write_problems
from mrlr_cvx.verify.grading import grade
from mrlr_cvx.verify.m_step_checks import check_m_step
from mrlr_cvx.verify.prox_checks import check_prox
from mrlr_cvx.verify.solver_checks import check_solver
from mrlr_cvx.verify.strategies import class_sets, m_step_cases, prox_cases, solve_cases
from mrlr_cvx.verify.verdicts import CheckResult, Counterexample, Report

__all__ = [
    "CheckResult",
    "Counterexample",
    "MStepCase",
    "ProxCase",
    "Report",
    "SolveCase",
    "check_m_step",
    "check_prox",
    "check_solver",
    "class_sets",
    "grade",
    "m_step_cases",
    "prox_cases",
    "solve_cases",
    "write_problems",
]

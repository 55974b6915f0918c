"""The objectives in cvxpy, and a certificate that needs no solver.

This package restates the mathematics of `mrlr_cvx` and shares no code with it, so that one slip
cannot be in both.
"""

from mrlr_reference.certificate import Certificate, certify
from mrlr_reference.errors import (
    InputError,
    NoMinimiserError,
    NotCertifiedError,
    ReferenceFailure,
    TooLargeError,
)
from mrlr_reference.objective import fusion_penalty, group_penalty, multinomial_loss
from mrlr_reference.problems import Model, ProxModel, build_problem, build_prox_problem
from mrlr_reference.solvers import Solution, em_step, prox, solve
from mrlr_reference.structure import snap

__all__ = [
    "Certificate",
    "InputError",
    "Model",
    "NoMinimiserError",
    "NotCertifiedError",
    "ProxModel",
    "ReferenceFailure",
    "Solution",
    "TooLargeError",
    "build_problem",
    "build_prox_problem",
    "certify",
    "em_step",
    "fusion_penalty",
    "group_penalty",
    "multinomial_loss",
    "prox",
    "snap",
    "solve",
]

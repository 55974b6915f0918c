"""The objectives in cvxpy, and a certificate that needs no solver.

This package restates the mathematics of `mrlr_cvx` and shares no code with it, so that one slip
cannot be in both.
"""

from mrlr_reference.certificate import Certificate
from mrlr_reference.errors import (
    InputError,
    NoMinimiserError,
    NotCertifiedError,
    ReferenceFailure,
    TooLargeError,
)
from mrlr_reference.minimiser import Solution
from mrlr_reference.objective import (
    fusion_penalty,
    group_penalty,
    multinomial_loss,
    multiresolution_penalty,
    ridge_penalty,
    squares_loss,
)
from mrlr_reference.problems import Model, ProxModel, build_problem, build_prox_problem
from mrlr_reference.proximal import prox
from mrlr_reference.solvers import certify, em_step, evaluate, gamma_max, solve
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
    "evaluate",
    "fusion_penalty",
    "gamma_max",
    "group_penalty",
    "multinomial_loss",
    "multiresolution_penalty",
    "prox",
    "ridge_penalty",
    "snap",
    "solve",
    "squares_loss",
]

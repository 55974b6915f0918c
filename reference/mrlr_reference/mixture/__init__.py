"""Effects-nested mixture regression: its convex M-step in cvxpy, and its objective.

Components are numbered through the levels, coarsest first. tiers[t] has a row a variable, and a
column for each component of level t and finer. With two levels, tiers = [(β, α), γ].
"""

from mrlr_reference.mixture.likelihood import (
    Noise,
    Parameters,
    Penalty,
    Stationarity,
    certify,
    objective,
)
from mrlr_reference.mixture.problems import StepModel, build_m_step_problem
from mrlr_reference.mixture.solvers import (
    MStep,
    StepCertificate,
    certify_m_step,
    m_step,
    prox,
    snap,
)

__all__ = [
    "MStep",
    "Noise",
    "Parameters",
    "Penalty",
    "Stationarity",
    "StepCertificate",
    "StepModel",
    "build_m_step_problem",
    "certify",
    "certify_m_step",
    "m_step",
    "objective",
    "prox",
    "snap",
]

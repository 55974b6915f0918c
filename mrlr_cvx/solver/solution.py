"""What a fit returns, and the warning for one that fell short."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.messages import warn_about_convergence

Status = Literal["converged", "max_iter", "stalled", "no_minimiser"]

_ADVICE: dict[Status, str] = {
    "max_iter": "It reached max_iter: raise max_iter or tol.",
    "stalled": "Rounding error hides further progress: raise tol or gamma.",
    "no_minimiser": (
        "The coefficients keep growing, so no minimiser exists or it is very far away, as when "
        "unpenalised features make classes separable: use a ridge, or gamma > 0 and positive "
        "feature weights."
    ),
}


@dataclass(frozen=True, eq=False)
class Solution:
    """The fit at one (gamma, lam). Only the non-zero rows of beta are stored.

    `gap` is the relative duality gap: the objective is at most that fraction above its minimum.
    There is no such bound with coarse labels, with a term of your own, or with no ridge and either
    gamma = 0 or unpenalised features. `gap` is then inf, and the solver stops on `kkt_residual`,
    maxⱼ ‖βⱼ − prox(βⱼ − gⱼ)‖ on standardised columns.
    """

    gamma: float
    lam: float
    objective: float
    gap: float
    kkt_residual: float
    status: Status
    n_iter: int
    n_features: int
    support: Indices = field(repr=False)
    support_beta: Floats = field(repr=False)
    intercept: Floats = field(repr=False)

    @property
    def converged(self) -> bool:
        return self.status == "converged"

    @property
    def beta(self) -> Floats:
        """The p × K coefficients, as a new array."""
        beta = np.zeros((self.n_features, len(self.intercept)))
        beta[self.support] = self.support_beta
        return beta


class Iteration(NamedTuple):
    """What a callback is told after each gradient. A far γ is reached through larger ones.

    `residual` is the largest row of (y − x⁺) / τ, relative to that row's threshold if it has one.
    It and the step τ are for standardised columns, and `beta` is in the units of X.
    After a Newton step, they are the relative gap that is left, and the share of the step taken.
    """

    gamma: float
    step: float
    residual: float
    beta: Floats
    intercept: Floats


def describe_shortfall(solution: Solution) -> str:
    measure = (
        f"a duality gap of {solution.gap:.2g}"
        if np.isfinite(solution.gap)
        else f"a KKT residual of {solution.kkt_residual:.2g}"
    )
    return (
        f"The fit at gamma={solution.gamma:.4g}, lam={solution.lam:.4g} did not converge, and "
        f"stopped at {measure}. {_ADVICE[solution.status]}"
    )


def warn_if_unconverged(solutions: Sequence[Solution]) -> None:
    """One warning for all of them."""
    failed = [solution for solution in solutions if not solution.converged]
    if failed:
        others = f" {len(failed) - 1} more fits fell short too." if len(failed) > 1 else ""
        warn_about_convergence(describe_shortfall(failed[0]) + others)

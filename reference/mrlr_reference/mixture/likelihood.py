"""The mixture's penalised log-likelihood, and whether a fit is a stationary point of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from mrlr_reference.checks import Array
from mrlr_reference.dual import norms
from mrlr_reference.errors import InputError
from mrlr_reference.mixture.problems import add_tiers, regression_data
from mrlr_reference.mixture.solvers import certify_m_step


@dataclass(frozen=True)
class Parameters:
    """All but `tiers` have an entry a component. The proportions of each level sum to 1."""

    tiers: Sequence[Array]
    intercept: Array
    proportions: Array
    variances: Array

    @property
    def n_components(self) -> list[int]:
        return [int(count) for count in -np.diff([*(tier.shape[1] for tier in self.tiers), 0])]


@dataclass(frozen=True)
class Penalty:
    """Σₜ Σⱼ P(‖tiers[t][j]‖₂; lams[t]) + Σₖ P(min_m Σⱼ P(|β_mj − α_kj|; mdsp_lam); 1).

    Without `grouped`, there is one level, and P applies to each coefficient alone.
    """

    shape: Literal["mcp", "scad", "lasso"]
    concavity: float
    lams: Sequence[float]
    mdsp_lam: float = 0.0
    grouped: bool = True

    def __call__(self, t: Array, lam: float) -> tuple[Array, Array]:
        """P(t; λ) and P′(t; λ)."""
        a = self.concavity
        if self.shape == "lasso":
            return lam * t, np.full_like(t, lam)
        if self.shape == "mcp":
            inside = t <= a * lam
            return np.where(inside, lam * t - t**2 / (2 * a), a * lam**2 / 2), inside * (
                lam - t / a
            )
        if self.shape != "scad":
            raise InputError(f"The penalty is 'mcp', 'scad' or 'lasso', not {self.shape!r}.")
        pieces = [t <= lam, t <= a * lam]
        middle = (2 * a * lam * t - t**2 - lam**2) / (2 * (a - 1))
        value = np.select(pieces, [lam * t, middle], (a + 1) * lam**2 / 2)
        return value, np.select(pieces, [np.full_like(t, lam), (a * lam - t) / (a - 1)], 0.0)


class Stationarity(NamedTuple):
    """Each of the last three is zero at a stationary point."""

    objective: float
    in_coefficients: float  # The KKT residual of the M-step that starts from the fit.
    in_proportions: float  # maxₖ |πₖ − mean responsibility|
    in_variances: float  # maxₖ πₖ |best variance / variance − 1|

    @property
    def residual(self) -> float:
        return max(self[1:])


def _log_joints(X: Array, y: Array, fit: Parameters) -> tuple[Array, list[Array]]:
    """The residuals, and for each level, log πₖ N(yᵢ; meanᵢₖ, varianceₖ)."""
    residuals = y[:, None] - X @ add_tiers(fit.tiers) - fit.intercept
    joint = np.log(fit.proportions) + norm.logpdf(residuals, scale=np.sqrt(fit.variances))
    return residuals, np.hsplit(joint, np.cumsum(fit.n_components)[:-1])


def _nearest_groups(fit: Parameters, penalty: Penalty) -> tuple[list[int], float, Array]:
    """Each subgroup's parent, the MDSP term, and its slope in each |β_mj − α_kj|."""
    groups, subgroups = np.hsplit(fit.tiers[0], [fit.n_components[0]])
    parents, value, slopes = [], 0.0, []
    for alpha in subgroups.T:
        gaps = np.abs(groups - alpha[:, None])
        inner, inner_slope = penalty(gaps, penalty.mdsp_lam)
        m = min(range(groups.shape[1]), key=lambda m: (inner[:, m].sum(), gaps[:, m].sum()))
        outer, outer_slope = penalty(np.array(inner[:, m].sum()), 1.0)
        parents.append(m)
        value += float(outer)
        slopes.append(outer_slope * inner_slope[:, m])
    return parents, value, np.transpose(slopes)


def objective(X: ArrayLike, y: ArrayLike, fit: Parameters, penalty: Penalty) -> float:
    """The levels' mean log-likelihoods, summed, less the penalty. X and y are used as given."""
    levels = _log_joints(*regression_data(X, y), fit)[1]
    value = sum(logsumexp(level, axis=1).mean() for level in levels)
    for tier, lam in zip(fit.tiers, penalty.lams, strict=True):
        value -= penalty(norms(tier) if penalty.grouped else np.abs(tier), lam)[0].sum()
    return float(value - (_nearest_groups(fit, penalty)[1] if penalty.mdsp_lam else 0.0))


def certify(
    X: ArrayLike, y: ArrayLike, fit: Parameters, penalty: Penalty, *, variance_floor: float = 0.0
) -> Stationarity:
    """The first-order conditions. They cannot tell a local optimum from the best one.

    The M-step's objective touches the true one at the fit, so they share those conditions there.
    """
    X, y = regression_data(X, y)
    residuals, levels = _log_joints(X, y, fit)
    R = np.hstack([softmax(level, axis=1) for level in levels])
    W = R / fit.variances
    if penalty.grouped:
        slopes = [
            penalty(norms(tier), lam)[1] for tier, lam in zip(fit.tiers, penalty.lams, strict=True)
        ]
        parents, _, ties = _nearest_groups(fit, penalty) if penalty.mdsp_lam else (None, 0.0, None)
        in_coefficients = certify_m_step(
            X, y, W, fit.n_components, np.transpose(slopes), fit.tiers, fit.intercept,
            parents=parents, tie_weights=ties,
        ).kkt_residual  # fmt: skip
    else:  # The prox is then soft thresholding.
        beta, pulls = fit.tiers[0], W * residuals / len(y)
        slope, eta = penalty(np.abs(beta), penalty.lams[0])[1], beta + X.T @ pulls
        moves = norms(beta - (eta - np.clip(eta, -slope, slope)))
        in_coefficients = float(max(moves.max(), np.abs(pulls.sum(axis=0)).max()))
    shares = R.mean(axis=0)
    best = np.maximum((R * residuals**2).mean(axis=0) / np.maximum(shares, 1e-300), variance_floor)
    return Stationarity(
        objective(X, y, fit, penalty),
        in_coefficients,
        float(np.abs(shares - fit.proportions).max()),
        float(np.max(shares * np.abs(best / fit.variances - 1))),
    )

"""The mixture's penalised log-likelihood, and whether a fit is a stationary point of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import logsumexp

from mrlr_reference.checks import Array
from mrlr_reference.dual import norms, shorten
from mrlr_reference.errors import InputError
from mrlr_reference.mixture.problems import add_tiers, regression_data, rows_by_variable
from mrlr_reference.mixture.solvers import certify_m_step


class Noise(NamedTuple):
    """A level's density is (1 − wild_share) Σₖ πₖ t(y; meanₖ, varianceₖ, dof) + wild_share g(y).

    A variance is the square of t's scale, and g is Cauchy's density with scale 3. With `pooled`,
    the level's variances are constrained to be equal.
    """

    dof: float = np.inf
    wild_share: float = 0.0
    pooled: bool = False


@dataclass(frozen=True)
class Parameters:
    """The arrays have an entry a component. The proportions of each level sum to 1.

    `noises` has an entry a level, and is Gaussian by default. Components with the same entry in
    `regression_of` are constrained to have the same coefficients and intercept.
    """

    tiers: Sequence[Array]
    intercept: Array
    proportions: Array
    variances: Array
    noises: Sequence[Noise] | None = None
    regression_of: Array | None = None

    @property
    def n_components(self) -> list[int]:
        return [int(count) for count in -np.diff([*(tier.shape[1] for tier in self.tiers), 0])]

    @property
    def levels(self) -> list[tuple[slice, Noise]]:
        """The components and the noise of each level."""
        spans = [slice(*span) for span in pairwise([0, *accumulate(self.n_components)])]
        return list(zip(spans, self.noises or [Noise()] * len(spans), strict=True))


@dataclass(frozen=True)
class Penalty:
    """Σₜ Σⱼ P(‖tiers[t][j]‖₂; lams[t]) + Σₖ P(min_m Σⱼ P(|β_mj − α_kj|; mdsp_lam); 1).

    Without `grouped`, there is one level, and P applies to each coefficient alone. Columns with
    the same entry in `variable_of` share one norm, and m of them have √m λ. Those marked in
    `unpenalised` have λ = 0 in the first tier.
    """

    shape: Literal["mcp", "scad", "lasso"]
    concavity: float
    lams: Sequence[float]
    mdsp_lam: float = 0.0
    grouped: bool = True
    variable_of: Array | None = None
    unpenalised: Array | None = None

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

    def of_tiers(self, tiers: Sequence[Array]) -> tuple[float, list[Array]]:
        """The first sum, and for each tier, the slope of P at each coefficient's norm."""
        value, slopes = 0.0, [np.empty(tier.shape) for tier in tiers]
        for rows in rows_by_variable(len(tiers[0]), self.variable_of):
            is_free = self.unpenalised is not None and self.unpenalised[rows[0]]
            for t, (tier, lam) in enumerate(zip(tiers, self.lams, strict=True)):
                sizes = np.linalg.norm(tier[rows], axis=None if self.grouped else 0, keepdims=True)
                term, slopes[t][rows] = self(
                    sizes, 0.0 if is_free and not t else lam * len(rows) ** 0.5
                )
                value += term.sum()
        return value, slopes


class Stationarity(NamedTuple):
    """Each of the last three is zero at a stationary point."""

    objective: float
    in_coefficients: float  # The KKT residual of the M-step that starts from the fit.
    in_proportions: float  # maxₖ |πₖ − its share of the level's responsibilities|
    in_variances: float  # maxₖ πₖ |best variance / variance − 1|

    @property
    def residual(self) -> float:
        return max(self[1:])


def _e_step(X: Array, y: Array, fit: Parameters) -> tuple[float, Array, Array, Array]:
    """The summed mean log-likelihoods; and, rows × components, the residuals, the
    responsibilities, and t's weights u = (dof + 1) / (dof + residual² / variance)."""
    residuals = y[:, None] - X @ add_tiers(fit.tiers) - fit.intercept
    value, R, U = 0.0, np.empty(residuals.shape), np.ones(residuals.shape)
    for k, (dof, wild_share, _) in fit.levels:
        scale = np.sqrt(fit.variances[k])
        if np.isinf(dof):
            joint = stats.norm.logpdf(residuals[:, k], scale=scale)
        else:
            joint = stats.t.logpdf(residuals[:, k], dof, scale=scale)
            U[:, k] = (dof + 1) / (dof + (residuals[:, k] / scale) ** 2)
        joint += np.log((1 - wild_share) * fit.proportions[k])
        total = logsumexp(joint, axis=1)
        if wild_share:
            total = np.logaddexp(total, np.log(wild_share) + stats.cauchy.logpdf(y, scale=3))
        R[:, k] = np.exp(joint - total[:, None])
        value += total.mean()
    return value, residuals, R, U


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
    value = _e_step(*regression_data(X, y), fit)[0] - penalty.of_tiers(fit.tiers)[0]
    return float(value - (_nearest_groups(fit, penalty)[1] if penalty.mdsp_lam else 0.0))


def certify(
    X: ArrayLike, y: ArrayLike, fit: Parameters, penalty: Penalty, *, variance_floor: float = 0.0
) -> Stationarity:
    """The first-order conditions. They cannot tell a local optimum from the best one.

    The M-step's objective touches the true one at the fit, so they share those conditions there.
    """
    X, y = regression_data(X, y)
    _, residuals, R, U = _e_step(X, y, fit)
    W, slopes = R * U / fit.variances, penalty.of_tiers(fit.tiers)[1]
    if fit.regression_of is not None:  # Projecting the gradient on the constraint averages it.
        together = np.equal.outer(fit.regression_of, fit.regression_of)
        W = W @ together / together.sum(axis=0)
    if penalty.grouped:
        parents, _, ties = _nearest_groups(fit, penalty) if penalty.mdsp_lam else (None, 0.0, None)
        in_coefficients = certify_m_step(
            X, y, W, fit.n_components, np.transpose([tier[:, 0] for tier in slopes]), fit.tiers,
            fit.intercept, parents=parents, tie_weights=ties, variable_of=penalty.variable_of,
        ).kkt_residual  # fmt: skip
    else:  # The prox then shortens each component's coefficients of a variable.
        beta, pulls = fit.tiers[0], W * residuals / len(y)
        moves = -X.T @ pulls
        for rows in rows_by_variable(len(beta), penalty.variable_of):
            moves[rows] += shorten((beta[rows] - moves[rows]).T, slopes[0][rows[0]]).T
        in_coefficients = float(max(norms(moves).max(), np.abs(pulls.sum(axis=0)).max()))
    sizes, squares = np.maximum(R.sum(axis=0), 1e-300), (R * U * residuals**2).sum(axis=0)
    shares, best = sizes.copy(), squares / sizes
    for k, noise in fit.levels:
        shares[k] /= sizes[k].sum()
        if noise.pooled:
            best[k] = squares[k].sum() / sizes[k].sum()
    best = np.maximum(best, variance_floor)
    return Stationarity(
        objective(X, y, fit, penalty),
        in_coefficients,
        float(np.abs(shares - fit.proportions).max()),
        float(np.max(shares * np.abs(best / fit.variances - 1))),
    )

"""How much better a mixture would fit with any usual noise, a curved mean, and y cut off.

Extra components can mimic noise that is skewed, peaked, flat or uneven, a mean that bends, and a
floor or ceiling. So each count is judged with all these allowed for, and another component has to
earn its place by its regression.

The standardised residual u has the skewed generalised t density, which has one mode and includes
the Gaussian, t, Laplace and (nearly) the uniform and exponential laws:

    f(u) ∝ (1 + |z|ᵖ / ν)^(−(ν + 1) / p),    z = (u − mode) / exp(spread ± skew) on either side.

`spread` is a constant plus a few curves. The best line depends on the noise, so `mode` is a
constant plus a linear function of the selected columns, plus a few bends. A row at a limit of y has
the probability of reaching that limit, in place of a density.
"""

import math
from copy import copy
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import betainc, betaln, digamma, expit

from mrlr_cvx.arrays import Floats
from mrlr_cvx.mixture.bends import bends_in
from mrlr_cvx.mixture.em import Setting
from mrlr_cvx.mixture.rows import grid_step
from mrlr_cvx.mixture.spread import BOUNDS, Curve, promising_curve
from mrlr_cvx.mixture.state import Posterior, State, normalise

# Of the mode, skew, log p, log ν, constant spread and stretch.
_BOUNDS = [(-5, 5), (-3, 3), (0, math.log(30)), (0, math.log(1000)), (-6, 3), (0, 3)]
_MOST_CURVES = 6
_DIFFERENCE = 1e-6


class Rival(NamedTuple):
    gain: float  # In −2 log L, less the charge for the curves and bends.
    spread_drivers: list[int]  # The columns that the spread depends on.
    bend_drivers: list[int]  # Those in which the mean is not linear.
    n_at_limits: int = 0


def _log_chance_beyond(
    limits: Floats, sides: Floats, log_z: Floats, shape: Floats
) -> tuple[Floats, list[Floats]]:
    """log P(u is at or past its limit), and its slopes in log |z| and in (skew, log p, log ν)."""

    def log_chance(shift: float, skew: float, log_p: float, log_dof: float) -> Floats:
        p, dof = math.exp(log_p), math.exp(log_dof)
        log_power = p * (log_z + shift) - log_dof
        # P(|Z| > |z|), from the argument that is not rounded to 1.
        is_far = log_power > -10
        a, b = np.where(is_far, dof / p, 1 / p), np.where(is_far, 1 / p, dof / p)
        part = betainc(a, b, expit(np.where(is_far, -log_power, log_power)))
        outside = expit(2 * skew * sides) * np.where(is_far, part, 1 - part)
        return np.asarray(np.log(np.where(sides == limits, outside, 1 - outside) + 1e-300))

    # The incomplete beta function has no closed derivative in its parameters.
    point = np.append(0.0, shape)
    value = log_chance(*point)
    moved = point + _DIFFERENCE * np.eye(len(point))
    return value, [(log_chance(*other) - value) / _DIFFERENCE for other in moved]


class FlexibleLikelihood:
    """Its parameters are the five of `_BOUNDS`, the mode's slopes, and three for each curve."""

    def __init__(self, setting: Setting, state: State, residuals: Floats) -> None:
        self._noise, self._y = state.noises[0], setting.data.y
        limits = setting.data.limits
        self._cut, self._limits = np.flatnonzero(limits), limits[limits != 0]
        # A rounded y reaches its limit half a step early.
        self._u = (residuals - limits * grid_step(self._y) / 2) / np.sqrt(state.variances)[:, None]
        # Limits flatten the lines, and so draw them together. The stretch parts them again.
        apart = state.proportions @ residuals - residuals
        self._apart = limits.any() * apart / np.sqrt(state.variances)[:, None]
        self._log_shares = np.log((1 - self._noise.wild_share) * state.proportions)[:, None]
        self._log_scales = 0.5 * np.log(state.variances)[:, None]
        self._highest = -0.5 * math.log(2 * math.pi * setting.variance_floor)
        self.terms = setting.data.X[:, state.coef.any(axis=1)]  # Of the mode.
        self.curves: list[Curve] = []
        self.charge = 0.0  # For the curves and bends.
        self.in_spread = np.zeros(residuals.shape)  # The last slope of log L in each row's spread.

    def __call__(self, parameters: Floats) -> tuple[float, Floats]:
        """The mean of −log L, and its gradient."""
        (mode, skew, log_p, log_dof, spread, stretch), slopes, of_curves = np.split(
            parameters, [6, 6 + self.terms.shape[1]]
        )
        p, dof = math.exp(log_p), math.exp(log_dof)
        curves = [c(*own) for c, own in zip(self.curves, of_curves.reshape(-1, 3), strict=True)]
        spread = spread + sum(values for values, _ in curves)
        offsets = self._u - mode - self.terms @ slopes - stretch * self._apart
        sides, sizes = np.sign(offsets), np.abs(offsets) + 1e-9
        log_z = np.log(sizes) - spread - skew * sides
        power = np.exp(np.minimum(p * log_z - log_dof, 600.0))  # |z|ᵖ / ν
        tail = np.log1p(power)
        peak = math.log(p / (2 * math.cosh(skew))) - log_dof / p - betaln(1 / p, dof / p)
        joint = peak - spread - self._log_scales - (dof + 1) / p * tail
        # Like the variance floor, this keeps a spike on tied responses from gaining without end.
        is_free = joint < self._highest
        joint, cut = np.minimum(joint, self._highest), self._cut
        if len(cut):
            is_free[:, cut] = False
            joint[:, cut], of_cut = _log_chance_beyond(
                self._limits, sides[:, cut], log_z[:, cut], parameters[1:4]
            )
        joint += self._log_shares
        value = normalise(joint, self._noise, self._y).mean()

        r = joint * is_free
        pull = r * (dof + 1) * power / (1 + power)  # −d log L / d log |z|
        total, tails, both = r.sum(), np.vdot(r, tail), digamma((dof + 1) / p)
        in_dof = dof * (both - digamma(dof / p))
        peak_in_p = 1 + (log_dof + digamma(1 / p) - both - in_dof) / p
        in_shape = np.array(
            [
                -total * math.tanh(skew),
                total * peak_in_p + (dof + 1) / p * tails - np.vdot(pull, log_z),
                (total * (in_dof - 1) - dof * tails + pull.sum()) / p,
            ]
        )
        if len(cut):
            pull[:, cut] = -joint[:, cut] * of_cut[0]
            in_shape += [np.vdot(joint[:, cut], slope) for slope in of_cut[1:]]
        in_shape[0] += np.vdot(pull, sides)
        self.in_spread, in_mode = pull - r, pull * sides / sizes
        gradient = [
            in_mode.sum(),
            *in_shape,
            self.in_spread.sum(),
            np.vdot(in_mode, self._apart),
            *(in_mode.sum(axis=0) @ self.terms),
            *((self.in_spread * part).sum() for _, parts in curves for part in parts),
        ]
        return -value, -np.array(gradient) / len(self._y)

    def minimise(self, start: Floats) -> tuple[float, Floats]:
        """−2 log L plus the charge at the best parameters, and those."""
        bounds = _BOUNDS + _BOUNDS[:1] * self.terms.shape[1] + BOUNDS * len(self.curves)
        options = {"maxiter": 100, "ftol": 0.005 / len(self._y)}
        found = minimize(self, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return 2 * len(self._y) * self(found.x)[0] + self.charge, found.x


def best_rival(setting: Setting, state: State, posterior: Posterior) -> Rival:
    """For a mixture of one level. Its shares stay, and so do the differences between its lines,
    unless a limit has flattened them."""
    data, residuals = setting.data, posterior.residuals
    means, likelihood = data.y - residuals, FlexibleLikelihood(setting, state, residuals)
    shape = [0.0, math.log(2), math.log(min(state.noises[0].dof, 30))]
    n_linear = likelihood.terms.shape[1]
    score, parameters = likelihood.minimise(np.array([0, *shape, 0, 0, *np.zeros(n_linear)]))

    # The bends are tried together: a very skewed noise can hide each single one's gain.
    u = (posterior.responsibilities * residuals / np.sqrt(state.variances)[:, None]).sum(axis=0)
    if bends := bends_in(u, data.X, state.proportions @ means, likelihood.terms):
        bent = copy(likelihood)
        bent.terms = np.hstack([likelihood.terms, *(bend.terms for bend in bends)])
        bent.charge = sum(bend.charge for bend in bends)
        slopes = np.linalg.lstsq(bent.terms, u, rcond=None)[0]
        spread = math.log(np.std(u - bent.terms @ slopes) / u.std() + 1e-3)
        lower, better = bent.minimise(np.array([u.mean(), *shape, spread, 0, *slopes]))
        if lower < score:
            likelihood, score, parameters = bent, lower, better
        else:
            bends = []

    charge, drivers = math.log(data.n_rows**2 * (data.n_features + 1)), list[int]()
    while len(drivers) < _MOST_CURVES:
        found = promising_curve(likelihood.in_spread, data.X, means)
        if not found or found[0] < charge / 3:  # The statistic can understate the gain.
            break
        likelihood.curves.append(found[1])
        likelihood.charge += charge
        lower, parameters = likelihood.minimise(np.append(parameters, found[2]))
        if lower >= score:
            break
        score = lower
        drivers.append(found[1].driver)
    gain = float(-2 * data.n_rows * posterior.log_likelihoods[0] - score)
    # At a limit the mixture's own density is no alternative: it has to give way to a probability.
    return Rival(
        gain if data.limits.any() else max(gain, 0.0),
        list(dict.fromkeys(drivers)),
        list(dict.fromkeys(driver for bend in bends for driver in bend.drivers)),
        int(np.count_nonzero(data.limits)),
    )

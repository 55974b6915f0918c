"""How much better a mixture would fit if its noise had any usual shape, and an uneven spread.

Extra components can mimic noise that is skewed, peaked, flat or uneven. So each count is judged
with the best such noise, and another component has to earn its place by its regression.

The standardised residual u has the skewed generalised t density, which has one mode and includes
the Gaussian, t, Laplace and (nearly) the uniform and exponential laws:

    f(u) ∝ (1 + |z|ᵖ / ν)^(−(ν + 1) / p),    z = (u − mode) / exp(spread ± skew) on either side.

`spread` is a constant plus a few curves. The best line depends on the noise, so `mode` is a
constant plus a linear function of the selected columns.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import betaln, digamma

from mrlr_cvx.arrays import Floats
from mrlr_cvx.mixture.em import Setting
from mrlr_cvx.mixture.spread import BOUNDS, Curve, promising_curve
from mrlr_cvx.mixture.state import Posterior, State, normalise

# Of the mode, skew, log p, log ν and constant spread.
_BOUNDS = [(-5.0, 5.0), (-3.0, 3.0), (0.0, math.log(30)), (0.0, math.log(1000)), (-6.0, 3.0)]
_MOST_CURVES = 6


class Rival(NamedTuple):
    gain: float  # In −2 log L, less the charge for the curves.
    drivers: list[int]  # The columns that the spread depends on.


class FlexibleLikelihood:
    """Its parameters are the five of `_BOUNDS`, the mode's slopes, and three for each curve."""

    def __init__(self, setting: Setting, state: State, residuals: Floats) -> None:
        self._noise, self._y = state.noises[0], setting.data.y
        self._u = residuals / np.sqrt(state.variances)[:, None]
        self._log_shares = np.log((1 - self._noise.wild_share) * state.proportions)[:, None]
        self._log_scales = 0.5 * np.log(state.variances)[:, None]
        self._highest = -0.5 * math.log(2 * math.pi * setting.variance_floor)
        self._X = setting.data.X[:, state.coef.any(axis=1)]
        self.curves: list[Curve] = []
        self.in_spread = np.zeros(residuals.shape)  # The last slope of log L in each row's spread.

    def __call__(self, parameters: Floats) -> tuple[float, Floats]:
        """The mean of −log L, and its gradient."""
        (mode, skew, log_p, log_dof, spread), slopes, of_curves = np.split(
            parameters, [5, 5 + self._X.shape[1]]
        )
        p, dof = math.exp(log_p), math.exp(log_dof)
        curves = [c(*own) for c, own in zip(self.curves, of_curves.reshape(-1, 3), strict=True)]
        spread = spread + sum(values for values, _ in curves)
        offsets = self._u - mode - self._X @ slopes
        sides, sizes = np.sign(offsets), np.abs(offsets) + 1e-9
        log_z = np.log(sizes) - spread - skew * sides
        power = np.exp(np.minimum(p * log_z - log_dof, 600.0))  # |z|ᵖ / ν
        tail = np.log1p(power)
        peak = math.log(p / (2 * math.cosh(skew))) - log_dof / p - betaln(1 / p, dof / p)
        joint = peak - spread - self._log_scales - (dof + 1) / p * tail
        # Like the variance floor, this keeps a spike on tied responses from gaining without end.
        is_free = joint < self._highest
        joint = np.minimum(joint, self._highest) + self._log_shares
        value = normalise(joint, self._noise, self._y).mean()

        r = joint * is_free
        pull = r * (dof + 1) * power / (1 + power)  # −d log L / d log |z|
        self.in_spread = pull - r
        in_mode = (pull * sides / sizes).sum(axis=0)
        total, tails, both = r.sum(), np.vdot(r, tail), digamma((dof + 1) / p)
        in_dof = dof * (both - digamma(dof / p))
        peak_in_p = 1 + (log_dof + digamma(1 / p) - both - in_dof) / p
        gradient = [
            in_mode.sum(),
            np.vdot(pull, sides) - total * math.tanh(skew),
            total * peak_in_p + (dof + 1) / p * tails - np.vdot(pull, log_z),
            (total * (in_dof - 1) - dof * tails + pull.sum()) / p,
            self.in_spread.sum(),
            *(in_mode @ self._X),
            *((self.in_spread * part).sum() for _, parts in curves for part in parts),
        ]
        return -value, -np.array(gradient) / len(self._y)

    def minimise(self, start: Floats) -> tuple[float, Floats]:
        """−2 log L at the best parameters, and those."""
        bounds = _BOUNDS + _BOUNDS[:1] * self._X.shape[1] + BOUNDS * len(self.curves)
        options = {"maxiter": 100, "ftol": 0.005 / len(self._y)}
        found = minimize(self, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return 2 * len(self._y) * self(found.x)[0], found.x


def best_rival(setting: Setting, state: State, posterior: Posterior) -> Rival:
    """For a mixture of one level. Its shares, and the differences between its lines, stay."""
    data, likelihood = setting.data, FlexibleLikelihood(setting, state, posterior.residuals)
    start = [0.0, 0.0, math.log(2), math.log(min(state.noises[0].dof, 30)), 0.0]
    deviance, parameters = likelihood.minimise(np.pad(start, (0, state.coef.any(axis=1).sum())))
    charge, drivers = math.log(data.n_rows**2 * (data.n_features + 1)), list[int]()
    while len(drivers) < _MOST_CURVES:
        found = promising_curve(likelihood.in_spread, data.X, data.y - posterior.residuals)
        if not found or found[0] < charge / 3:  # The statistic can understate the gain.
            break
        likelihood.curves.append(found[1])
        lower, parameters = likelihood.minimise(np.append(parameters, found[2]))
        if lower + charge >= deviance:
            break
        deviance = lower
        drivers.append(found[1].driver)
    gain = -2 * data.n_rows * posterior.log_likelihoods[0] - deviance - charge * len(drivers)
    return Rival(max(float(gain), 0.0), list(dict.fromkeys(drivers)))

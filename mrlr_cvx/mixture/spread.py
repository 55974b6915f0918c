"""Curves for the log of the noise's spread, each of one *driver*: a column or the fitted mean."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats

FITTED_MEAN = -1  # As a driver, in place of a column's number.
BOUNDS = [(-4.0, 4.0), (-7.0, 7.0), (-7.0, 4.0)]

_SCREENED_COLUMNS = 3
_ROUNDING = 1e-4  # Of the corner of |v − centre|.


class Curve(NamedTuple):
    """height times a shape of d = v − centre, with w = exp(width):

    line: v                 The sd grows exponentially.
    vee: log(w + |d|)       It grows in proportion.
    bowl: log(w + d²)       It grows as under a random slope.
    step: tanh(d / w)       It differs between two ranges.
    """

    driver: int
    v: Floats  # The driver, standardised.
    shape: Literal["line", "vee", "bowl", "step"]

    def __call__(self, height: float, centre: float, width: float) -> tuple[Floats, list[Floats]]:
        """The values, and their derivatives in the three parameters."""
        d, w = self.v - centre, math.exp(width)
        if self.shape == "line":
            return height * self.v, [self.v, np.zeros(1), np.zeros(1)]
        if self.shape == "step":
            values = np.tanh(d / w)
            in_centre = (values**2 - 1) / w
            in_width = in_centre * d
        else:
            rise = d**2 if self.shape == "bowl" else np.sqrt(d**2 + _ROUNDING)
            slope = 2 * d if self.shape == "bowl" else d / rise
            values, in_centre, in_width = np.log(w + rise), -slope / (w + rise), w / (w + rise)
        # A constant is left to the overall spread, so that the two do not pull on each other.
        parts = [part - part.mean() for part in (values, height * in_centre, height * in_width)]
        return height * parts[0], parts


def _shapes(driver: int, values: Floats) -> Iterator[tuple[Curve, list[float]]]:
    """Curves of one driver, each with its starting parameters."""
    if values.std() < 1e-6:
        return
    v = np.clip((values - values.mean()) / values.std(), -6, 6)
    yield Curve(driver, v, "line"), [0.0, 0.0, 0.0]
    for centre, width in [(0.0, -2.0), (0.0, 0.0), (v.min(), -1.0), (v.max(), -1.0)]:
        yield Curve(driver, v, "vee"), [0.0, centre, width]
        yield Curve(driver, v, "bowl"), [0.0, centre, width]
    for centre in (-1.0, 0.0, 1.0):
        yield Curve(driver, v, "step"), [0.0, centre, -1.5]


def promising_curve(
    slopes: Floats, X: Floats, means: Floats
) -> tuple[float, Curve, list[float]] | None:
    """The curve with the largest score statistic, given the slope of log L in each row's spread."""
    by_row = slopes.sum(axis=0) - slopes.sum() / len(X)
    promise = (by_row @ X) ** 2 + 3 * (by_row @ np.abs(X)) ** 2  # |x| has a third of x's variance.
    drivers = {int(j): X[:, j] for j in np.argsort(-promise)[:_SCREENED_COLUMNS]}
    found = []
    for driver, values in (drivers | {FITTED_MEAN: means}).items():
        for curve, start in _shapes(driver, values):
            shape = curve(*start)[1][0]
            variance = max(by_row @ by_row * shape.var(), 1e-9)
            found.append(((slopes * shape).sum() ** 2 / variance, curve, start))
    return max(found, key=lambda item: item[0], default=None)

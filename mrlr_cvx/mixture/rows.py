"""What a fit needs to know of the rows: which are copies, wild or at a limit, and y's scale."""

import math

import numpy as np

from mrlr_cvx.arrays import Floats, Indices, Mask

# A response is wild if it is this many times y's central range (5% to 95%) from the median.
_WILD_RANGES = 5.0
_LEAST_AT_A_LIMIT = 3


def is_tame(y: Floats) -> Mask:
    """Whether each response is near enough to the others to say something of their scale."""
    low, high = np.quantile(y, 0.05, method="higher"), np.quantile(y, 0.95, method="lower")
    reach = _WILD_RANGES * (high - low) if high > low else math.inf
    return np.asarray(np.abs(y - np.median(y)) <= reach)


def grid_step(y: Floats) -> float:
    """The smallest gap between two responses, beyond rounding error."""
    gaps = np.diff(np.unique(y))
    return float(gaps[gaps > 1e-9 * np.median(gaps)].min()) if len(gaps) else 0.0


def limits_of(y: Floats) -> Floats:
    """−1 for the rows at a floor, 1 for those at a ceiling, and 0 for the rest.

    A limit is a smallest or largest response that several rows have. Rounding ties rows too, but
    leaves far fewer at the last value than at the one before.
    """
    # A code such as 999 should not hide the ceiling.
    values, counts = np.unique(y[is_tame(y)], return_counts=True)
    limits, least = np.zeros(len(y)), max(_LEAST_AT_A_LIMIT, len(y) / 200)
    for side, end, inner in [(-1, 0, 1), (1, -1, -2)]:
        if len(values) > 1 and counts[end] >= max(least, counts[inner] / 2):
            limits[y == values[end]] = side
    return limits


def without_copies(X: Floats, y: Floats) -> Indices:
    """The rows to fit. A copy of a row is no new evidence, but would make its noise look real.

    With a coarse y and few kinds of x, independent rows are equal by chance. It shows in rows that
    have the same x and the next value of y. Then only a repetition of the whole table is undone.
    """
    if len(np.unique(y)) == len(y):
        return np.arange(len(y))
    seen: dict[bytes, int] = {}
    kinds = np.array([seen.setdefault((row + 0.0).tobytes(), len(seen)) for row in X])
    order = np.lexsort((y, kinds))
    same_x, gaps = np.diff(kinds[order]) == 0, np.diff(y[order])
    starts = np.flatnonzero(np.append(True, ~same_x | (gaps != 0)))
    n_near = np.count_nonzero(same_x & (gaps > 0) & (gaps < 1.5 * grid_step(y)))
    if n_near < len(starts) / 4 and len(y) - len(starts) > 2 * n_near:
        return np.sort(order[starts])
    return np.sort(order[:: np.gcd.reduce(np.diff(starts, append=len(y)))])


def rounding_variance(y: Floats) -> float:
    """For a coarse y, such as a rating, the variance at which a density of one step adds up to 1.
    A tighter component would gain from the rows of one value, with no regression at all."""
    return grid_step(y) ** 2 / (2 * math.pi) if len(np.unique(y)) <= len(y) / 2 else 0.0


def centre_and_scale(y: Floats, is_robust: bool) -> tuple[float, float]:
    """The mean and sd, and if robust, without the wild responses."""
    bulk = y[is_tame(y)] if is_robust else y
    if np.abs(bulk).max() > 1e150:
        raise ValueError("y has values too large to square. Correct them, or rescale y.")
    if bulk.std() <= 1e-13 * abs(bulk.mean()):
        raise ValueError(
            "y is constant, so there is nothing to model. Check that it is the response."
        )
    return float(bulk.mean()), float(bulk.std())

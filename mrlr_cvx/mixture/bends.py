"""Terms that bend a regression's mean: a spline in one driver, or the product of two columns."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats
from mrlr_cvx.mixture.spread import FITTED_MEAN

_SCREENED_COLUMNS, _N_BINS, _MOST_BENDS = 3, 8, 10
# As quantiles, in an order that makes any first few of them a fair spline.
_KNOTS = (0.5, 0.15, 0.85, 0.32, 0.68, 0.04, 0.96)


class Bend(NamedTuple):
    charge: float  # In −2 log L.
    drivers: list[int]
    terms: Floats  # rows × terms, orthogonal to those in use, and with mean square 1


def _spline(values: Floats) -> list[Floats]:
    v = (values - values.mean()) / max(values.std(), 1e-6)
    distances = np.abs(v - np.quantile(v, _KNOTS)[:, None])
    return [v, v * v, v * v * v, *(distances * distances * distances)]


def _binned_score(residuals: Floats, column: Floats) -> float:
    """χ² for a mean that differs between ranges of a standardised column."""
    bins = (2 * column + _N_BINS / 2).clip(0, _N_BINS - 1).astype(np.intp)
    return float((np.bincount(bins, residuals) ** 2 / np.maximum(np.bincount(bins), 1)).sum())


def _is_indicator(column: Floats) -> bool:
    return bool(((column == column.min()) | (column == column.max())).all())


def _candidates(
    residuals: Floats, X: Floats, mean: Floats
) -> Iterator[tuple[list[int], list[Floats]]]:
    """Drivers, each with its terms."""
    yield [FITTED_MEAN], _spline(mean)
    for j in np.argsort([-_binned_score(residuals, column) for column in X.T])[:_SCREENED_COLUMNS]:
        yield [int(j)], _spline(X[:, j])
    # Where a product is missing, the residuals grow with each of its factors.
    sizes = np.abs(residuals)
    factors = np.argsort(-(sizes - sizes.mean()) @ np.abs(X))[: 2 * _SCREENED_COLUMNS]
    scores = np.abs((residuals * X[:, factors].T) @ X)
    for j, k in zip(factors.tolist(), scores.argmax(axis=1).tolist(), strict=True):
        # Slopes that differ with an indicator are true groups, though observed ones.
        if j != k and not (_is_indicator(X[:, j]) or _is_indicator(X[:, k])):
            yield [j, k], [X[:, j], X[:, k], X[:, j] * X[:, k]]


def _new_parts(terms: list[Floats], basis: Floats) -> Iterator[tuple[int, Floats]]:
    """Gram-Schmidt: each term's place, and its unit part beyond `basis` and the earlier terms."""
    parts = np.array(terms)
    least = 1e-6 * np.linalg.norm(parts, axis=1) + 1e-9
    parts -= parts @ basis @ basis.T
    for place, part in enumerate(parts):
        if (norm := np.linalg.norm(part)) > least[place]:
            part /= norm
            parts[place + 1 :] -= np.outer(parts[place + 1 :] @ part, part)
            yield place, part


def _best_bend(residuals: Floats, X: Floats, mean: Floats, in_use: Floats) -> Bend | None:
    """The bend whose score statistic most exceeds its charge, if any does."""
    n_rows, n_features = X.shape
    basis = np.linalg.qr(np.column_stack([np.ones(n_rows), in_use]))[0]
    residuals = residuals - basis @ (residuals @ basis)
    best, most = None, 0.0
    for drivers, terms in _candidates(residuals, X, mean):
        score, charge, parts = 0.0, 2 * len(drivers) * math.log(n_features + 1), []
        for place, part in _new_parts(terms, basis):
            parts.append(part)
            score += (residuals @ part) ** 2 / max(residuals @ residuals / n_rows, 1e-12)
            charge += math.log(n_rows)
            # The first terms are the drivers themselves, which bend nothing.
            if place >= len(drivers) and score - charge > most:
                most = score - charge
                best = Bend(charge, drivers, math.sqrt(n_rows) * np.column_stack(parts))
    return best


def bends_in(residuals: Floats, X: Floats, mean: Floats, in_use: Floats) -> list[Bend]:
    """Forward selection by least squares. `in_use` has the present terms of the fitted `mean`."""
    bends: list[Bend] = []
    while len(bends) < _MOST_BENDS and (bend := _best_bend(residuals, X, mean, in_use)):
        bends.append(bend)
        in_use = np.hstack([in_use, bend.terms])
    return bends

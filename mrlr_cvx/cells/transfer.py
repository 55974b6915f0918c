"""A fit's scores for cells that lack some of its genes, or that come from another study.

A missing gene is replaced by its conditional mean, given the genes that are there. A sparse fit
leans on a few genes, and another protocol shifts each of them. So for such cells the whole score is
replaced by its regression on many genes, with a ridge for those shifts, and the cell's correlation
with each class is added. The ridge and the two weights are tuned on cells that are simulated from
the moments, with the query's genes and a made-up change of protocol.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.averages import squared
from mrlr_cvx.cells.moments import Moments

# The simulation shifts each gene apart from the others, and so would settle for too little ridge.
_RIDGES = (2.0, 8.0, 32.0)
# The simulated protocol: the standard deviation of each gene's log change, of a cell's log depth,
# and a factor on the spread inside a class.
_GENE_SHIFT, _DEPTH_SHIFT, _NOISE = 0.7, 0.5, 1.6
# Cells begin to count as foreign at the first of these shifts, and fully do at the second.
_FOREIGN_SHIFTS = (0.02, 0.07)
_N_SIMULATED, _FEWEST_TO_CORRELATE = 1500, 20


class Scorer(NamedTuple):
    """z = x weights + intercept + (x − its mean) directions / ‖x − its mean‖"""

    weights: Floats
    intercept: Floats
    directions: Floats | None = None

    def __call__(self, X: Any) -> Floats:
        return self.and_products(X, self.weights[:, :0])[0]

    def and_products(self, X: Any, more: Floats) -> tuple[Floats, Floats]:
        """z and X @ more, from one pass over X."""
        directions = self.weights[:, :0] if self.directions is None else self.directions
        products = X @ np.hstack([self.weights, more, directions])
        z, others, aligned = np.split(products, np.cumsum([len(self.intercept), more.shape[1]]), 1)
        z = z + self.intercept
        return (z if self.directions is None else z + _over_spread(X, aligned)), others

    def blended(self, other: Scorer, share: float) -> Scorer:
        assert self.directions is None
        return Scorer(
            self.weights + share * (other.weights - self.weights),
            self.intercept + share * (other.intercept - self.intercept),
            None if other.directions is None else share * other.directions,
        )


class Simulated(NamedTuple):
    X: Floats
    classes: Indices
    weights: Floats  # Those that give the classes their shares of the reference.

    def accuracy(self, scorer: Scorer) -> float:
        return float(self.weights @ (scorer(self.X).argmax(axis=1) == self.classes))


def _over_spread(X: Any, products: Floats) -> Floats:
    squares = squared(X).sum(axis=1)
    spread = np.sqrt(np.maximum(squares - X.sum(axis=1) ** 2 / X.shape[1], 1e-12))
    return np.asarray(products / spread[:, None])


def regression(moments: Moments, beta: Floats, seen: Indices, ridge: Floats | float) -> Scorer:
    """Of x beta on the genes at the positions `seen`, with every class equally likely.

    The covariance is LᵀL + diag(ψ), so Woodbury's identity leaves a system of only L's rows.
    """
    centre, own = moments.means.mean(axis=0), moments.own
    L = np.vstack([(moments.means - centre) / np.sqrt(len(moments.sizes)), moments.factors])
    near, diagonal = L[:, seen], (own[seen] + ridge)[:, None]
    first = (near.T @ (L @ beta) + own[seen, None] * beta[seen]) / diagonal
    inner = np.eye(len(L)) + near @ (near.T / diagonal)
    weights = first - near.T @ np.linalg.solve(inner, near @ first) / diagonal
    return Scorer(weights, centre @ beta - centre[seen] @ weights)


def with_conditional_means(moments: Moments, fit: Scorer, seen: Indices) -> Scorer:
    """`fit` has a row for each of the moments' genes."""
    missing = fit.weights.copy()
    missing[seen] = 0.0
    if not missing.any():
        return Scorer(fit.weights[seen], fit.intercept)
    filled = regression(moments, missing, seen, 0.1 * moments.pooled[seen])
    return Scorer(fit.weights[seen] + filled.weights, fit.intercept + filled.intercept)


def for_another_study(moments: Moments, fit: Scorer, seen: Indices) -> Scorer:
    shared = moments.only(seen)
    cells, shifts = simulate(shared, 1.0), (shared.sensitivity**2).mean(axis=0)
    centred = (shared.means - shared.means.mean(axis=1, keepdims=True)).T
    directions = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12)
    directions *= len(seen) >= _FEWEST_TO_CORRELATE
    correlations = _over_spread(cells.X, cells.X @ directions)

    def tuned(ridge: float) -> tuple[float, Scorer]:
        smooth = regression(moments, fit.weights, seen, ridge * shifts + 0.1 * shared.pooled)
        smooth = Scorer(smooth.weights, smooth.intercept + fit.intercept)
        loss, (a, b) = _best_mix(np.array([smooth(cells.X), correlations]), cells)
        return loss, Scorer(a * smooth.weights, a * smooth.intercept, b * directions)

    return min(map(tuned, _RIDGES), key=lambda pair: pair[0])[1]


def _best_mix(scores: Floats, cells: Simulated) -> tuple[float, Floats]:
    """The least mean log loss of a sum of the scores, and their weights in it."""
    from scipy.optimize import minimize  # Slow to import, and only for another study.

    rows = np.arange(len(cells.classes))

    def loss(mix: Floats) -> tuple[float, Floats]:
        log_P = log_softmax(np.tensordot(mix, scores, 1), axis=1)
        residuals = np.exp(log_P)
        residuals[rows, cells.classes] -= 1.0
        slope = np.tensordot(scores, cells.weights[:, None] * residuals)
        return -cells.weights @ log_P[rows, cells.classes], slope

    # Where the simulated classes never overlap, only the bounds keep the weights finite.
    found = minimize(loss, [1.0, 10.0], jac=True, bounds=[(0.1, 1.5), (0.0, 25.0)])
    return float(found.fun), found.x


def simulate(moments: Moments, foreignness: float) -> Simulated:
    """Normal cells of each class. With `foreignness` 1, each is from a protocol of its own."""
    n_classes, rng = len(moments.sizes), np.random.default_rng(0)
    classes = np.repeat(np.arange(n_classes), max(_N_SIMULATED // n_classes, 3))
    spread = 1.0 + foreignness * (_NOISE - 1.0)
    variances = spread**2 * moments.steady_variances * moments.own / moments.pooled
    moved = foreignness * moments.sensitivity if foreignness else np.zeros(variances.shape)
    X = rng.standard_normal((len(classes), variances.shape[1]))
    X *= np.sqrt(variances + (_GENE_SHIFT * moved) ** 2)[classes]
    X += spread * rng.standard_normal((len(classes), len(moments.factors))) @ moments.factors
    X += moments.repeatable_means[classes]
    X += _DEPTH_SHIFT * rng.standard_normal((len(X), 1)) * moved[classes]
    return Simulated(X, classes, moments.sizes[classes] / moments.sizes[classes].sum())


def foreignness(moments: Moments, X: Any, classes: Indices) -> float:
    """From 0 for cells like the reference's, to 1 for those of another study.

    It goes by how far a typical abundant gene lies from where these cells' classes have it, in
    standard deviations, beyond twice what chance would give.
    """
    shares = np.bincount(classes, minlength=len(moments.sizes)) / len(classes)
    expected = shares @ moments.means
    abundant = np.argsort(-expected)[:300]
    shifts = (X.mean(axis=0) - expected) / np.sqrt(shares @ moments.steady_variances)
    chance = 0.6745 * np.sqrt(1 / len(classes) + shares**2 @ (1 / moments.sizes))
    beyond = np.median(np.abs(shifts[abundant])) - 2 * chance
    return float(np.interp(beyond, _FOREIGN_SHIFTS, [0.0, 1.0]))

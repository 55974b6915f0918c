"""A change of variables that takes the steepest directions out of the penalised rows.

The rows that give class k its curvature share a mean, mₖ, which is far from zero when the class is
rare. That one direction would set the step for every coefficient. So FISTA works with

    zᵢₖ = scaleₖ · bₖ + (xᵢ − mₖ)ᵀ β[:, k],

which moves it into the intercept. The intercept has no penalty, so it can have a scale per class.
A centring is the p × K matrix of the mₖ, with the scales as its last row.

A long run also stretches each column, and gives each coefficient a step that suits its curvature.
"""

import numpy as np

from mrlr_cvx.arrays import Floats

# A class with almost no curvature now may have some soon, so its scale is capped.
_LEAST_SHARE, _LEAST_ROW_SHARE = 1e-3, 0.05
# Each coefficient counts as having this much of its row's mean curvature, beside its own.
_SHARED = 0.3


def curvature_centring(moments: Floats, n_outputs: int) -> Floats:
    """From [X, 1]ᵀ C, where C is the diagonal of the loss's Hessian in z. Both are padded."""
    typical = sum(moments[-1].tolist()) / n_outputs
    curvature = np.maximum(moments[-1], _LEAST_SHARE * typical)
    centring: Floats = moments / curvature
    centring[-1] = np.sqrt(typical / curvature)
    return centring


def stretches_and_metric(
    squares: Floats, moments: Floats, centring: Floats
) -> tuple[Floats, Floats]:
    """A factor for each column, and FISTA's metric, which together even out the Hessian's diagonal.

    `squares` is (X²)ᵀ C. A rare class's marker is steep, and would set the step. The coefficients
    of an easy class are nearly flat.
    """
    curvatures = np.maximum(squares - moments[:-1] * centring[:-1], 0.0)
    shares = curvatures / (curvatures.mean() + 1e-300)
    shares += _SHARED * np.maximum(shares.mean(axis=1, keepdims=True), _LEAST_ROW_SHARE)
    least = shares.min(axis=1)
    return least**-0.5, shares / least[:, None]


def centred_intercept(point: Floats, centring: Floats) -> Floats:
    return np.asarray((point[-1] + np.vecdot(centring[:-1].T, point[:-1].T)) / centring[-1])


def plain_intercept(point: Floats, centring: Floats) -> Floats:
    return np.asarray(centring[-1] * point[-1] - np.vecdot(centring[:-1].T, point[:-1].T))

"""Judge coefficients by weak duality and by the optimality conditions, with no solver.

For any n × K matrix R, whose columns have weighted mean zero if there is an intercept,

    min F ≥ Σᵢ wᵢ [min over z of (ℓ(z, yᵢ) − ⟨rᵢ, z⟩) + ⟨rᵢ, offsetᵢ⟩] − Σⱼ hⱼ*(−gⱼ),

where G = Xᵀ diag(w) R, and hⱼ* is the conjugate of row j's penalty. The two sides are equal when R
is the loss's gradient at a minimiser.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from mrlr_reference.checks import Array
from mrlr_reference.dual import norms
from mrlr_reference.instance import Instance
from mrlr_reference.losses import BuiltInLoss, OwnLoss
from mrlr_reference.penalties import Multiresolution


@dataclass(frozen=True)
class Certificate:
    """lower_bound ≤ min F ≤ objective, and gap = (objective − lower_bound) / |objective|.

    With coarse labels, or with no ridge and either γ = 0 or unpenalised features, lower_bound is
    −inf and gap is inf.

    kkt_residual is maxⱼ ‖βⱼ − prox(βⱼ − gⱼ)‖₂ over the rows and the intercept, on standardised
    columns. It is zero exactly at a minimiser, or with coarse labels, at a stationary point.
    With a term of your own it is nan, and lower_bound comes from a conic solver.

    `dual` (n × K) is the multiplier of Z = X beta + intercept + offset, and `subgradient` (p × K)
    is −Xᵀ dual. At a minimiser, they are the gradient of the mean loss in Z, and a subgradient of
    the penalty and ridge at beta. Both are None with `objective=`, which has no Z.
    """

    objective: float
    lower_bound: float
    gap: float
    kkt_residual: float
    dual: Array | None = field(default=None, repr=False, compare=False)
    subgradient: Array | None = field(default=None, repr=False, compare=False)


def relative_gap(objective: float, lower_bound: float, least_scale: float = 0.0) -> float:
    excess, scale = objective - lower_bound, max(abs(objective), least_scale)
    if excess <= 0:
        return 0.0
    return excess / scale if np.isfinite(excess) and scale > 0 else np.inf


def dual_variables(instance: Instance, dual: Array | None) -> tuple[Array | None, Array | None]:
    if dual is None:
        return None, None
    return instance.on_given_rows(dual), np.asarray(-(instance.X.T @ dual))


def certify_by_formula(
    instance: Instance, beta: Array, intercept: Array, dual_predictor: Array | None = None
) -> Certificate:
    """The loss's gradient at `dual_predictor` is tried for R as well."""
    Z = instance.predictor(beta, intercept)
    # The EM step's loss touches the loss of coarse labels here, so their gradients agree.
    R = built_in(instance)[0].gradient(Z, instance.expectation_step(Z).Y)
    objective = kkt_residual = np.inf
    if instance.allows(beta, intercept):
        objective = objective_value(instance, beta, Z)
        kkt_residual = _kkt_residual(instance, beta, R)
    lower_bound = -np.inf
    if instance.has_gap:
        bounds = list(_bounds(instance, Z))
        if dual_predictor is not None:
            bounds += _bounds(instance, dual_predictor)
        lower_bound, R = max(bounds, key=lambda bound: bound[0])
    duals = dual_variables(instance, instance.row_weights[:, None] * R)
    return Certificate(
        objective, lower_bound, relative_gap(objective, lower_bound), kkt_residual, *duals
    )


def built_in(instance: Instance) -> tuple[BuiltInLoss, Multiresolution]:
    assert not isinstance(instance.loss, OwnLoss)
    assert isinstance(instance.penalty, Multiresolution)
    return instance.loss, instance.penalty


def objective_value(instance: Instance, beta: Array, Z: Array) -> float:
    loss, penalty = built_in(instance)
    mean_loss = float(instance.row_weights @ loss.value(Z, instance.Y))
    return mean_loss + penalty.value(beta, instance.gamma, instance.lam)


def gradient_in_beta(instance: Instance, R: Array) -> Array:
    """G = Xᵀ diag(w) R, with X centred if there is an intercept."""
    mean, sd = instance.moments
    weighted = instance.row_weights[:, None] * R
    G = instance.X.T @ weighted - np.outer(mean, weighted.sum(axis=0))
    return np.where(sd[:, None] > 0, G, 0.0)  # Only its penalty moves a constant column.


def _kkt_residual(instance: Instance, beta: Array, R: Array) -> float:
    free = np.flatnonzero(~instance.penalty.is_excluded)
    sd = np.where(instance.moments[1] > 0, instance.moments[1], 1.0)[free]
    rows, G = beta[free] * sd[:, None], gradient_in_beta(instance, R)[free] / sd[:, None]
    penalty = built_in(instance)[1].rescaled(free, 1 / sd)
    stepped = penalty.prox(rows - G, instance.gamma, instance.lam)
    in_intercept = np.linalg.norm(instance.row_weights @ R) if instance.fit_intercept else 0.0
    return float(norms(rows - stepped).max(initial=in_intercept))


def _bounds(instance: Instance, Z: Array) -> Iterator[tuple[float, Array]]:
    """Multiples of the loss's gradient, each with the lower bound that it proves."""
    (loss, penalty), w = built_in(instance), instance.row_weights
    gamma, lam, kept = instance.gamma, instance.lam, instance.can_enter
    penalty = penalty.rescaled(kept, np.ones(len(kept)))

    def loss_part(R: Array) -> float:
        return float(w @ (loss.dual_value(R, instance.Y) + (R * instance.offset).sum(axis=1)))

    yield loss_part(np.zeros(Z.shape)), np.zeros(Z.shape)
    Y = instance.Y
    R = loss.best_shift(Z, Y, w)[1] if instance.fit_intercept else loss.gradient(Z, Y)
    if R is None:
        return
    # S is symmetric, so −gⱼ and gⱼ are equally far from it.
    G = gradient_in_beta(instance, R)[kept]
    s = penalty.largest_feasible_scale(G, gamma, lam) if gamma > 0 else 1.0
    if gamma > 0 and penalty.feature_weights.all():
        yield loss_part(s * R), s * R  # Every s·gⱼ is in vⱼS, where hⱼ* is 0.
    if penalty.ridge.all():
        for scale in {s, 1.0}:
            yield loss_part(scale * R) - penalty.conjugate(scale * G, gamma, lam), scale * R

"""The arguments of `solve`, checked together and put in one form."""

from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from mrlr_reference.checks import (
    Array,
    Sets,
    Strength,
    finite_array,
    non_negative,
    refuse_coarse,
    response_matrix,
    weights_for,
)
from mrlr_reference.errors import InputError
from mrlr_reference.instance import Instance
from mrlr_reference.losses import Loss, Multinomial, Squares, loss_from
from mrlr_reference.own_terms import OwnTerm, Term
from mrlr_reference.penalties import penalty_from


class Options(TypedDict, total=False):
    """The keywords that state a problem. `solve` describes them."""

    loss: str | Term
    penalty: Term | None
    objective: Term | None
    ridge: float
    offset: ArrayLike | None
    fit_intercept: bool
    set_weights: ArrayLike | None
    feature_weights: ArrayLike | None
    sample_weight: ArrayLike | None


def make_instance(
    X: Any,
    y: ArrayLike,
    sets: Sets,
    gamma: Strength,
    lam: Strength,
    set_weights: ArrayLike | None = None,
    feature_weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    *,
    loss: str | Term = "multinomial",
    penalty: Term | None = None,
    objective: Term | None = None,
    ridge: float = 0.0,
    offset: ArrayLike | None = None,
    fit_intercept: bool = True,
) -> Instance:
    X, ridge = _design(X), non_negative("ridge", ridge)
    if not isinstance(fit_intercept, bool | np.bool_):
        raise InputError(f"fit_intercept must be True or False, not {fit_intercept!r}.")
    the_loss = loss_from(loss)
    if objective is not None:
        _refuse_beside_objective(
            loss=None if isinstance(loss, str) else loss, penalty=penalty, ridge=ridge or None,
            offset=offset, set_weights=set_weights, feature_weights=feature_weights,
            sample_weight=sample_weight,
        )  # fmt: skip
        the_loss = _reader_for_objective(y, the_loss)
    Y = the_loss.read(y)
    if len(Y) != X.shape[0]:
        raise InputError(f"y has {len(Y)} labels, but X has {X.shape[0]} rows. Give a label each.")
    weights = weights_for("sample_weight", sample_weight, len(Y), "row of X")
    if isinstance(the_loss, Multinomial) and objective is None:
        the_loss.require_classes(Y, weights, fit_intercept)
    if not weights.any():
        raise InputError("sample_weight is all zero. Give some row a positive weight.")
    v = weights_for("feature_weights", feature_weights, X.shape[1], "column", True)
    rows = weights > 0
    instance = Instance(
        X=X[rows],
        Y=Y[rows],
        gamma=non_negative("gamma", gamma),
        lam=non_negative("lam", lam),
        loss=the_loss,
        penalty=penalty_from(penalty, sets, Y.shape[1], set_weights, v, ridge),
        objective=None if objective is None else OwnTerm.checked("objective", objective),
        offset=_offset(offset, Y.shape)[rows],
        fit_intercept=bool(fit_intercept),
        row_weights=weights[rows] / weights.sum(),
        has_weight=rows,
    )
    refuse_coarse(instance.is_coarse and instance.has_own_terms)
    return instance


def _design(X: Any) -> Any:
    if sparse.issparse(X):
        X = sparse.csr_array(X, copy=True)
        X.data = finite_array("X", X.data)
    else:
        X = finite_array("X", X)
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"X has shape {X.shape}, but must be a matrix with a row per observation.")
    return X


def _offset(offset: ArrayLike | None, shape: tuple[int, ...]) -> Array:
    array = np.zeros(shape) if offset is None else response_matrix(offset, "offset")
    if array.shape != shape:
        raise InputError(
            f"offset has shape {array.shape}, but needs that of the predictor: {shape}."
        )
    return array


def _refuse_beside_objective(**parts: object) -> None:
    if given := [name for name, value in parts.items() if value is not None]:
        raise InputError(
            f"objective states the whole problem, so {given[0]} would have no effect. Put it "
            "inside your objective, or state the problem with loss= and penalty=."
        )


def _reader_for_objective(y: ArrayLike, named: Loss) -> Loss:
    """Only the shape of beta is needed: a vector of whole numbers lists classes, by default."""
    values = finite_array("y", y)
    are_classes = values.ndim == 1 and (values >= 0).all() and not (values % 1).any()
    return named if are_classes else Squares()

"""The arguments of `solve`, checked together and put in one form."""

from typing import Any

from numpy.typing import ArrayLike
from scipy import sparse

from mrlr_reference.checks import (
    Sets,
    class_sets,
    coarse_rows,
    finite_array,
    label_matrix,
    non_negative,
    weights_for,
)
from mrlr_reference.errors import InputError, NoMinimiserError
from mrlr_reference.instance import Instance


def make_instance(
    X: Any,
    y: ArrayLike,
    sets: Sets,
    gamma: float,
    lam: float,
    set_weights: ArrayLike | None,
    feature_weights: ArrayLike | None,
    sample_weight: ArrayLike | None,
) -> Instance:
    if sparse.issparse(X):
        X = sparse.csr_array(X, copy=True)
        X.data = finite_array("X", X.data)
    else:
        X = finite_array("X", X)
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"X has shape {X.shape}, but must be a matrix with a row per observation.")
    Y = label_matrix(y)
    if len(Y) != X.shape[0]:
        raise InputError(f"y has {len(Y)} labels, but X has {X.shape[0]} rows. Give a label each.")
    weights = weights_for("sample_weight", sample_weight, len(Y), "row of X")
    present = (weights * ~coarse_rows(Y)) @ Y > 0
    if present.sum() < 2:
        raise InputError("y has only one class. Give rows, with positive weight, of at least two.")
    if not present.all():
        raise NoMinimiserError(
            f"Class {present.argmin()} has no rows of positive weight, so no minimiser exists: "
            "its intercept falls forever. Number the classes that occur 0 to K − 1."
        )
    members = class_sets(sets, Y.shape[1])
    return Instance(
        X=X[weights > 0],
        Y=Y[weights > 0],
        sets=members,
        gamma=non_negative("gamma", gamma),
        lam=non_negative("lam", lam),
        set_weights=weights_for("set_weights", set_weights, len(members), "set"),
        feature_weights=weights_for("feature_weights", feature_weights, X.shape[1], "column", True),
        row_weights=weights[weights > 0] / weights.sum(),
    )

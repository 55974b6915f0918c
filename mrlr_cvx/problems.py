"""From the arguments of `solve` to a problem: the one place that names every loss and penalty."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from mrlr_cvx.arrays import Floats
from mrlr_cvx.design.storage import Design, make_design
from mrlr_cvx.inputs import (
    as_floats,
    check_array,
    check_class_count,
    check_matrix,
    check_penalty,
    check_row_weights,
    check_weights,
    count_threads,
)
from mrlr_cvx.losses.base import DataLoss
from mrlr_cvx.losses.labels import Labels, check_labels
from mrlr_cvx.losses.multinomial import Multinomial
from mrlr_cvx.losses.own import Loss, OwnLoss
from mrlr_cvx.losses.squares import Squares
from mrlr_cvx.penalties.base import RowPenalty
from mrlr_cvx.penalties.checks import Sets, check_fusion, check_sets
from mrlr_cvx.penalties.multiresolution import Multiresolution
from mrlr_cvx.penalties.own import OwnPenalty, Penalty
from mrlr_cvx.solver.problem import Problem

_LOSSES: dict[str, Callable[..., DataLoss]] = {"multinomial": Multinomial, "squares": Squares}


class Options(TypedDict, total=False):
    """The keywords that state a problem. `solve` describes them."""

    loss: str | Loss
    penalty: Penalty | None
    ridge: float
    offset: ArrayLike | None
    fit_intercept: bool
    set_weights: ArrayLike | None
    feature_weights: ArrayLike | None
    sample_weight: ArrayLike | None


def make_problem(
    X: Any,
    y: ArrayLike | Labels,
    sets: Sets,
    *,
    loss: str | Loss = "multinomial",
    penalty: Penalty | None = None,
    ridge: float = 0.0,
    offset: ArrayLike | None = None,
    fit_intercept: bool = True,
    set_weights: ArrayLike | None = None,
    feature_weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    standardize: bool = False,
    n_jobs: int | None = 1,
) -> Problem:
    """`standardize` multiplies the feature weights by sd, as if X were standardised first."""
    X, make_loss, ridge = check_matrix(X), _loss_maker(loss), check_penalty("ridge", ridge)
    if not isinstance(fit_intercept, bool | np.bool_):
        raise ValueError(f"fit_intercept must be True or False, not {fit_intercept!r}.")
    (n_rows, n_features), response = X.shape, _response(y, X.shape[0], loss)
    n_outputs = response.n_classes if isinstance(response, Labels) else response.shape[1]
    offsets = None if offset is None else _columns("offset", offset, (n_rows, n_outputs))
    given = check_weights(
        "feature_weights", feature_weights, n_features, "column of X", allow_inf=True
    )
    make_penalty = _penalty_maker(penalty, sets, set_weights, (n_features, n_outputs))

    weights = check_row_weights(sample_weight, n_rows)
    if not weights.all():
        rows = np.flatnonzero(weights)
        response = response.take(rows) if isinstance(response, Labels) else response[rows]
        X, weights, offsets = X[rows], weights[rows], None if offsets is None else offsets[rows]
    weights /= weights.sum()
    design = make_design(X, weights, n_outputs, count_threads(n_jobs))
    if not fit_intercept:
        design.drop_intercept()
    data_loss = make_loss(design, response, weights, offsets)
    return Problem(
        design, data_loss, make_penalty(**_row_scales(design, data_loss, given, ridge, standardize))
    )


def _loss_maker(loss: Any) -> Callable[..., DataLoss]:
    if isinstance(loss, Loss):
        return partial(OwnLoss, stated=loss)
    if not (isinstance(loss, str) and loss in _LOSSES):
        raise ValueError(
            f"loss must be 'multinomial', 'squares', or your own as mrlr_cvx.Loss(expression, "
            f"gradient), not {loss!r}. Only the reference can do without the gradient."
        )
    return _LOSSES[loss]


def _response(y: ArrayLike | Labels, n_rows: int, loss: str | Loss) -> Labels | Floats:
    if isinstance(y, Labels):
        return y
    if loss != "multinomial":
        return _columns("y", y, (n_rows, None))
    if (labels := check_labels(y, n_rows)).n_classes < 2:
        raise ValueError("y has only one class. Give rows of two or more.")
    return labels


def _columns(name: str, values: ArrayLike, shape: tuple[int, int | None]) -> Floats:
    """A matrix, of which a vector is one column."""
    array = as_floats(name, values)
    check_class_count(array.shape[1] if array.ndim == 2 else 1)
    return check_array(name, array[:, None] if array.ndim == 1 else array, shape)


def _penalty_maker(
    penalty: Any, sets: Sets, set_weights: ArrayLike | None, shape: tuple[int, int]
) -> Callable[..., RowPenalty]:
    if penalty is None:
        fusion = check_fusion(sets, set_weights, *shape)
        return lambda lengths, has_constant_column, **scales: Multiresolution(
            fusion=fusion, **scales
        )
    if not isinstance(penalty, Penalty):
        raise ValueError(
            f"penalty must be mrlr_cvx.Penalty(expression, prox), not {penalty!r}. "
            "Only the reference can do without the prox."
        )
    if set_weights is not None:
        raise ValueError("Your own penalty is not given set_weights. Put the weights inside it.")
    members = tuple(check_sets(sets, shape[1]))
    return partial(OwnPenalty, stated=penalty, sets=members, n_outputs=shape[1])


def _row_scales(
    design: Design, loss: DataLoss, feature_weights: Floats, ridge: float, standardize: bool
) -> dict[str, Any]:
    """A row that is c times as long has its norm divided by c, and its ridge by c²."""
    usable = np.isfinite(feature_weights) & (design.sd > 0)
    lengths = np.where(usable, design.sd, 1.0) / loss.unit
    weights = feature_weights / (
        (1.0 / loss.unit if standardize else lengths) * loss.objective_unit
    )
    return {
        "lengths": lengths,
        "has_constant_column": bool((np.isfinite(feature_weights) & ~usable).any()),
        "weights": np.where(usable, weights, np.inf),
        "ridges": usable * ridge / lengths / lengths / loss.objective_unit,
    }

"""Checking the options of `MultiresolutionClassifierCV`."""

import numbers
from typing import Any

import numpy as np

from mrlr_cvx.inputs import check_penalty
from mrlr_cvx.tuning.choice import RULES
from mrlr_cvx.tuning.grid import Grid

_MOST_ROUNDS, _MOST_RESAMPLES = 20, 10_000


def check_counts(reweight: Any, max_features: Any, resamples: Any) -> None:
    if not (_is_count(reweight, 0, _MOST_ROUNDS) or reweight == "auto"):
        raise ValueError(
            f"reweight must be 'auto', or a number of rounds from 0 to {_MOST_ROUNDS}, "
            f"not {reweight!r}."
        )
    if not (max_features is None or _is_count(max_features, 1)):
        raise ValueError(
            f"max_features must be None or a number of features, not {max_features!r}."
        )
    if not _is_count(resamples, 0, _MOST_RESAMPLES):
        raise ValueError(
            f"resamples must be a count of at most {_MOST_RESAMPLES:,}, not {resamples!r}."
        )


def check_rule(rule: Any) -> None:
    if rule not in RULES:
        raise ValueError(f"rule must be 'fused', 'min' or '1se', not {rule!r}.")


def check_grid(gammas: Any, lams: Any, gamma_min_ratio: Any) -> Grid:
    if not 0 < check_penalty("gamma_min_ratio", gamma_min_ratio) < 1:
        raise ValueError(f"gamma_min_ratio must be between 0 and 1, not {gamma_min_ratio}.")
    return Grid(_axis("gammas", gammas, 2), _axis("lams", lams, 1), gamma_min_ratio)


def _is_count(value: Any, least: int, most: float = np.inf) -> bool:
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    return is_whole and least <= value <= most


def _axis(name: str, given: Any, least: int) -> int | list[float]:
    if isinstance(given, numbers.Integral) and int(given) >= least:
        return int(given)
    if np.ndim(given) != 1 or len(given) == 0:
        raise ValueError(
            f"{name} must be a count of at least {least} or a list of penalties, not {given!r}."
        )
    return [check_penalty(f"Each of {name}", value) for value in given]

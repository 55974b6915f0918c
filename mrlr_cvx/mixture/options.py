"""Checks on the parameters of `NestedMixtureRegression`."""

import numbers
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from mrlr_cvx.inputs import check_penalty, check_stopping
from mrlr_cvx.messages import listing
from mrlr_cvx.mixture.api import check_components
from mrlr_cvx.mixture.choices import PenaltyOptions
from mrlr_cvx.mixture.search import Plan

_CHOICES = {
    "penalty": ("mcp", "scad", "lasso"),
    "criterion": ("bic", "held_out"),
    "noise": ("auto", "gaussian", "t"),
    "variances": ("auto", "equal", "separate"),
    "solver": ("fista", "clarabel", "scs"),
}


def check_count(name: str, value: Any) -> int:
    if not isinstance(value, numbers.Integral) or value < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}.")
    return int(value)


def make_plan(given: Mapping[str, Any]) -> Plan:
    for name, choices in _CHOICES.items():
        if given[name] not in choices:
            raise ValueError(f"{name} must be one of {listing(choices)}, not {given[name]!r}.")
    check_stopping(given["tol"], given["max_iter"])
    if not 0 < check_penalty("variance_floor", given["variance_floor"]) < 1:
        raise ValueError("variance_floor is a share of the variance of y, so between 0 and 1.")
    levels = _candidates(given["n_components"])
    penalty = _penalty_options(given, len(levels) if levels else 2)
    return Plan(
        levels, penalty, given["criterion"] == "held_out",
        check_count("n_starts", given["n_starts"]), given["tol"], given["max_iter"],
    )  # fmt: skip


def _candidates(n_components: Any) -> list[list[int]] | None:
    if isinstance(n_components, str):
        if n_components != "auto":
            raise ValueError(
                f"n_components is 'auto', or a count for each level such as (2, 4), "
                f"not {n_components!r}."
            )
        return None
    if isinstance(n_components, range):
        raise ValueError(
            f"To choose the count of one level, pass ({n_components},), with the comma."
        )
    entries = n_components if isinstance(n_components, Iterable) else [n_components]
    levels = [list(entry) if isinstance(entry, Iterable) else [entry] for entry in entries]
    check_components([level[0] if level else 0 for level in levels])
    levels = [sorted({check_components([count])[0] for count in level}) for level in levels]
    if any(coarse[0] > fine[0] for coarse, fine in pairwise(levels)):
        raise ValueError(
            f"n_components runs from the coarsest level to the finest, so its (smallest) counts "
            f"cannot fall, as they do in {n_components!r}."
        )
    return levels


def _penalty_options(given: Mapping[str, Any], n_levels: int) -> PenaltyOptions:
    lams, concavity, mdsp = given["lams"], given["concavity"], given["mdsp"]
    if lams is not None:
        lams = tuple(check_penalty("Each of lams", lam) for lam in np.atleast_1d(lams).tolist())
        if len(lams) != n_levels:
            raise ValueError(
                f"lams has {len(lams)} values. Give one for each of {n_levels} levels."
            )
    least = 1.0 if given["penalty"] == "scad" else 0.0
    if concavity is not None and check_penalty("concavity", concavity) <= least:
        raise ValueError(f"concavity must be above {least:g} for {given['penalty']}.")
    if may_not_tie := isinstance(mdsp, str):
        if mdsp != "auto":
            raise ValueError(f"mdsp must be 'auto', True, False or a number, not {mdsp!r}.")
        mdsp = n_levels == 2
    tie_lam = None if mdsp is True else check_penalty("mdsp", mdsp)
    if tie_lam != 0 and n_levels != 2:
        raise ValueError("MDSP ties subgroups to groups, so it needs two levels, such as (2, 4).")
    if not given["grouped"] and (n_levels > 1 or given["solver"] != "fista"):
        raise ValueError("grouped=False needs one level, such as (3,), and solver='fista'.")
    return PenaltyOptions(
        given["penalty"], concavity, lams, tie_lam, bool(given["grouped"]), may_not_tie
    )

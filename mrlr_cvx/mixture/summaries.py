"""A fitted mixture as tables. Component k of level l, both counted from 1, is named "l.k"."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from mrlr_cvx.arrays import Floats, Indices, Mask
from mrlr_cvx.mixture.counts import Evidence
from mrlr_cvx.mixture.spread import FITTED_MEAN
from mrlr_cvx.mixture.state import State

EFFECTS = ("strong", "weak", "absent")
INTERCEPT, SHARE = "(intercept)", "(proportion)"


def component_names(counts: Iterable[int]) -> list[list[str]]:
    return [[f"{level}.{k + 1}" for k in range(count)] for level, count in enumerate(counts, 1)]


def _all_names(counts: Iterable[int]) -> list[str]:
    return [name for level in component_names(counts) for name in level]


def effects(used: Mask) -> Floats:
    """For each column of `used`, which has a row a level."""
    return np.select([used[0], used.any(axis=0)], EFFECTS[:2], EFFECTS[2])


def column_order(coef: Sequence[Floats]) -> Indices:
    """By the coarsest level that uses each column, with the absent ones last."""
    used = [*(level.any(axis=0) for level in coef), np.ones(coef[0].shape[1], dtype=bool)]
    return np.argsort(np.argmax(used, axis=0), kind="stable")


def variable_table(
    coef: Sequence[Floats], names: Iterable[Hashable], unpenalised: Mask
) -> pd.DataFrame:
    used = np.array([level.any(axis=0) for level in coef])
    columns = [f"coef_{name}" for name in _all_names(map(len, coef))]
    table = pd.DataFrame(np.vstack(coef).T, pd.Index(list(names), name="variable"), columns)
    table.insert(0, "effect", np.where(unpenalised & used[0], "unpenalised", effects(used)))
    table.insert(1, "level", pd.arrays.IntegerArray(1 + used.argmax(axis=0), ~used.any(axis=0)))
    return table.iloc[column_order(coef)]


def component_table(
    state: State, parents: Sequence[Indices], intercepts: Sequence[Floats], y_sd: float
) -> pd.DataFrame:
    counts = state.layout.n_components
    names, flat = component_names(counts), _all_names(counts)
    above = [names[level][k] for level, found in enumerate(parents) for k in found]
    first_twin = (state.regression_of[:, None] == state.regression_of).argmax(axis=1)
    return pd.DataFrame(
        {
            "parent": [None] * counts[0] + above,
            "proportion": state.proportions,
            "intercept": np.concatenate(intercepts),
            "noise_sd": y_sd * np.sqrt(state.variances),
            "degrees_of_freedom": np.repeat([noise.dof for noise in state.noises], counts),
            "regression": [flat[c] for c in first_twin],
        },
        pd.Index(flat, name="component"),
    )


def _remarks(found: Evidence, names: Sequence[Hashable]) -> str:
    def named(drivers: list[int]) -> str:
        return ", ".join("the fitted mean" if j == FITTED_MEAN else str(names[j]) for j in drivers)

    rival = found.rival
    remarks = {
        "some components differ only in variance": found.pilot.state.has_twins,
        "a component has too few rows": not found.counts,
        f"noise varies with {named(rival.spread_drivers)}": bool(rival.spread_drivers),
        f"y is curved in {named(rival.bend_drivers)}": bool(rival.bend_drivers),
        f"{rival.n_at_limits} rows are at a floor or ceiling": bool(rival.n_at_limits),
    }
    return "; ".join(remark for remark, holds in remarks.items() if holds)


def evidence_table(
    evidence: Mapping[int, Evidence], preferred: int, names: Sequence[Hashable], log_y_sd: float
) -> pd.DataFrame:
    rows = {
        count: {
            "n_regressions": found.pilot.state.n_regressions,
            "n_variables": found.pilot.n_variables,
            "log_likelihood": found.pilot.log_likelihood - log_y_sd,
            "criterion": found.criterion - evidence[preferred].criterion,
            "smallest_proportion": found.pilot.state.proportions.min(),
            "degrees_of_freedom": found.pilot.state.noises[0].dof,
            "preferred": count == preferred,
            "remarks": _remarks(found, names),
        }
        for count, found in sorted(evidence.items())
    }
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="n_components"))


def interval_table(
    estimates: Floats,
    errors: Floats,
    counts: Sequence[int],
    names: Sequence[Hashable],
    level: float,
) -> pd.DataFrame:
    """The matrices have a row a component: its proportion, its intercept, then its coefficients."""
    reach = ndtri((1 + level) / 2) * errors
    low, high = estimates - reach, estimates + reach
    # A proportion's interval is made for its log-odds, so that it stays between 0 and 1.
    inside = estimates[:, 0] < 1
    shares = estimates[inside, 0]
    in_odds = reach[inside, 0] / (shares * (1 - shares))
    low[inside, 0], high[inside, 0] = (expit(logit(shares) + side * in_odds) for side in (-1, 1))
    terms, components = [SHARE, INTERCEPT, *names], _all_names(counts)
    rows, columns = np.nonzero(~np.isnan(errors))
    index = pd.MultiIndex.from_arrays(
        [[components[c] for c in rows], [terms[j] for j in columns]], names=["component", "term"]
    )
    parts = {"estimate": estimates, "std_error": errors, "low": low, "high": high}
    return pd.DataFrame({name: part[rows, columns] for name, part in parts.items()}, index)

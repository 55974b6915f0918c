"""Which point of a search wins, and whether a later round beats an earlier one."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

RULES = ("fused", "min", "1se")
# Deviances within this many standard errors of each other are a near-tie.
_NEAR_TIE = 0.25
# Reweighting has to gain this many. A smaller gain would come and go with the seed.
_CLEAR_GAIN = 0.5


def near_tie(error: float, scored_share: float) -> float:
    """A difference in deviance that is too small to count.

    If only a share of the rows were scored, it is as small as it would be with all.
    """
    return _NEAR_TIE * error * math.sqrt(scored_share)


def choose(results: pd.DataFrame, rule: str, scored_share: float = 1.0) -> int:
    """The winning row. Points that did not converge in every fold compete only if all are so."""
    eligible = results[results["converged"]] if results["converged"].any() else results
    best = eligible.loc[eligible["deviance"].idxmin()]
    if rule == "min":
        return int(best.name)
    tied = _within(eligible, best, near_tie(best["deviance_se"], scored_share))
    most_fused = tied[tied["lam"] == tied["lam"].max()]
    if rule == "fused":
        return int(most_fused["deviance"].idxmin())
    near = _within(eligible, best, best["deviance_se"])
    return int(near[near["lam"] >= tied["lam"].max()].sort_values(["gamma", "lam"]).index[-1])


def _within(results: pd.DataFrame, best: Any, margin: float) -> pd.DataFrame:
    return results[results["deviance"] <= best["deviance"] + margin]


def is_worth_it(rounds: Sequence[pd.DataFrame], scored_share: float) -> bool:
    """Whether the last round clearly beats the first, and is within a standard error of the best.

    The reweighted rounds differ little in deviance, and the later ones have fewer false terms.
    """
    bests = pd.DataFrame([results.loc[choose(results, "min")] for results in rounds])
    bests["deviance_se"] *= math.sqrt(scored_share)
    first, last, best = bests.iloc[0], bests.iloc[-1], bests.iloc[bests["deviance"].argmin()]
    return bool(
        last["converged"]
        and last["deviance"] < first["deviance"] - _CLEAR_GAIN * first["deviance_se"]
        and last["deviance"] <= best["deviance"] + best["deviance_se"]
    )

"""The held-out deviance along one λ's path, over all the folds."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mrlr_cvx.arrays import Floats
from mrlr_cvx.tuning.paths import Folds, Score, Trace


@dataclass
class Curve:
    lam: float
    gammas: list[float]  # All that may be reached.
    wanted: int
    traces: list[Trace]
    folds: Folds
    is_partial: bool = False  # It starts near its neighbour's best, and not at γ_max.
    unless_it_turns: int = 0  # It goes on to this many points while each is the lowest so far.
    may_stop: bool = True  # Whether a fold stops on its own once its deviance rises.

    @property
    def reached(self) -> int:
        return min(len(trace.scores) for trace in self.traces)

    def _by_fold(self, field: str) -> Floats:
        """folds × points"""
        reached = self.reached
        return np.array([[getattr(s, field) for s in t.scores[:reached]] for t in self.traces])

    @property
    def deviances(self) -> Floats:
        return np.asarray(self.folds.held_out_weights @ self._by_fold("deviance"))

    @property
    def errors(self) -> Floats:
        """From the spread between the folds. With one, or only some, from that between rows."""
        weights = self.folds.held_out_weights
        if len(weights) == 1 or self.folds.scored_share < 1:
            return np.asarray(np.sqrt(weights**2 @ self._by_fold("deviance_se") ** 2))
        variance = weights @ (self._by_fold("deviance") - self.deviances) ** 2
        return np.asarray(np.sqrt(variance / (len(weights) - 1)))

    @property
    def lowest(self) -> float:
        return float(self.deviances.min())

    @property
    def best_gamma(self) -> float:
        return self.gammas[self.deviances.argmin()]

    @property
    def error(self) -> float:
        """That of the lowest deviance."""
        return float(self.errors[self.deviances.argmin()])

    @property
    def first_good_gamma(self) -> float:
        """The largest within a standard error of the lowest."""
        return self.gammas[(self.deviances <= self.lowest + self.error).argmax()]

    def slope(self, back: int) -> float:
        """What dividing γ by e would gain, at the rate of the last `back` points.

        A partial path follows γ + λ, which cannot fall below λ.
        """
        deviances, end, lam = self.deviances, self.reached - 1, self.lam * self.is_partial
        before, now = (max(self.gammas[index] + lam, 1e-300) for index in (end - back, end))
        rate = float(deviances[:-back].min() - deviances[-back:].min()) / math.log(before / now)
        return rate * min(math.log(now / lam), 1.0) if lam else rate

    def promise(self, back: int) -> float:
        """The lowest deviance that it may yet reach. A curve flattens as γ falls."""
        if self.reached <= back:
            return self.lowest
        return self.lowest - 2 * max(self.slope(back), 0.0)

    def table(self) -> pd.DataFrame:
        weights = self.folds.held_out_weights
        columns = {"gamma": self.gammas[: self.reached], "lam": self.lam}
        columns |= {name: weights @ self._by_fold(name) for name in Score._fields}
        columns |= {"deviance_se": self.errors, "converged": self._by_fold("converged").all(axis=0)}
        splits = enumerate(self._by_fold("deviance"))
        return pd.DataFrame(columns | {f"split{index}_deviance": row for index, row in splits})

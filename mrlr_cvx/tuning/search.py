"""The search over (γ, λ): a γ path for each λ and fold, extended while the best is on an edge."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mrlr_cvx.arrays import Floats
from mrlr_cvx.parallel import Stream
from mrlr_cvx.tuning.grid import LAM_STEP, SMALLEST, Area
from mrlr_cvx.tuning.paths import RISING_POINTS, Folds, Score, Trace, continue_path
from mrlr_cvx.tuning.reweighting import Factors

# No λ is added above this multiple of γ_max(0).
_LARGEST_LAM = 10.0
# A gain is too small to pursue under this share of the deviance, or this share of the null one.
_FLAT, _NEGLIGIBLE = 0.01, 3e-4


@dataclass
class _Path:
    lam: float
    gammas: list[float]  # All that may be reached.
    wanted: int
    traces: list[Trace]

    @property
    def reached(self) -> int:
        return min(len(trace.scores) for trace in self.traces)


class Search:
    def __init__(
        self,
        folds: Folds,
        area: Area,
        factors: Sequence[Factors | None],
        stopping: tuple[float, int],
    ) -> None:
        """`factors` has an entry for each fold."""
        self._folds, self._n_folds, self._grid = folds, len(factors), area.grid
        self._area, self._factors, self._stopping = area, factors, stopping
        self._fold_weights = folds.held_out_weights
        self._paths = [self._new_path(lam) for lam in self._first_lams()]

    def _first_lams(self) -> Sequence[float]:
        if not isinstance(self._grid.lams, int):
            return sorted(set(self._grid.lams))
        return self._area.first_lams if self._area.scale > 0 and self._folds.uses_lam else [0.0]

    def _new_path(self, lam: float) -> _Path:
        count, traces = self._grid.gammas, list(map(Trace, self._factors))
        if not isinstance(count, int):
            return _Path(lam, sorted(set(count), reverse=True), len(set(count)), traces)
        top, bottom = self._area.ends(lam)
        if top == 0:  # No feature has any signal, so every γ gives the same fit.
            return _Path(lam, [1.0], 1, traces)
        ratio = self._grid.gamma_min_ratio ** (1 / (count - 1))
        length = 1 + int(math.log(bottom / top) / math.log(ratio))
        if self._factors[0] is None:  # The count and the ratio are then the user's.
            length = max(length, count)
        return _Path(lam, (top * ratio ** np.arange(length)).tolist(), min(count, length), traces)

    def run(self, stream: Stream) -> pd.DataFrame:
        """The table of every point that all folds reached."""
        while True:
            # Large λ first: those paths take longest, and should not be left for last.
            work = [
                (path, index)
                for path in reversed(self._paths)
                for index, trace in enumerate(path.traces)
                if len(trace.scores) < path.wanted
            ]
            if not work:
                return pd.concat(map(self._table, self._paths), ignore_index=True)
            traces = stream(continue_path, self._folds, [self._task(*each) for each in work])
            for (path, index), trace in zip(work, traces, strict=True):
                path.traces[index] = trace
            curves = [self._deviances(path) for path in self._paths]
            best = min(curve.min() for curve in curves)
            for path, curve in zip(self._paths, curves, strict=True):
                path.wanted = self._wanted(path, curve, best)
            if all(path.wanted == path.reached for path in self._paths):
                self._extend_lams(curves)

    def _task(self, path: _Path, index: int) -> tuple[Any, ...]:
        trace = path.traces[index]
        return index, trace, path.gammas[: path.wanted], path.lam, self._stopping, not trace.scores

    def _deviances(self, path: _Path) -> Any:
        by_fold = [
            [score.deviance for score in trace.scores[: path.reached]] for trace in path.traces
        ]
        return self._fold_weights @ np.array(by_fold)

    def _wanted(self, path: _Path, deviances: Floats, best: float) -> int:
        """Go on while the mean still falls at the path's end, even in folds that had stopped."""
        if path.reached == len(path.gammas):
            return path.reached
        needed = 1 + sum(gamma > self._grid.highest_end for gamma in path.gammas[:-1])
        if path.reached < needed:
            return needed
        back = min(RISING_POINTS, path.reached - 1)
        last = deviances[-back:].min()
        span = math.log(path.gammas[0] / max(path.gammas[back], 1e-300))
        slope = (deviances[:-back].min() - last) / span  # The gain as γ is divided by e.
        is_flat = slope <= _FLAT * last + _NEGLIGIBLE * deviances[0]
        # The curve flattens as γ falls, so a path this far behind will not catch up.
        if is_flat or last - 2 * slope > best:
            return path.reached
        return min(path.reached + 2 * RISING_POINTS, len(path.gammas))

    def _extend_lams(self, curves: list[Floats]) -> None:
        if not isinstance(self._grid.lams, int) or len(self._paths) == 1:
            return
        lows = np.array([curve.min() for curve in curves])
        best = int(lows.argmin())
        best_gamma = self._paths[best].gammas[curves[best].argmin()]
        first = int(self._paths[0].lam == 0)
        smallest, largest = self._paths[first].lam, self._paths[-1].lam
        if lows[-1] < lows[:-1].min() - _NEGLIGIBLE * curves[0][0]:
            if largest < _LARGEST_LAM * self._area.scale:
                self._paths.append(self._new_path(largest * LAM_STEP))
        elif best <= first and smallest > max(0.3 * best_gamma, SMALLEST * self._area.scale):
            # A λ far below γ acts like λ = 0.
            self._paths.insert(first, self._new_path(smallest / LAM_STEP))

    def _table(self, path: _Path) -> pd.DataFrame:
        # fields × folds × points
        scores = np.array([trace.scores[: path.reached] for trace in path.traces]).transpose(
            2, 0, 1
        )
        by_fold = dict(zip(Score._fields, scores, strict=True))
        table = pd.DataFrame(
            {name: self._fold_weights @ values for name, values in by_fold.items()}
        )
        if self._n_folds > 1:
            variance = (
                self._fold_weights @ (by_fold["deviance"] - table["deviance"].to_numpy()) ** 2
            )
            table["deviance_se"] = np.sqrt(variance / (self._n_folds - 1))
        table["converged"] = by_fold["converged"].all(axis=0)
        table.insert(0, "gamma", path.gammas[: path.reached])
        table.insert(1, "lam", path.lam)
        splits = {f"split{index}_deviance": row for index, row in enumerate(by_fold["deviance"])}
        return pd.concat([table, pd.DataFrame(splits)], axis=1)

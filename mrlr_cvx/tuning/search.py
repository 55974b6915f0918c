"""The search over (γ, λ): a γ path for each λ and fold, extended while the best is on an edge.

In a first search on a grid of its own, only the first λ has a whole path. Each later one starts
from its neighbour's fits, near their best γ, and λ stops rising once it clearly does harm.
"""

import math
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd

from mrlr_cvx.parallel import Stream
from mrlr_cvx.solver.solution import Solution
from mrlr_cvx.tuning.choice import near_tie
from mrlr_cvx.tuning.curves import Curve
from mrlr_cvx.tuning.grid import LAM_STEP, SMALLEST, Area
from mrlr_cvx.tuning.paths import RISING_POINTS, Folds, Trace, continue_path
from mrlr_cvx.tuning.reweighting import Factors

# No λ is added above this multiple of γ_max(0).
_LARGEST_LAM = 10.0
# A gain is too small to pursue under this share of the deviance, or this share of the null one.
_FLAT, _NEGLIGIBLE = 0.01, 3e-4
# A λ under the first share of the best γ waits until larger ones have failed. Under the second, it
# acts like λ = 0.
_SLIGHT, _UNFELT = 0.25, 0.1
# A λ does harm if its best deviance is this many near-ties above the best of all.
_HARM = 1.5


class Search:
    def __init__(
        self,
        folds: Folds,
        area: Area,
        factors: Sequence[Factors | None],
        stopping: tuple[float, int],
    ) -> None:
        """`factors` has an entry for each fold."""
        self._folds, self._grid = folds, area.grid
        self._area, self._factors, self._stopping = area, factors, stopping
        self._is_first = factors[0] is None  # No earlier round has given it weights.
        self._follows = self._is_first and isinstance(area.grid.gammas, int)
        lams = list(self._first_lams())
        self._may_add_lams = isinstance(area.grid.lams, int) and len(lams) > 1
        self._waiting = lams[1:] if self._follows else []
        self._curves = [self._whole_curve(lam) for lam in lams if lam not in self._waiting]

    def run(self, stream: Stream, to_beat: float = math.inf) -> pd.DataFrame:
        """The table of every point that all folds reached.

        On a grid of its own, it gives up once its first points show that it will not get below
        `to_beat`. The first points of a given grid may be far from the best.
        """
        is_own = isinstance(self._grid.gammas, int) and isinstance(self._grid.lams, int)
        if is_own and to_beat < math.inf:
            if (probe := self._probe(stream)).promise(1) > to_beat:
                self._curves = [probe]
                return probe.table()
            self._start_beside(probe)
        while True:
            self._advance(stream, self._curves)
            best = min(curve.lowest for curve in self._curves)
            for curve in self._curves:
                curve.wanted = self._wanted(curve, best)
            if all(curve.wanted == curve.reached for curve in self._curves):
                if (lam := self._next_lam()) is None:
                    break
                self._curves.append(self._curve_at(lam))
                self._curves.sort(key=lambda curve: curve.lam)
        self._refine(stream)
        table = pd.concat([curve.table() for curve in self._curves])
        return table.sort_values(["lam", "gamma"], ascending=[True, False], ignore_index=True)

    def _refine(self, stream: Stream) -> None:
        """Halve the long steps on each side of the best point, unless the curve is flat there."""
        best = min(self._curves, key=lambda curve: curve.lowest)
        at, deviances = int(best.deviances.argmin()), best.deviances
        around = deviances[max(at - 1, 0) : at + 2]
        if not best.is_partial or around.max() <= (1 + _FLAT / 2) * best.lowest + self._negligible:
            return
        neighbours = best.gammas[max(at - 1, 0) : at] + best.gammas[at + 1 : at + 2]
        gammas = [math.sqrt(best.best_gamma * gamma) for gamma in neighbours]
        traces = [Trace(start=trace.nearest(best.best_gamma)) for trace in best.traces]
        self._curves.append(Curve(best.lam, gammas, len(gammas), traces, self._folds))
        self._advance(stream, self._curves[-1:])

    def _probe(self, stream: Stream) -> Curve:
        probe = self._curves[len(self._curves) // 2]
        wanted, probe.wanted = probe.wanted, min(probe.wanted, 2)
        self._advance(stream, [probe])
        probe.wanted = wanted
        return probe

    def _start_beside(self, probe: Curve) -> None:
        """Its fits are far nearer to the other curves than the last round's are."""
        for curve in self._curves:
            if curve is not probe:
                starts = [trace.nearest(curve.gammas[0]) for trace in probe.traces]
                curve.traces = list(map(Trace, self._factors, repeat(()), starts))

    def fits_near(self, gamma: float, lam: float) -> list[Solution]:
        """One for each fold, to start a fit from."""
        curve = next(c for c in self._curves if c.lam == lam and gamma in c.gammas[: c.reached])
        return [trace.nearest(gamma) for trace in curve.traces]

    def _first_lams(self) -> Sequence[float]:
        if not isinstance(self._grid.lams, int):
            return sorted(set(self._grid.lams))
        return self._area.first_lams if self._area.scale > 0 and self._folds.uses_lam else [0.0]

    def _whole_curve(self, lam: float) -> Curve:
        gammas, wanted = self._area.gammas(lam, is_users_count=self._is_first)
        curve = Curve(lam, gammas, wanted, list(map(Trace, self._factors)), self._folds)
        if not self._is_first and isinstance(self._grid.gammas, int):
            curve.wanted, curve.unless_it_turns = min(wanted, RISING_POINTS), wanted
        return curve

    def _curve_at(self, lam: float) -> Curve:
        if not self._follows:
            return self._whole_curve(lam)
        neighbour = [curve for curve in self._curves if curve.lam < lam][-1]
        gammas = self._area.gammas_beside(neighbour.first_good_gamma, neighbour.lam, lam)
        total = neighbour.best_gamma + neighbour.lam
        n_above = sum(gamma >= max(total - lam, neighbour.best_gamma / 2, lam) for gamma in gammas)
        wanted = min(max(n_above, 2), len(gammas))
        traces = [Trace(start=trace.nearest(gammas[0])) for trace in neighbour.traces]
        return Curve(lam, gammas, wanted, traces, self._folds, is_partial=True)

    def _advance(self, stream: Stream, curves: list[Curve]) -> None:
        # Large λ first: those paths take longest, and should not be left for last.
        work = [
            (curve, index)
            for curve in reversed(curves)
            for index, trace in enumerate(curve.traces)
            if len(trace.scores) < curve.wanted
        ]
        traces = stream(continue_path, self._folds, [self._task(*each) for each in work])
        for (curve, index), trace in zip(work, traces, strict=True):
            curve.traces[index] = trace

    def _task(self, curve: Curve, index: int) -> tuple[Any, ...]:
        trace, gammas = curve.traces[index], curve.gammas[: curve.wanted]
        return index, trace, gammas, curve.lam, self._stopping, curve.may_stop

    @property
    def _negligible(self) -> float:
        return _NEGLIGIBLE * float(self._curves[0].deviances[0])

    def _wanted(self, curve: Curve, best: float) -> int:
        """Go on while the mean still falls at the path's end, even in folds that had stopped."""
        gammas, reached, deviances = curve.gammas, curve.reached, curve.deviances
        if reached == len(gammas):
            return reached
        needed = 1 + sum(gamma > self._grid.highest_end for gamma in gammas[:-1])
        if reached < needed:
            curve.may_stop = False
            return needed
        tie = near_tie(curve.error, self._folds.scored_share)
        if reached < curve.unless_it_turns and deviances[-1] == curve.lowest:
            return reached + (curve.promise(1) <= best + tie)
        # Partial and reweighted paths have longer steps, and the first has found the valley.
        is_later = curve.is_partial or not self._is_first
        back = min(1 if is_later else RISING_POINTS, reached - 1)
        least_gain = _FLAT * deviances[-back:].min() + self._negligible
        is_promising = curve.slope(back) > max(least_gain, tie) and curve.promise(back) <= best
        ends_on_best = reached > 1 and deviances[-1] <= min(best, deviances[-2] - least_gain)
        if not (is_promising or ends_on_best):
            return reached
        curve.may_stop = False
        return min(reached + (1 if is_later else RISING_POINTS), len(gammas))

    def _next_lam(self) -> float | None:
        curves, waiting = self._curves, self._waiting
        best = min(curves, key=lambda curve: curve.lowest)
        tie = near_tie(best.error, self._folds.scored_share)
        if self._may_add_lams:
            if curves[-1].lowest > best.lowest + _HARM * tie:
                waiting.clear()
            waiting[:-1] = [lam for lam in waiting[:-1] if lam > _SLIGHT * best.best_gamma]
        if waiting:
            return waiting.pop(0)
        if not self._may_add_lams:
            return None
        smallest = next(curve.lam for curve in curves if curve.lam > 0)
        if curves[-1].lowest < np.min([curve.lowest for curve in curves[:-1]]) - self._negligible:
            is_allowed = curves[-1].lam < _LARGEST_LAM * self._area.scale
            return curves[-1].lam * LAM_STEP if is_allowed else None
        least = max(_UNFELT * LAM_STEP * best.best_gamma, SMALLEST * self._area.scale)
        return smallest / LAM_STEP if best.lam <= smallest > least else None

"""How far FISTA runs between two certificates. It changes the time, and never the guarantee.

FISTA sees only its residual, so the pace learns what error a residual stands for. A long run is
also certified in bursts, which may stop it early or show that its working set is too large.
"""

from mrlr_cvx.arrays import Indices
from mrlr_cvx.solver.subproblem import Subproblem

# Iterations are cheap if the working set holds under one in this many of X's entries.
_CHEAP, _LOWEST_AIM = 3.0, 0.04
# Each run of FISTA aims at least this far below its last residual, and below its estimate.
_MARGIN = 0.7
# The error for a residual of 1 is taken to be in this range. Its estimate falls slowly.
_LEAST_RATIO, _FIRST_RATIO, _LARGEST_RATIO, _SLOWEST_FALL = 0.1, 0.3, 100.0, 0.7
# A first burst costs this many certificates, and each later one more than the last.
_CERTIFICATES_A_BURST, _BURST_GROWTH = 6.0, 1.3
# What Python adds to a certificate and to a gradient, in multiply-adds.
_CERTIFICATE_OVERHEAD, _GRADIENT_OVERHEAD = 2e7, 1e5
# A run loses its momentum only to drop this share of its rows, and only in its first bursts.
_WORTH_DROPPING, _EARLY_BURSTS = 0.25, 4
# After a run of so many gradients, the next is likely to repay a step for each coefficient.
_LONG_RUN = 16


class Pace:
    def __init__(self, certificate_work: float, may_stretch: bool) -> None:
        self._certificate_work, self._error_per_residual = certificate_work, _FIRST_RATIO
        self.expects_long_run, self._may_stretch, self._target = False, may_stretch, 0.0
        self.burst = self._first_burst = self._n_bursts = 0

    @property
    def stretches(self) -> bool:
        return self._may_stretch and self.expects_long_run

    def begin(self, subproblem: Subproblem) -> None:
        gradient = 2.0 * subproblem.work + _GRADIENT_OVERHEAD
        certificate = 2.0 * gradient + self._certificate_work + _CERTIFICATE_OVERHEAD
        self._first_burst = self.burst = int(_CERTIFICATES_A_BURST * certificate / gradient)
        self._n_bursts = 0

    def target(self, subproblem: Subproblem, tol: float) -> float:
        # Where a certificate costs many iterations, further accuracy is all but free.
        aim = tol * min(max(_CHEAP * subproblem.work / self._certificate_work, _LOWEST_AIM), 1.0)
        self._target = _MARGIN * min(aim / self._error_per_residual, subproblem.residual)
        return self._target

    def note(self, n_gradients: int, error: float | None, subproblem: Subproblem) -> None:
        """After each certificate. The error is None if rows outside the working set add to it."""
        self.expects_long_run = n_gradients >= _LONG_RUN
        if n_gradients >= self._first_burst:
            self._n_bursts += 1
            self.burst = int(_BURST_GROWTH * self.burst)
        # A residual far under its target, as at γ_max, shows only rounding.
        if error is not None and subproblem.residual > 1e-3 * self._target:
            least = 0.0 if self._n_bursts else _SLOWEST_FALL * self._error_per_residual
            ratio = max(error / subproblem.residual, least, _LEAST_RATIO)
            self._error_per_residual = min(ratio, _LARGEST_RATIO)

    def may_start_afresh(self, subproblem: Subproblem, features: Indices) -> bool:
        """Whether a run that is not over would gain by going on with these features."""
        if self.stretches and not subproblem.tried_stretching:
            return True
        is_smaller = len(features) < (1.0 - _WORTH_DROPPING) * len(subproblem.features)
        return is_smaller and self._n_bursts <= _EARLY_BURSTS

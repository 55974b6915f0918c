"""Multiresolution multinomial regression and effects-nested mixtures: fast, certified solvers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mrlr_cvx.functions import gamma_max, prox, solve, solve_path
    from mrlr_cvx.hierarchy.sets import Hierarchy
    from mrlr_cvx.losses.own import Loss
    from mrlr_cvx.mixture.estimator import NestedMixtureRegression
    from mrlr_cvx.models.classifier import MultiresolutionClassifier
    from mrlr_cvx.models.classifier_cv import MultiresolutionClassifierCV
    from mrlr_cvx.models.simulation import simulate
    from mrlr_cvx.penalties.own import Penalty
    from mrlr_cvx.solver.solution import Iteration, Solution

__version__ = "0.1.0"
__all__ = [
    "Hierarchy",
    "Iteration",
    "Loss",
    "MultiresolutionClassifier",
    "MultiresolutionClassifierCV",
    "NestedMixtureRegression",
    "Penalty",
    "Solution",
    "gamma_max",
    "prox",
    "simulate",
    "solve",
    "solve_path",
]

# Names load on first use, so `solve` does not wait for scikit-learn, nor `--help` for numba.
_HOMES = {
    "Hierarchy": "hierarchy.sets",
    "Iteration": "solver.solution",
    "Loss": "losses.own",
    "MultiresolutionClassifier": "models.classifier",
    "MultiresolutionClassifierCV": "models.classifier_cv",
    "NestedMixtureRegression": "mixture.estimator",
    "Penalty": "penalties.own",
    "Solution": "solver.solution",
    "gamma_max": "functions",
    "prox": "functions",
    "simulate": "models.simulation",
    "solve": "functions",
    "solve_path": "functions",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mrlr_cvx' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"mrlr_cvx.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__

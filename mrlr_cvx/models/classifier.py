"""The classifier at one pair of penalties."""

from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from mrlr_cvx.design.storage import Design
from mrlr_cvx.functions import MAX_ITER, TOL
from mrlr_cvx.inputs import check_penalty
from mrlr_cvx.models.estimator import MultiresolutionEstimator
from mrlr_cvx.models.parts import Part, Training
from mrlr_cvx.penalties.checks import check_set_weights
from mrlr_cvx.solver.path import PathSolver
from mrlr_cvx.solver.solution import Solution, warn_if_unconverged


class MultiresolutionClassifier(MultiresolutionEstimator):
    """Multinomial regression that selects features, and the resolution at which each acts.

    It minimises the objective of `mrlr_cvx.solve`. `MultiresolutionClassifierCV` chooses
    the penalties.

    Parameters
    ----------
    hierarchy : Hierarchy, or a dict such as {"T": ["CD4", "CD8"]}
        A row labelled with a set's name counts as one of that set's classes.
    gamma : the penalty that removes features
    lam : the penalty that fuses a feature's coefficients inside a set
    solver : "fista", or the cvxpy reference with "clarabel" or "scs" (small problems only)
    standardize : penalise coefficients per standard deviation, so that units do not matter
        `coef_` is in the units of X either way.
    feature_weights : a multiplier of each feature's penalties; 0 frees it, and inf excludes it
    set_weights : in place of the hierarchy's weights, a row for each feature and a column for each
        of `sets_`; inf forces that tie
    class_weight : {class: weight} or "balanced"
    screen : fit only this many features
        They are each class's and set's best markers, and those that vary most between classes.
    screen_by : rank them by that variance's "share" of their whole, or by the "variance" itself
        The second suits features in one unit, such as log expression. Or give a score for each.
    tol, max_iter, n_jobs : as in `mrlr_cvx.solve`

    Attributes
    ----------
    coef_ : K × p
    intercept_ : K, summing to zero
    classes_ : the fine classes, sorted
    sets_ : {name: positions in `classes_`}
    support_ : a mask of the selected features
    model_size_ : the number of distinct coefficients in the selected features
    objective_, gap_, kkt_residual_, converged_, n_iter_ : as in `mrlr_cvx.Solution`
    """

    def __init__(
        self,
        hierarchy: Any = None,
        gamma: float = 0.01,
        lam: float = 0.01,
        *,
        solver: Literal["fista", "clarabel", "scs"] = "fista",
        standardize: bool = True,
        feature_weights: ArrayLike | None = None,
        set_weights: ArrayLike | None = None,
        class_weight: Any = None,
        screen: int | None = None,
        screen_by: Literal["share", "variance"] | ArrayLike = "share",
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        n_jobs: int | None = None,
    ) -> None:
        self.hierarchy = hierarchy
        self.gamma = gamma
        self.lam = lam
        self.solver = solver
        self.standardize = standardize
        self.feature_weights = feature_weights
        self.set_weights = set_weights
        self.class_weight = class_weight
        self.screen = screen
        self.screen_by = screen_by
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        gamma, lam = check_penalty("gamma", self.gamma), check_penalty("lam", self.lam)
        if self.solver not in ("fista", "clarabel", "scs"):
            raise ValueError(f"solver must be 'fista', 'clarabel' or 'scs', not {self.solver!r}.")
        X, training = self._read(X, y, sample_weight)
        if self.set_weights is not None:
            checked = check_set_weights(self.set_weights, X.shape[1], len(training.sets))
            training = replace(training, set_weights=checked[0] if len(checked) == 1 else checked)
        part = training.part(X)
        problem = training.problem(X, part, self.n_jobs)
        if self.solver == "fista":
            solution = PathSolver(problem, lam, self.tol, self.max_iter).fit_and_polish(gamma)
            warn_if_unconverged([solution])
        else:
            solution = self._solve_by_reference(X, training, part, problem.design)
        self._store(solution, part, problem.design.sd)
        return self

    def _solve_by_reference(
        self, X: Any, training: Training, part: Part, design: Design
    ) -> Solution:
        import mrlr_reference  # It loads cvxpy.

        assert self.solver != "fista"
        labels = training.labels.take(part.rows)
        y = labels.targets[labels.codes] > 0 if labels.is_coarse.any() else labels.codes
        scale = np.where(design.sd > 0, design.sd, 1.0) if training.standardize else 1.0
        arguments = (part.of(X), y, training.sets, self.gamma, self.lam)
        _, feature_weights, set_weights = training.weights_of(part, None)
        weights: dict[str, Any] = {
            "set_weights": set_weights,
            "feature_weights": feature_weights * scale,
            "sample_weight": training.weights[part.rows],
        }
        found = mrlr_reference.solve(
            *arguments, solver=self.solver, tol=self.tol, max_iter=self.max_iter, **weights
        )
        beta = mrlr_reference.snap(found.beta, training.sets, scale=design.sd)
        intercept = found.intercept + design.mean @ (found.beta - beta)
        proof = mrlr_reference.certify(*arguments, beta, intercept, **weights)
        support = np.flatnonzero(beta.any(axis=1))
        return Solution(
            gamma=self.gamma,
            lam=self.lam,
            objective=proof.objective,
            gap=proof.gap,
            kkt_residual=proof.kkt_residual,
            status="converged" if found.converged else "max_iter",
            n_iter=1,
            n_features=len(beta),
            support=support,
            support_beta=beta[support],
            intercept=intercept - intercept.mean(),
        )

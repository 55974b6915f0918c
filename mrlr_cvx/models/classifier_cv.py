"""The classifier that chooses its own penalties."""

import numbers
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

from mrlr_cvx.arrays import Floats
from mrlr_cvx.functions import MAX_ITER, TOL
from mrlr_cvx.inputs import check_penalty, check_stopping
from mrlr_cvx.messages import listing, warn_about_convergence
from mrlr_cvx.models.estimator import MultiresolutionEstimator
from mrlr_cvx.models.folds import Fold, Splits, held_out_predictor, without_unused_columns
from mrlr_cvx.models.inflation import LEAST_GAMMA, needed_gammas
from mrlr_cvx.models.parts import Training
from mrlr_cvx.parallel import Stream, task_stream
from mrlr_cvx.solver.path import PathSolver
from mrlr_cvx.solver.solution import Solution, describe_shortfall
from mrlr_cvx.tuning.grid import Grid, Search, choose


class MultiresolutionClassifierCV(MultiresolutionEstimator):
    """`MultiresolutionClassifier`, with γ and λ chosen by held-out deviance and a final refit.

    Each held-out row's deviance has a bound, so that a few wild rows cannot decide the choice.

    Parameters
    ----------
    hierarchy, standardize, feature_weights, class_weight, screen, screen_by, max_iter
        As in `MultiresolutionClassifier`. Standardising and screening are redone in each fold.
    gammas : a count, or the values
        A count makes a grid for each λ, from γ_max(λ) down to `gamma_min_ratio` times that.
    lams : a count, or the values
        A count gives 0, and values from 0.003 to 0.1 times γ_max(0). Either grid, if made from
        a count, is extended while the best point is on its edge.
    cv : a number of stratified folds, a scikit-learn splitter, or (train, test) index pairs
        With `groups` in `fit`, a number of folds keeps each group whole.
    rule : "min" for the lowest deviance, or "1se" for the largest γ within a standard error of it,
        among the λ that are no smaller than the best
    tol, cv_tol : the duality gap of the final fit, and of the fits inside the folds
    store_cv_proba : keep each row's held-out probabilities at the chosen point, in `cv_proba_`
    n_jobs : the number of joblib workers, which are threads unless joblib is told otherwise
        By default 1, or the number in `joblib.parallel_config`.
    verbose : show a progress bar once the search has run for two seconds
    random_state : the seed of the folds

    Attributes
    ----------
    gamma_, lam_, best_index_ : the chosen point, and its row of `cv_results_`
    cv_results_ : a DataFrame with a row per point
    rare_classes_ : classes that some fold had no training rows of
    And those of `MultiresolutionClassifier`.
    """

    def __init__(
        self,
        hierarchy: Any = None,
        *,
        gammas: int | Sequence[float] = 40,
        lams: int | Sequence[float] = 5,
        gamma_min_ratio: float = 0.01,
        cv: Any = 5,
        rule: Literal["min", "1se"] = "min",
        standardize: bool = True,
        feature_weights: ArrayLike | None = None,
        class_weight: Any = None,
        screen: int | None = None,
        screen_by: Literal["share", "variance"] | ArrayLike = "share",
        tol: float = TOL,
        cv_tol: float = 3e-3,
        max_iter: int = MAX_ITER,
        store_cv_proba: bool = False,
        n_jobs: int | None = None,
        verbose: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.hierarchy = hierarchy
        self.gammas = gammas
        self.lams = lams
        self.gamma_min_ratio = gamma_min_ratio
        self.cv = cv
        self.rule = rule
        self.standardize = standardize
        self.feature_weights = feature_weights
        self.class_weight = class_weight
        self.screen = screen
        self.screen_by = screen_by
        self.tol = tol
        self.cv_tol = cv_tol
        self.max_iter = max_iter
        self.store_cv_proba = store_cv_proba
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: Any = None
    ) -> Self:
        grid = self._checked_grid()
        X, training = self._read(X, y, sample_weight)
        whole = training.part(X)
        problem = training.problem(X, whole, self.n_jobs)

        def solver(lam: float) -> PathSolver:
            return PathSolver(problem, lam, self.tol, self.max_iter)

        stopping = (self.cv_tol, self.max_iter)
        splits = without_unused_columns(X, training, self._folds(X, training, groups))
        grid = self._reaching(grid, needed_gammas(X, training, whole, problem.design))
        search = Search(splits, grid, lambda lam: solver(lam).gamma_max, stopping)
        with task_stream(self.n_jobs, "Cross-validating", self.verbose) as stream:
            self.cv_results_ = search.run(stream)
            self.best_index_ = choose(self.cv_results_, self.rule)
            best = self.cv_results_.loc[self.best_index_]
            self.gamma_, self.lam_ = float(best["gamma"]), float(best["lam"])
            if self.store_cv_proba:
                self.cv_proba_ = self._held_out_proba(splits, stream)
        solution = solver(self.lam_).fit_and_polish(self.gamma_)
        self._store(solution, whole, problem.design.sd)
        self._warn_if_unconverged(solution)
        return self

    def _checked_grid(self) -> Grid:
        check_stopping(self.cv_tol, self.max_iter)
        if self.rule not in ("min", "1se"):
            raise ValueError(f"rule must be 'min' or '1se', not {self.rule!r}.")
        if not 0 < check_penalty("gamma_min_ratio", self.gamma_min_ratio) < 1:
            raise ValueError(
                f"gamma_min_ratio must be between 0 and 1, not {self.gamma_min_ratio}."
            )
        return Grid(
            _axis("gammas", self.gammas, 2), _axis("lams", self.lams, 1), self.gamma_min_ratio
        )

    def _reaching(self, grid: Grid, needed: dict[int, float]) -> Grid:
        """The grid that reaches the inflated features, or as many of them as it can."""
        names = getattr(self, "feature_names_in_", range(self.n_features_in_))
        if lost := [names[j] for j, gamma in needed.items() if gamma < LEAST_GAMMA]:
            warnings.warn(
                f"A few wild values hide the signal in the features {listing(lost)}, so the fit "
                "is unlikely to use them. Correct or remove their most extreme rows.",
                stacklevel=3,
            )
        reachable = (gamma for gamma in needed.values() if gamma >= LEAST_GAMMA)
        return replace(grid, highest_end=min(reachable, default=np.inf))

    def _splitter(self, training: Training, groups: Any) -> Any:
        if not isinstance(self.cv, numbers.Integral):
            return check_cv(self.cv, training.labels.codes, classifier=True)
        most = np.bincount(training.labels.codes).max()
        if groups is not None:
            most = min(most, len(np.unique(groups)))
        if most < 2:
            raise ValueError(
                "Cross-validation needs a class with two rows or more, and if there are groups, "
                "two groups or more. Use MultiresolutionClassifier."
            )
        kind = StratifiedKFold if groups is None else StratifiedGroupKFold
        return kind(min(int(self.cv), int(most)), shuffle=True, random_state=self.random_state)

    def _folds(self, X: Any, training: Training, groups: Any) -> list[Fold]:
        with warnings.catch_warnings():  # The warning below names the classes; this one does not.
            warnings.filterwarnings("ignore", "The least populated class")
            splits = list(self._splitter(training, groups).split(X, training.labels.codes, groups))
        rows = np.arange(X.shape[0])
        folds = [Fold(training.part(X, rows[train]), rows[test]) for train, test in splits]
        times_seen = sum(np.isin(range(len(self.classes_)), fold.train.classes) for fold in folds)
        self.rare_classes_ = self.classes_[np.flatnonzero(times_seen < len(folds))]
        folds = [
            fold
            for fold in folds
            if len(fold.train.classes) > 1
            and len(training.informative(fold.test, fold.train.classes))
        ]
        if not folds:
            raise ValueError(
                "No split trains on two classes and tests on one of them. "
                "Use other folds, or groups that do not coincide with the classes."
            )
        if len(self.rare_classes_):
            warnings.warn(
                f"Some folds have no training rows of {listing(self.rare_classes_)}. There, such "
                "rows count as errors and stay out of the deviance. The final fit has them all.",
                stacklevel=3,
            )
        return folds

    def _held_out_proba(self, splits: Splits, stream: Stream) -> Floats:
        point = (self.gamma_, self.lam_, (self.cv_tol, self.max_iter))
        tasks = [(index, *point) for index in range(len(splits.folds))]
        proba = np.full((splits.X.shape[0], len(self.classes_)), np.nan)
        for fold, z in zip(splits.folds, stream(held_out_predictor, splits, tasks), strict=True):
            proba[fold.test] = softmax(z, axis=1)
        return proba

    def _warn_if_unconverged(self, solution: Solution) -> None:
        messages = [] if solution.converged else [describe_shortfall(solution)]
        converged = self.cv_results_["converged"]
        if not converged.all():
            fate = "were not eligible" if converged.any() else "the choice among them is unreliable"
            messages.append(
                f"{(~converged).sum()} of {len(converged)} grid points did not converge in every "
                f"fold, and {fate}: see cv_results_['converged'], and raise max_iter."
            )
        if messages:
            warn_about_convergence(" ".join(messages))


def _axis(name: str, given: Any, least: int) -> int | list[float]:
    if isinstance(given, numbers.Integral) and int(given) >= least:
        return int(given)
    if np.ndim(given) != 1 or len(given) == 0:
        raise ValueError(
            f"{name} must be a count of at least {least} or a list of penalties, not {given!r}."
        )
    return [check_penalty(f"Each of {name}", value) for value in given]

"""The classifier that chooses its own penalties."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mrlr_cvx.arrays import Floats
from mrlr_cvx.functions import MAX_ITER, TOL
from mrlr_cvx.inputs import check_row_weights, check_stopping, count_threads
from mrlr_cvx.messages import warn_about_convergence
from mrlr_cvx.models.folds import Fold, Scope, Splits, without_unused_columns
from mrlr_cvx.models.inflation import highest_end, needed_gammas
from mrlr_cvx.models.parts import Part, Training
from mrlr_cvx.models.resampling import with_frequencies
from mrlr_cvx.models.rounds import Setting, run_rounds
from mrlr_cvx.models.splitting import (
    AUTO_FOLDS,
    folds_to_report,
    folds_to_tune,
    make_folds,
    make_splitter,
)
from mrlr_cvx.models.supported import TestedEstimator
from mrlr_cvx.models.tuning_options import check_counts, check_grid, check_rule
from mrlr_cvx.parallel import task_stream
from mrlr_cvx.solver.solution import Solution, describe_shortfall
from mrlr_cvx.tuning.grid import Grid


class MultiresolutionClassifierCV(TestedEstimator):
    """`MultiresolutionClassifier`, tuned and reweighted by held-out deviance, with tested splits.

    Each held-out row's deviance has a bound, so that a few wild rows cannot decide the choice.

    Parameters
    ----------
    hierarchy, standardize, feature_weights, class_weight, screen, screen_by, max_iter
        As in `MultiresolutionClassifier`. Standardising and screening are redone in each fold.
    gammas : a count, or the values
        A count makes a grid for each λ, from γ_max(λ) down to `gamma_min_ratio` times that.
    lams : a count, or the values
        A count gives 0, and values from 0.003 to 0.1 times γ_max(0). Either grid, if made from
        a count, is extended while the best point is on its edge, and leaves out hopeless points.
    cv : a number of stratified folds, a scikit-learn splitter, or (train, test) index pairs
        "auto" makes five folds, and scores only as many as hold out about 1,000 rows.
        With `groups` in `fit`, all five are scored, and a number of folds keeps each group whole.
    rule : "fused" for the largest λ among near-ties, "min" for the lowest deviance, or "1se" for
        the largest γ within a standard error of it, at a λ no smaller than "fused" would take
    reweight : the number of further searches, each with weights from the fit before
        0 is the paper's estimator. With "auto", held-out deviance chooses from 0 to 3.
    false_split_rate : the expected share of reported splits that are false, or None for no tests
    max_features : the most features that the fit may use
    resamples : the number of refits to half of the rows, which give each claim's frequency
    tol, cv_tol : the duality gap of the final fit, and of the fits inside the folds
    store_cv_proba : keep each row's held-out probabilities at the chosen point, in `cv_proba_`
        With "enough" and cv="auto", only the folds that hold out 5,000 rows and ten of each class
        are fitted, and the other rows are NaN.
    n_jobs : the number of joblib workers, which are threads unless joblib is told otherwise
        By default 1, or the number in `joblib.parallel_config`.
    verbose : show a progress bar once the search has run for two seconds
    random_state : the seed of the folds

    Attributes
    ----------
    gamma_, lam_, best_index_ : the chosen point, and its row of `cv_results_`
    cv_results_ : a DataFrame with a row per point of each round
    n_rounds_ : how often the final fit was reweighted
    feature_weights_, set_weights_ : its weights, p and p × L, for `MultiresolutionClassifier`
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
        cv: Any = "auto",
        rule: Literal["fused", "min", "1se"] = "fused",
        reweight: int | Literal["auto"] = "auto",
        false_split_rate: float | None = 0.1,
        max_features: int | None = None,
        resamples: int = 0,
        standardize: bool = True,
        feature_weights: ArrayLike | None = None,
        class_weight: Any = None,
        screen: int | None = None,
        screen_by: Literal["share", "variance"] | ArrayLike = "share",
        tol: float = TOL,
        cv_tol: float = 3e-3,
        max_iter: int = MAX_ITER,
        store_cv_proba: bool | Literal["enough"] = False,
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
        self.reweight = reweight
        self.false_split_rate = false_split_rate
        self.max_features = max_features
        self.resamples = resamples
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
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: Any = None,
        covariates: ArrayLike | None = None,
        untested: ArrayLike | None = None,
    ) -> Self:
        """Rows of one of the `groups`, such as a donor, are held out and tested as one.

        `covariates`, such as sequencing depth, are not fitted. The tests adjust for them.
        `untested` marks rows that are fitted but are no evidence, as when the sets came from them.
        """
        check_stopping(self.cv_tol, self.max_iter)
        check_rule(self.rule)
        grid, rate = check_grid(self.gammas, self.lams, self.gamma_min_ratio), self._checked_rate()
        check_counts(self.reweight, self.max_features, self.resamples)
        if self.resamples and rate is None:
            raise ValueError("resamples counts tested claims, so it needs a false_split_rate.")
        matrix, training = self._read(X, y, sample_weight)
        n_rows, whole = matrix.shape[0], training.part(matrix)
        rows = self._rows_to_test(training, whole, groups, covariates, untested)
        self._tune(matrix, training, whole, grid, groups)
        self.evidence_ = None if rate is None else self._weigh(matrix, training, rows)
        if self.evidence_ is not None and self.resamples:
            weights, codes = check_row_weights(sample_weight, n_rows), self._codes(groups, n_rows)
            others = {"covariates": covariates, "untested": untested}
            self.evidence_ = with_frequencies(self, self.evidence_, X, y, weights, codes, others)
        return self

    def _tune(self, X: Any, training: Training, whole: Part, grid: Grid, groups: Any) -> None:
        if self.max_features is not None and self.max_features < sum(training.feature_weights == 0):
            raise ValueError("max_features is below the number of features that have no penalty.")
        folds, scope = self._folds(X, training, groups)
        narrow_X, narrow, part, folds = without_unused_columns(X, training, whole, folds)
        splits = Splits(narrow_X, narrow, folds, scope, count_threads(self.n_jobs))
        problem = narrow.problem(narrow_X, part, self.n_jobs)
        names = getattr(self, "feature_names_in_", range(self.n_features_in_))
        needed = needed_gammas(narrow_X, narrow, part, problem.design)
        grid = replace(grid, highest_end=highest_end(needed, [names[j] for j in whole.features]))
        with task_stream(self.n_jobs, "Cross-validating", self.verbose) as stream:
            setting = Setting(
                part, problem, splits, grid, self.rule, (self.tol, self.max_iter),
                (self.cv_tol, self.max_iter), self.n_jobs, stream,
            )  # fmt: skip
            n_rounds = None if self.reweight == "auto" else int(self.reweight)
            chosen, rounds = run_rounds(setting, n_rounds, self.max_features)
            if self.store_cv_proba:
                fits = chosen.fold_fits + chosen.other_fold_fits()
                self.cv_proba_ = splits.held_out_proba([fit.solution for fit in fits])
        tables = [each.results.assign(round=each.number) for each in rounds]
        self.cv_results_ = pd.concat(tables, ignore_index=True)
        self.best_index_ = sum(map(len, tables[: rounds.index(chosen)])) + chosen.chosen
        self.gamma_, self.lam_, self.n_rounds_ = chosen.gamma, chosen.lam, chosen.n_reweighted
        self._used, feature_weights, self._set_weights = training.weights_of(
            whole, chosen.fit.factors
        )
        self.feature_weights_ = np.full(X.shape[1], np.inf)
        self.feature_weights_[self._used] = feature_weights
        self._store(chosen.fit.solution, whole, problem.design.sd)
        self._warn_if_unconverged(chosen.fit.solution)

    def _folds(self, X: Any, training: Training, groups: Any) -> tuple[list[Fold], Scope]:
        is_auto = isinstance(self.cv, str) and self.cv == "auto"
        cv = AUTO_FOLDS if is_auto else self.cv
        splitter = make_splitter(cv, training, groups, self.random_state)
        needed = most = folds_to_tune(training) if is_auto and groups is None else None
        if needed and self.store_cv_proba:
            most = folds_to_report(training) if self.store_cv_proba == "enough" else None
        folds, self.rare_classes_ = make_folds(splitter, X, training, groups, self.classes_, most)
        if needed and needed < AUTO_FOLDS:
            return folds, Scope(min(needed, len(folds)), needed / AUTO_FOLDS)
        return folds, Scope(len(folds))

    @property
    def set_weights_(self) -> Floats:
        """Made on request, as p × L can be large."""
        weights = np.ones((self.n_features_in_, len(self.sets_)))
        weights[self._used] = self._set_weights
        return weights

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

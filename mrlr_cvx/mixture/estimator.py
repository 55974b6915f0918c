"""Effects-nested mixture regression, in scikit-learn's style."""

import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.inputs import check_array
from mrlr_cvx.messages import warn_about_convergence
from mrlr_cvx.mixture.criteria import bic
from mrlr_cvx.mixture.em import Setting, Solver
from mrlr_cvx.mixture.layout import layout_of
from mrlr_cvx.mixture.options import make_plan
from mrlr_cvx.mixture.penalty import Shape
from mrlr_cvx.mixture.search import MixtureSearch
from mrlr_cvx.mixture.state import Posterior, State, expectation
from mrlr_cvx.mixture.step import Data
from mrlr_cvx.mixture.summaries import component_table, variable_table
from mrlr_cvx.parallel import task_stream

if TYPE_CHECKING:
    from mrlr_reference.mixture import Stationarity


class NestedMixtureRegression(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Groups of rows whose regressions differ by strong effects, and subgroups by weak ones too.

    With X and y standardised, two levels, and no variance under `variance_floor`, it maximises

        meanᵢ log Σₖ πᵘₖ N(yᵢ; bᵘₖ + xᵢᵀβₖ, 1/σᵘₖ)
            + meanᵢ log Σₖ πˡₖ N(yᵢ; bˡₖ + xᵢᵀ(αₖ + γₖ), 1/σˡₖ)
            − Σⱼ P(‖(βⱼ, αⱼ)‖₂; λ₁) − Σⱼ P(‖γⱼ‖₂; λ₂)

    Parameters
    ----------
    n_components : a count for each level, coarsest first
        An entry may be a range of counts to choose from, as in (2, range(3, 7)).
    penalty : "mcp", "scad" or "lasso"
    lams : a λ for each level; chosen by `criterion` by default
    concavity : the a of MCP or SCAD
        By default 3.7 for SCAD, and for MCP, 3 over the curvature of the finest level's loss.
    mdsp : tie each subgroup's effects to its nearest group's. True chooses λ₃; a number fixes it.
    grouped : False penalises each coefficient of a one-level mixture alone
    criterion : "bic", or "held_out" for the likelihood of a fifth of the rows
    n_starts : the splits of one component that are tried each time a component is added
    solver : "fista", or "clarabel" or "scs" to run every M-step through the reference (slow)
    tol, max_iter : the stationarity that the last EM run has to reach, and its most steps

    Attributes
    ----------
    coef_, intercept_, proportions_, variances_, support_ : lists, an entry a level
        In the units of X and y. coef_[level] is components × p, largest component first.
    parents_ : for each level but the first, each component's parent on the level above
    shared_ : with two levels, subgroups × p: where an effect is exactly its parent's, and not zero
    tiers_ : the standardised coefficients that the penalty sees: (β, α), then γ
    n_components_, lams_, mdsp_lam_, concavity_ : what was used
    objective_, bic_, stationarity_, converged_, n_iter_ : of the final fit
    starts_, tuning_ : DataFrames of the starts and the penalties that were tried
    """

    def __init__(
        self,
        n_components: Any = (2, 4),
        *,
        penalty: Shape = "mcp",
        lams: Sequence[float] | None = None,
        concavity: float | None = None,
        mdsp: bool | float = False,
        grouped: bool = True,
        criterion: Literal["bic", "held_out"] = "bic",
        n_starts: int = 12,
        variance_floor: float = 1e-4,
        solver: Solver = "fista",
        tol: float = 1e-6,
        max_iter: int = 10_000,
        n_jobs: int | None = None,
        verbose: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.penalty = penalty
        self.lams = lams
        self.concavity = concavity
        self.mdsp = mdsp
        self.grouped = grouped
        self.criterion = criterion
        self.n_starts = n_starts
        self.variance_floor = variance_floor
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # The score is a log-likelihood, and not R².
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def fit(self, X: Any, y: ArrayLike) -> Self:
        for stale in ("coef_", "shared_"):
            self.__dict__.pop(stale, None)
        plan = make_plan(self.get_params())
        X, response = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        response, most = response.astype(np.float64), max(map(max, plan.n_components))
        if len(X) < 2 * most:
            raise ValueError(f"n_samples={len(X)} is too few for {most} components. Use fewer.")
        self._y_mean, self._y_sd = float(response.mean()), float(response.std())
        if self._y_sd <= 1e-13 * abs(self._y_mean):
            raise ValueError(
                "y is constant, so there is nothing to model. Check that it is the response."
            )
        data = Data(X, (response - self._y_mean) / self._y_sd)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        with task_stream(self.n_jobs, "Fitting mixtures", self.verbose) as stream:
            search = MixtureSearch(
                Setting(data, self.variance_floor, self.solver), plan, rng, stream
            )
        self._store(search, data)
        if search.collapsed:
            warnings.warn(
                "In every fit, some component has hardly more rows than coefficients, so it fits "
                "them by chance: see proportions_, and use fewer components.",
                stacklevel=2,
            )
        if not self.converged_:
            warn_about_convergence(
                f"EM stopped at a stationarity of {self.stationarity_:.2g}. Raise max_iter or tol."
            )
        return self

    def _store(self, search: MixtureSearch, data: Data) -> None:
        em, layout = search.em, search.em.state.layout
        order = np.lexsort((em.state.intercept, -em.state.proportions, layout.level_of))
        state, responsibilities = em.state.reordered(order), em.posterior.responsibilities[order]
        self._x_mean, self._x_sd = data.design.mean, data.design.sd
        coef = layout.totals(state.coef).T * data.design.inverse_sd * self._y_sd
        intercept = self._y_mean + self._y_sd * state.intercept - coef @ self._x_mean

        def by_level(values: Floats) -> list[Floats]:
            return [values[level] for level in layout.levels]

        self.coef_, self.intercept_ = by_level(coef), by_level(intercept)
        self.proportions_ = by_level(state.proportions)
        self.variances_ = by_level(state.variances * self._y_sd**2)
        self.support_ = [level.any(axis=0) for level in self.coef_]
        self.tiers_ = layout.tiers(state.coef)
        rows = by_level(responsibilities)
        self.parents_ = [(coarse @ fine.T).argmax(axis=0) for coarse, fine in pairwise(rows)]
        if em.penalty.tie_lam:
            self.parents_ = [em.penalty.parents(state.coef)]
        if len(layout.levels) == 2:
            self.shared_ = (self.coef_[1] == self.coef_[0][self.parents_[0]]) & (self.coef_[1] != 0)
        self.n_components_, self.lams_ = layout.n_components, em.penalty.lams
        self.mdsp_lam_, self.concavity_ = em.penalty.tie_lam, em.penalty.concavity
        self.objective_, self.n_iter_ = em.objective, max(em.n_iter, 1)
        self.bic_ = bic(state, em.posterior.log_likelihoods - np.log(self._y_sd), data.n_rows)
        self.stationarity_ = em.stationarity()
        self.converged_ = self.stationarity_ <= self.tol
        self.starts_, self.tuning_ = search.starts, search.tuning

    def component_means(self, X: Any) -> list[Floats]:
        """For each level, the mean of y in each component: n × components."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        return [X @ coef.T + b for coef, b in zip(self.coef_, self.intercept_, strict=True)]

    def predict(self, X: Any) -> Floats:
        """The mean of y under the finest level. A row's component cannot be told from X alone."""
        return np.asarray(self.component_means(X)[-1] @ self.proportions_[-1])

    def _posterior(self, X: Any, y: ArrayLike) -> Posterior:
        means = np.hstack(self.component_means(X))
        response = check_array("y", np.ravel(y), (len(means),))
        spread = (np.concatenate(self.proportions_), np.concatenate(self.variances_))
        state = State(layout_of(self.n_components_), np.zeros(0), np.zeros(0), *spread)
        return expectation(state, response - means.T)

    def responsibilities(self, X: Any, y: ArrayLike) -> list[Floats]:
        """For each level, the probability that each row is in each component: n × components."""
        responsibilities = self._posterior(X, y).responsibilities
        return [responsibilities[level].T for level in layout_of(self.n_components_).levels]

    def assign(self, X: Any, y: ArrayLike) -> list[Indices]:
        """For each level, each row's most probable component."""
        return [level.argmax(axis=1) for level in self.responsibilities(X, y)]

    def score(self, X: Any, y: ArrayLike) -> float:
        """The mean log-likelihood of y given X under the finest level."""
        return float(self._posterior(X, y).log_likelihoods[-1])

    def variable_table(self) -> pd.DataFrame:
        """A row a variable: its `effect` (strong, weak or absent), the coarsest `level` that uses
        it, and its coefficient in each component, named level.component from 1."""
        check_is_fitted(self)
        return variable_table(
            self.coef_, getattr(self, "feature_names_in_", range(self.n_features_in_))
        )

    def component_table(self) -> pd.DataFrame:
        """A row a component: its parent, proportion, intercept and noise."""
        check_is_fitted(self)
        return component_table(self.parents_, self.proportions_, self.intercept_, self.variances_)

    def certify(self, X: Any, y: ArrayLike) -> "Stationarity":
        """The objective and first-order conditions on the training data, by the reference."""
        from mrlr_reference import mixture  # It loads cvxpy.

        check_is_fitted(self)
        intercept = np.concatenate(self.intercept_) + np.vstack(self.coef_) @ self._x_mean
        X = validate_data(self, X, dtype=np.float64, reset=False)
        parameters = mixture.Parameters(
            self.tiers_,
            (intercept - self._y_mean) / self._y_sd,
            np.concatenate(self.proportions_),
            np.concatenate(self.variances_) / self._y_sd**2,
        )
        penalty = mixture.Penalty(
            self.penalty, self.concavity_, self.lams_, self.mdsp_lam_, self.grouped
        )
        X = (X - self._x_mean) / np.where(self._x_sd > 0, self._x_sd, np.inf)
        response = (np.ravel(y) - self._y_mean) / self._y_sd
        return mixture.certify(X, response, parameters, penalty, variance_floor=self.variance_floor)

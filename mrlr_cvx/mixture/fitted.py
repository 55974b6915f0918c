"""What a fitted `NestedMixtureRegression` holds, and what it says of rows and variables."""

from collections.abc import Hashable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from mrlr_cvx.arrays import Floats, Indices, Mask
from mrlr_cvx.inputs import check_array, check_penalty
from mrlr_cvx.mixture import summaries
from mrlr_cvx.mixture.counts import preferred_count
from mrlr_cvx.mixture.criteria import bic
from mrlr_cvx.mixture.em import Setting
from mrlr_cvx.mixture.encoding import Encoding
from mrlr_cvx.mixture.errors import standard_errors
from mrlr_cvx.mixture.search import MixtureSearch
from mrlr_cvx.mixture.state import Posterior, expectation, memberships, posterior_of

# In sds of y. A response beyond it says no more, and its square could outweigh a zero weight.
_WILDEST = 1e30


class FittedMixture(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    _encoding: Encoding
    _y_mean: float
    _y_sd: float

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # The score is a log-likelihood, and not R².
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    @property
    def _variable_names(self) -> list[Hashable]:
        return list(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    def _store(self, search: MixtureSearch, setting: Setting) -> None:
        em, data, layout = search.em, setting.data, search.em.state.layout
        order = np.lexsort((em.state.intercept, -em.state.proportions, layout.level_of))
        self._state = state = em.state.reordered(order)
        self._penalty, self._variance_floor = em.penalty, setting.variance_floor
        self._x_mean, self._x_sd = data.design.mean, data.design.sd
        self.column_names_ = self._encoding.column_names(self._variable_names)
        posterior, scale = posterior_of(state, data), data.design.inverse_sd * self._y_sd
        given, errors = state.for_given_X(data), standard_errors(setting, state, posterior)

        def by_level(values: Floats) -> list[Floats]:
            return [values[level] for level in layout.levels]

        self.coef_ = by_level(layout.totals(state.coef).T * scale)
        self.intercept_ = by_level(self._y_mean + self._y_sd * given.intercept)
        self.proportions_ = by_level(state.proportions)
        self.coef_se_ = by_level(errors.coef.T * scale)
        self.intercept_se_ = by_level(self._y_sd * errors.intercept)
        self.proportions_se_ = by_level(errors.proportions)
        self.variances_ = by_level(state.variances * self._y_sd**2)
        self.degrees_of_freedom_ = [noise.dof for noise in state.noises]
        self.wild_share_ = [noise.wild_share for noise in state.noises]
        self.support_ = [level.any(axis=0) for level in self.coef_]
        self.tiers_ = layout.tiers(state.coef)
        rows = by_level(posterior.responsibilities)
        self.parents_ = [(coarse @ fine.T).argmax(axis=0) for coarse, fine in pairwise(rows)]
        if em.penalty.tie_lam:
            self.parents_ = [em.penalty.parents(state.coef)]
        if len(layout.levels) == 2:
            self.shared_ = (self.coef_[1] == self.coef_[0][self.parents_[0]]) & (self.coef_[1] != 0)
        self.n_components_, self.lams_ = layout.n_components, em.penalty.lams
        self.n_regressions_ = tuple(len(set(level)) for level in by_level(state.regression_of))
        self.mdsp_lam_, self.concavity_ = em.penalty.tie_lam, em.penalty.concavity
        self.objective_, self.n_iter_ = em.objective, max(em.n_iter, 1)
        self.bic_ = bic(state, posterior.log_likelihoods - np.log(self._y_sd), data)
        self.stationarity_, self._log_likelihood = (
            em.stationarity(),
            posterior.log_likelihoods.sum(),
        )
        self.starts_, self.tuning_ = search.starts, search.tuning
        self.evidence_ = summaries.evidence_table(
            search.evidence,
            preferred_count(search.evidence),
            self.column_names_,
            np.log(self._y_sd),
        )

    def _matrix(self, X: Any) -> Floats:
        check_is_fitted(self)
        if not self._encoding.values:
            return np.asarray(validate_data(self, X, dtype=np.float64, reset=False))
        validate_data(self, X, reset=False, skip_check_array=True)
        return self._encoding.matrix(X)

    def _standardised_y(self, y: ArrayLike, n_rows: int) -> Floats:
        offsets = check_array("y", np.ravel(y), (n_rows,)) - self._y_mean
        return np.asarray(offsets.clip(-_WILDEST * self._y_sd, _WILDEST * self._y_sd) / self._y_sd)

    def _standardised_X(self, X: Floats) -> Floats:
        return np.asarray((X - self._x_mean) / np.where(self._x_sd > 0, self._x_sd, np.inf))

    def component_means(self, X: Any) -> list[Floats]:
        """For each level, the mean of y in each component: n × components."""
        X = self._matrix(X)
        return [X @ coef.T + b for coef, b in zip(self.coef_, self.intercept_, strict=True)]

    def predict(self, X: Any) -> Floats:
        """The mean of y under the finest level. A row's component cannot be told from X alone."""
        return np.asarray(self.component_means(X)[-1] @ self.proportions_[-1])

    def _posterior(self, X: Any, y: ArrayLike) -> Posterior:
        means = (np.hstack(self.component_means(X)) - self._y_mean) / self._y_sd
        response = self._standardised_y(y, len(means))
        return expectation(self._state, response - means.T, response)

    def responsibilities(self, X: Any, y: ArrayLike) -> list[Floats]:
        """For each level, the probability that each row is in each component: n × components."""
        residuals = self._posterior(X, y).residuals
        return [level.T for level in memberships(self._state, residuals)]

    def assign(self, X: Any, y: ArrayLike) -> list[Indices]:
        """For each level, each row's most probable component."""
        return [level.argmax(axis=1) for level in self.responsibilities(X, y)]

    def is_wild(self, X: Any, y: ArrayLike) -> Mask:
        """Whether each row more probably belongs to no component of the finest level."""
        responsibilities = self._posterior(X, y).responsibilities
        return np.asarray(responsibilities[self._state.layout.levels[-1]].sum(axis=0) < 0.5)

    def score(self, X: Any, y: ArrayLike) -> float:
        """The mean log-likelihood of y given X under the finest level."""
        return float(self._posterior(X, y).log_likelihoods[-1] - np.log(self._y_sd))

    def variable_table(self) -> pd.DataFrame:
        """A row a variable or indicator: its `effect` (strong, weak, absent or unpenalised), the
        coarsest `level` that uses it, and its coefficient in each component, named
        level.component from 1."""
        check_is_fitted(self)
        unpenalised = self._penalty.variables.unpenalised
        return summaries.variable_table(self.coef_, self.column_names_, unpenalised)

    def component_table(self) -> pd.DataFrame:
        """A row a component: its parent, proportion, intercept and noise. Components with the same
        `regression` differ only in variance."""
        check_is_fitted(self)
        return summaries.component_table(self._state, self.parents_, self.intercept_, self._y_sd)

    def intervals(self, confidence: float = 0.95) -> pd.DataFrame:
        """For each component's proportion, intercept and non-zero coefficients: the `estimate`,
        its `std_error`, and the interval from `low` to `high`. They take the counts, the selected
        variables and the shared effects as given; `bootstrap` says how sure the selection is."""
        check_is_fitted(self)
        if not 0 < check_penalty("confidence", confidence) < 1:
            raise ValueError(f"confidence is between 0 and 1, such as 0.95, not {confidence!r}.")
        estimates, errors = (
            np.column_stack([np.concatenate(part) for part in parts])
            for parts in [
                (self.proportions_, self.intercept_, self.coef_),
                (self.proportions_se_, self.intercept_se_, self.coef_se_),
            ]
        )
        return summaries.interval_table(
            estimates, errors, self.n_components_, self.column_names_, confidence
        )

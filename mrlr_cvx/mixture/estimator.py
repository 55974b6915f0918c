"""Effects-nested mixture regression, in scikit-learn's style."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state, check_X_y
from sklearn.utils.validation import validate_data

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.messages import warn_about_convergence
from mrlr_cvx.mixture.bootstrap import (
    Bootstrap,
    Original,
    refit,
    row_stability,
    variable_frequencies,
)
from mrlr_cvx.mixture.doubts import doubts
from mrlr_cvx.mixture.em import Setting, Solver
from mrlr_cvx.mixture.encoding import Encoding
from mrlr_cvx.mixture.fitted import FittedMixture
from mrlr_cvx.mixture.noise import NoiseOptions
from mrlr_cvx.mixture.options import check_count, make_plan
from mrlr_cvx.mixture.penalty import Shape
from mrlr_cvx.mixture.rows import centre_and_scale, rounding_variance, without_copies
from mrlr_cvx.mixture.search import MixtureSearch, Plan
from mrlr_cvx.mixture.state import posterior_of
from mrlr_cvx.mixture.step import Data
from mrlr_cvx.parallel import task_stream

if TYPE_CHECKING:
    from mrlr_reference.mixture import Stationarity


class NestedMixtureRegression(FittedMixture):
    """Groups of rows whose regressions differ by strong effects, and subgroups by weak ones too.

    With X and y standardised, two levels, and no variance under `variance_floor`, it maximises

        meanᵢ log Σₖ πᵘₖ fᵘ(yᵢ; bᵘₖ + xᵢᵀβₖ, 1/σᵘₖ)
            + meanᵢ log Σₖ πˡₖ fˡ(yᵢ; bˡₖ + xᵢᵀ(αₖ + γₖ), 1/σˡₖ)
            − Σⱼ P(‖(βⱼ, αⱼ)‖₂; λ₁) − Σⱼ P(‖γⱼ‖₂; λ₂)

    where f is the noise's density. A DataFrame's text and categorical columns become indicators.

    Parameters
    ----------
    n_components : "auto", or a count for each level, coarsest first
        An entry may be a range of counts to choose from, as in (2, range(3, 7)).
    noise : "gaussian", "t", or "auto" to choose. The last two also allow for wild responses.
    variances : "equal" or "separate" within each level, or "auto" to choose
    unpenalised : names or positions of columns that every component keeps
    penalty : "mcp", "scad" or "lasso"
    lams : a λ for each level; chosen by `criterion` by default
    concavity : the a of MCP or SCAD
        By default 3.7 for SCAD, and for MCP, 3 over the curvature of the finest level's loss.
    mdsp : tie each subgroup's effects to its nearest group's
        "auto" does so if `criterion` gains by it. True chooses λ₃; a number fixes it.
    grouped : False penalises each coefficient of a one-level mixture alone
    criterion : "bic", or "held_out" for the likelihood of a fifth of the rows
    n_starts : the splits of one component that are tried each time a component is added
    solver : "fista", or "clarabel" or "scs" to run every M-step through the reference (slow)
    tol, max_iter : the stationarity that the last EM run has to reach, and its most steps

    Attributes
    ----------
    coef_, intercept_, proportions_, variances_, support_ : lists, an entry a level
        In the units of X and y. coef_[level] is components × `column_names_`, largest first.
    coef_se_, intercept_se_, proportions_se_ : their standard errors; NaN for a zero coefficient
    degrees_of_freedom_, wild_share_ : of each level's noise; inf and 0 where it is Gaussian
    n_regressions_ : for each level, the count of components that differ in more than variance
    parents_ : for each level but the first, each component's parent on the level above
    shared_ : with two levels, subgroups × p: where an effect is exactly its parent's, and not zero
    tiers_ : the standardised coefficients that the penalty sees: (β, α), then γ
    n_components_, lams_, mdsp_lam_, concavity_ : what was used
    n_copies_ : the number of rows that were left out as copies of others
    objective_, bic_, stationarity_, converged_, n_iter_ : of the final fit
    evidence_, starts_, tuning_ : DataFrames of the counts, starts and penalties that were tried
    """

    def __init__(
        self,
        n_components: Any = "auto",
        *,
        noise: Literal["auto", "gaussian", "t"] = "auto",
        variances: Literal["auto", "equal", "separate"] = "auto",
        unpenalised: Any = None,
        penalty: Shape = "mcp",
        lams: Sequence[float] | None = None,
        concavity: float | None = None,
        mdsp: bool | float | Literal["auto"] = "auto",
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
        self.noise = noise
        self.variances = variances
        self.unpenalised = unpenalised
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

    def fit(self, X: Any, y: ArrayLike) -> Self:
        for stale in ("coef_", "shared_"):
            self.__dict__.pop(stale, None)
        self._plan = plan = make_plan(self.get_params())
        setting = self._setting(*self._checked(X, y), plan)
        with task_stream(self.n_jobs, "Fitting mixtures", self.verbose) as stream:
            search = MixtureSearch(setting, plan, self._generator(), stream)
        self._store(search, setting)
        self.converged_ = self.stationarity_ <= self.tol
        for doubt in doubts(search, plan):
            warnings.warn(doubt, stacklevel=2)
        if not self.converged_:
            warn_about_convergence(
                f"EM stopped at a stationarity of {self.stationarity_:.2g}. Raise max_iter or tol."
            )
        return self

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31))

    def _checked(self, X: Any, y: ArrayLike) -> tuple[Floats, Floats]:
        self._encoding = Encoding(X)
        if self._encoding.values:
            validate_data(self, X, y, skip_check_array=True)
            matrix, response = check_X_y(self._encoding.matrix(X), y, y_numeric=True)
        else:
            matrix, response = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        return matrix, response.astype(np.float64)

    def _setting(self, X: Floats, y: Floats, plan: Plan) -> Setting:
        kept, most = without_copies(X, y), max(map(max, plan.n_components or [[1]]))
        self.n_copies_, self._noise = len(y) - len(kept), NoiseOptions(self.noise, self.variances)
        if len(kept) < 2 * most:
            copies = f" with {self.n_copies_} copies among them" if self.n_copies_ else ""
            raise ValueError(
                f"n_samples={len(y)}{copies} is too few for {most} component(s): each needs two."
            )
        if self.n_copies_:
            X, y = X[kept], y[kept]
        self._y_mean, self._y_sd = centre_and_scale(y, self._noise.is_robust)
        floor = rounding_variance(y) / self._y_sd**2 if self._noise.is_robust else 0.0
        variables = self._encoding.variables(self._variable_names, self.unpenalised)
        data = Data(X, self._standardised_y(y, len(y)), variables)
        return Setting(data, max(floor, self.variance_floor), self.solver, self._noise)

    def bootstrap(self, X: Any, y: ArrayLike, n_resamples: int = 100) -> Bootstrap:
        """Fit resamples of the training rows, with the same counts and a new search each.

        Returns two tables: how often each variable is strong, weak or absent, and how often each
        row stays in its component. It uses `n_jobs` processes, and `random_state`.
        """
        matrix = self._matrix(X)
        response, kept = self._training_rows(matrix, y)
        data = Data(matrix[kept], response[kept], self._penalty.variables)
        log_likelihood = posterior_of(self._state, data).log_likelihoods.sum()
        if not np.isclose(log_likelihood, self._log_likelihood):
            raise ValueError(
                "bootstrap needs the X and y of the rows that the model was fitted to."
            )
        plan = replace(self._plan, n_components=[[count] for count in self.n_components_])
        setting = Setting(data, self._variance_floor, self.solver, self._noise)
        original = Original(setting, plan, self._state)
        seeds = self._generator().integers(2**63, size=(check_count("n_resamples", n_resamples), 1))
        with task_stream(self.n_jobs, "Bootstrap", self.verbose, prefer="processes") as stream:
            refits = list(stream(refit, original, seeds.tolist()))
        rows = row_stability(self._state, refits, self._standardised_X(matrix), response)
        return Bootstrap(
            variable_frequencies(original, refits, self.column_names_),
            rows.set_axis(X.index) if isinstance(X, pd.DataFrame) else rows,
        )

    def _training_rows(self, X: Floats, y: ArrayLike) -> tuple[Floats, Indices]:
        """The standardised y, and the rows that were fitted."""
        return self._standardised_y(y, len(X)), without_copies(X, np.ravel(y).astype(np.float64))

    def certify(self, X: Any, y: ArrayLike) -> "Stationarity":
        """The objective and first-order conditions on the training data, by the reference."""
        from mrlr_cvx.mixture.proof import certify  # It loads cvxpy.

        matrix = self._matrix(X)
        response, kept = self._training_rows(matrix, y)
        rows = self._standardised_X(matrix[kept]), response[kept]
        return certify(*rows, self._state, self._penalty, self._variance_floor)

"""What a tuned classifier may claim, and the tables that show it."""

import numbers
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.evidence.claims import Evidence, split_table, supported_resolution
from mrlr_cvx.evidence.columns import Rows
from mrlr_cvx.evidence.weighing import weigh
from mrlr_cvx.hierarchy.resolution import strongest_first
from mrlr_cvx.inputs import as_floats, check_array
from mrlr_cvx.models.estimator import MultiresolutionEstimator
from mrlr_cvx.models.parts import Part, Training
from mrlr_cvx.models.resampling import FEWEST_GROUPS


class TestedEstimator(MultiresolutionEstimator):
    false_split_rate: float | None
    resamples: int
    evidence_: Evidence | None

    def _checked_rate(self) -> float | None:
        rate = self.false_split_rate
        if rate is not None and not (isinstance(rate, numbers.Real) and 0 < rate < 1):
            raise ValueError(
                "false_split_rate must be between 0 and 1, such as 0.1, or None for no tests, "
                f"not {rate!r}."
            )
        return rate

    def _codes(self, groups: Any, n_rows: int) -> Indices | None:
        if groups is None:
            return None
        codes, names = pd.factorize(self._label_per_row(groups, n_rows, "groups"))
        if (codes < 0).any():
            raise ValueError(f"The group of row {codes.argmin()} is missing. Give each row one.")
        if self.resamples and len(names) < FEWEST_GROUPS:
            raise ValueError(
                f"Resampling takes half of the groups, so it needs {FEWEST_GROUPS} or more, "
                f"and there are {len(names)}."
            )
        return np.asarray(codes)

    @staticmethod
    def _checked_covariates(covariates: ArrayLike | None, n_rows: int) -> Floats:
        if covariates is None:
            return np.zeros((n_rows, 0))
        given = as_floats("covariates", covariates)
        return check_array(
            "covariates", given[:, None] if given.ndim == 1 else given, (n_rows, None)
        )

    def _rows_to_test(
        self, training: Training, whole: Part, groups: Any, covariates: Any, untested: Any
    ) -> Rows:
        # Who has only a coarse label may depend on the features, so those rows say nothing here.
        is_out, n_rows = training.labels.is_coarse, len(training.weights)
        if untested is not None:
            is_out = is_out | (check_array("untested", untested, (n_rows,)) != 0)
        kept, codes = whole.rows[~is_out[whole.rows]], self._codes(groups, n_rows)
        context = None if codes is None else codes[kept]
        covariates = self._checked_covariates(covariates, n_rows)[kept]
        return Rows(kept, training.labels.codes[kept], context, covariates)

    def _weigh(self, X: Any, training: Training, rows: Rows) -> Evidence:
        eligible = np.flatnonzero(np.isfinite(training.feature_weights))
        selected = np.flatnonzero(self.support_)
        return weigh(X, rows, eligible, selected, self.coef_.T[selected], training.sets)

    def _tested(self) -> tuple[Evidence, float]:
        check_is_fitted(self)
        if (rate := self._checked_rate()) is None or self.evidence_ is None:
            raise ValueError(
                "This model's splits were not tested. Fit it again, with a false split rate."
            )
        return self.evidence_, rate

    def feature_resolution(self, raw: bool = False) -> pd.DataFrame:
        """A row for each feature that is shown to matter, strongest first.

        strength : ‖βⱼ‖ per standard deviation of the feature
        splits : the sets inside which it is shown to tell classes apart
        undecided : the sets that the fit splits, without evidence enough
        fused_in : the sets that the fit does not split, which does not prove their classes alike
        resolution : "fine" if it splits every set, "mixed" if some, "coarse" if it is fused in all,
            and otherwise "undecided"
        highest_in, n_values : the classes with its largest coefficient, and its distinct ones
        p_adjusted : for the claim that it matters
        frequency : with `resamples`, the share of them in which it is shown to matter

        With `raw`, or with no `false_split_rate`, it is the fit's own pattern, untested.
        """
        if raw or self.false_split_rate is None:
            return super().feature_resolution()
        evidence, rate = self._tested()
        return strongest_first(
            supported_resolution(self._raw_resolution(), evidence, self.sets_, rate)
        )

    def split_evidence(self) -> pd.DataFrame:
        """A row for each selected feature and set. In each set, the supported splits come first.

        effect : ‖βⱼ[A] − mean‖ per standard deviation of the feature
        favours : the classes of the set that a high value speaks for
        p_adjusted, supported : the least `false_split_rate` at which the split would be reported,
            and whether it is
        evidence : "given the others" if the feature adds to the other features, "alone" if it
            only differs between the classes, or else "undecided" or "fused"
        frequency : with `resamples`, the share of them that report the split
        """
        evidence, rate = self._tested()
        rows = self.coef_.T[self.support_] * self.scale_[self.support_, None]
        classes = self.classes_.tolist()
        return split_table(rows, self.selected_features(), classes, self.sets_, evidence, rate)

"""The result of a tuned fit as a plain value, on its selected features alone."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from mrlr_cvx.arrays import Floats
from mrlr_cvx.evidence.claims import Evidence
from mrlr_cvx.hierarchy.sets import Hierarchy

if (
    TYPE_CHECKING
):  # Annotating cells needs neither scikit-learn nor numba, which are slow to import.
    from mrlr_cvx.models.classifier_cv import MultiresolutionClassifierCV

FIGURES = (
    "gamma", "lam", "objective", "gap", "kkt_residual", "converged", "n_iter", "model_size",
    "best_index",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class TunedFit:
    """The fields are the classifier's attributes of those names. `figures` holds the `FIGURES`."""

    hierarchy: Hierarchy
    classes: list[Any]
    rare_classes: list[Any]
    features: list[str]
    coef: Floats
    intercept: Floats
    scale: Floats
    figures: dict[str, Any]
    cv_results: pd.DataFrame
    evidence: Evidence | None
    false_split_rate: float | None

    @classmethod
    def of(cls, fitted: "MultiresolutionClassifierCV", features: Sequence[str]) -> Self:
        """`features` names every column that the classifier was fitted to."""
        selected = np.flatnonzero(fitted.support_)
        return cls(
            fitted.hierarchy_, fitted.classes_.tolist(), fitted.rare_classes_.tolist(),
            [features[j] for j in selected.tolist()], fitted.coef_[:, selected], fitted.intercept_,
            fitted.scale_[selected], {name: getattr(fitted, f"{name}_") for name in FIGURES},
            fitted.cv_results_, fitted.evidence_, fitted.false_split_rate,
        )  # fmt: skip

    @property
    def sets(self) -> dict[Hashable, list[int]]:
        return self.hierarchy.index_sets(self.classes)

    def as_classifier(self) -> "MultiresolutionClassifierCV":
        """For the plots, and for predicting from the selected features."""
        from mrlr_cvx.models.classifier_cv import MultiresolutionClassifierCV

        attributes = self.figures | {
            "hierarchy": self.hierarchy,
            "sets": self.sets,
            "classes": np.array(self.classes, dtype=object),
            "rare_classes": np.array(self.rare_classes, dtype=object),
            "feature_names_in": np.array(self.features, dtype=object),
            "n_features_in": len(self.features),
            "support": np.ones(len(self.features), dtype=bool),
            "coef": self.coef,
            "intercept": self.intercept,
            "scale": self.scale,
            "cv_results": self.cv_results,
            "evidence": self.evidence,
        }
        classifier = MultiresolutionClassifierCV(
            self.hierarchy, false_split_rate=self.false_split_rate
        )
        for name, value in attributes.items():
            setattr(classifier, f"{name}_", value)
        return classifier

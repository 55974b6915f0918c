"""How often a tuned fit to half of the rows makes each claim."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state
from tqdm import trange

from mrlr_cvx.arrays import Indices, Mask
from mrlr_cvx.evidence.claims import Evidence

FEWEST_GROUPS = 4


def with_frequencies(
    model: Any,
    evidence: Evidence,
    X: Any,
    y: Any,
    weights: Any,
    groups: Indices | None,
    others: dict[str, Any],
) -> Evidence:
    """Each half is tuned and tested afresh. The rows left out get no weight, so any `cv` works."""
    rng, counts = check_random_state(model.random_state), Counter[tuple[Hashable, ...]]()
    classes = np.unique(np.asarray(y), return_inverse=True)[1].ravel()
    refit = clone(model).set_params(resamples=0, store_cv_proba=False, verbose=False)
    for _ in trange(model.resamples, desc="Resampling", disable=not model.verbose, leave=False):
        refit.fit(X, y, weights * _half(classes, groups, weights > 0, rng), groups, **others)
        for feature, splits in refit.feature_resolution()["splits"].items():
            counts.update([(feature,), *((feature, name) for name in splits)])
    features = model.selected_features()
    splits = [[counts[feature, name] for name in model.sets_] for feature in features]
    return replace(
        evidence,
        matters_frequency=np.array([counts[feature,] for feature in features]) / model.resamples,
        splits_frequency=np.reshape(splits, evidence.splits.shape) / model.resamples,
    )


def _half(classes: Indices, groups: Indices | None, is_used: Mask, rng: Any) -> Mask:
    """Half of the groups, or with none, half of each class."""
    if groups is not None:
        present = np.unique(groups[is_used])
        return np.isin(groups, rng.permutation(present)[: (len(present) + 1) // 2])
    kept = np.zeros(len(classes), dtype=bool)
    for k in range(classes.max() + 1):
        rows = np.flatnonzero((classes == k) & is_used)
        kept[rng.permutation(rows)[: (len(rows) + 1) // 2]] = True
    return kept

"""What is known of each row's class: the class, its probabilities, or a set that holds it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from mrlr_cvx.arrays import Floats, Indices, Mask
from mrlr_cvx.inputs import as_floats, check_class_count, check_finite


@dataclass(frozen=True)
class Labels:
    """Row i has targets[codes[i]]: probabilities, or from `first_coarse` on, a set's 0/1 mask."""

    codes: Indices
    targets: Floats
    first_coarse: int

    @classmethod
    def from_masks(cls, codes: Indices, masks: Mask) -> Labels:
        """Row i is one of the classes that masks[codes[i]] marks."""
        n_classes, coarse = masks.shape[1], masks.sum(axis=1) > 1
        recoded = np.where(coarse, n_classes + np.cumsum(coarse) - 1, masks.argmax(axis=1))
        return cls(recoded[codes], np.vstack([np.eye(n_classes), masks[coarse]]), n_classes)

    @property
    def n_classes(self) -> int:
        return int(self.targets.shape[1])

    @property
    def is_coarse(self) -> Mask:
        return self.codes >= self.first_coarse

    @property
    def are_classes(self) -> bool:
        """Whether each code is a class's number."""
        known = self.targets[: self.first_coarse]
        is_identity = len(known) == self.n_classes and known.diagonal().min() == 1.0
        return is_identity and not self.is_coarse.any()

    def take(self, rows: Indices | Mask) -> Labels:
        return replace(self, codes=self.codes[rows])

    def known_weight(self, weights: Floats) -> Floats:
        """The weight of each class, leaving out the rows with coarse labels."""
        totals = np.bincount(self.codes, weights, len(self.targets))[: self.first_coarse]
        return np.asarray(np.einsum("m,mk", totals, self.targets[: self.first_coarse]))

    def class_shares(self, weights: Floats) -> Floats:
        """The probabilities of the intercept-only model, for weights that sum to 1."""
        known = self.known_weight(weights)
        if np.count_nonzero(known) < 2:
            raise ValueError(
                "y has only one class. Give rows, with positive weight, of two or more."
            )
        if not known.all():
            raise ValueError(
                f"Class {known.argmin()} has no rows of positive weight, so no minimiser exists: "
                "its intercept falls forever. Number the classes that occur 0 to K − 1."
            )
        masks = self.targets[self.first_coarse :]
        coarse = np.bincount(self.codes, weights, len(self.targets))[self.first_coarse :]
        shares: Floats = known / known.sum()
        for _ in range(100_000):  # EM: divide each set's rows among its classes, by their shares.
            before, shares = shares, known + shares * ((coarse / (masks @ shares)) @ masks)
            if np.abs(shares - before).max() <= 1e-16:
                break
        return shares


def check_labels(y: ArrayLike, n_rows: int) -> Labels:
    array = np.asarray(y)
    if array.dtype.kind not in "biuf":
        raise ValueError(
            "y must hold class numbers 0 to K − 1, or probabilities. "
            "For named classes, use MultiresolutionClassifier."
        )
    if array.ndim not in (1, 2) or len(array) != n_rows:
        raise ValueError(f"y has shape {array.shape}, but X has {n_rows} rows. Give a label each.")
    if array.ndim == 1:
        return _from_classes(as_floats("y", array))
    check_class_count(array.shape[1])
    if array.dtype.kind != "b":
        return _from_probabilities(array.astype(np.float64))
    if not array.any(axis=1).all():
        raise ValueError(f"Row {array.any(axis=1).argmin()} of y marks no class. Drop that row.")
    masks, codes = np.unique(array, axis=0, return_inverse=True)
    return Labels.from_masks(codes.ravel(), masks)


def _from_classes(y: Floats) -> Labels:
    check_finite("y", y)
    invalid = (y < 0) | (y != np.floor(y))
    if invalid.any():
        raise ValueError(
            f"y[{invalid.argmax()}] is {y[invalid.argmax()]:g}, but classes are numbered "
            "0 to K − 1. Drop rows that have no label."
        )
    n_classes = int(y.max()) + 1
    check_class_count(n_classes)
    return Labels(y.astype(np.int64), np.eye(n_classes), n_classes)


def _from_probabilities(Y: Floats) -> Labels:
    check_finite("y", Y)
    sums = Y.sum(axis=1, keepdims=True)
    if (Y < 0).any() or (np.abs(sums - 1) > 1e-5).any():
        raise ValueError(
            "A 2-D y holds probabilities, so each row must be non-negative and sum to 1. "
            "For class numbers, pass a 1-D y."
        )
    return Labels(np.arange(len(Y)), Y / sums, len(Y))

"""Telling when y is not in the hierarchy's terms.

Many of scikit-learn's wrappers replace each label by its place among the sorted labels, from 0,
and tell the estimator nothing. Only a list of every class can undo that.
"""

from collections.abc import Hashable, Iterable
from typing import Any

from numpy.typing import NDArray

from mrlr_cvx.hierarchy.sets import RENUMBERING, Hierarchy
from mrlr_cvx.messages import listing


def classes_behind(
    labels: NDArray[Any], categories: Iterable[Hashable], hierarchy: Hierarchy
) -> list[Any] | None:
    """The class that each number from 0 stands for, or None if y's labels stand for themselves.

    `labels` are the distinct values of y, sorted.
    """
    given: set[Any] = {*labels.tolist(), *categories}
    listed: set[Any] = set(hierarchy.listed)
    if len(listed) < len(hierarchy.classes):
        return None  # The members that are not listed have to occur in y, which shows its terms.
    if given <= listed or listed <= given:
        return None
    are_codes = labels.dtype.kind in "iu" and labels[0] >= 0
    spans_the_list = are_codes and labels[-1] == len(listed) - 1
    # Without a 0, numbers that are also listed are as likely to be the user's own.
    if spans_the_list and (0 in given or given.isdisjoint(listed)) and len(_kinds(listed)) == 1:
        classes = sorted(listed)
        if any(hierarchy.is_coarse(classes[code]) for code in labels):
            raise _mismatch(labels, hierarchy)
        return classes
    if _kinds(listed).isdisjoint(_kinds(given)) or (
        are_codes and _may_be_renumbered(given, listed)
    ):
        raise _mismatch(labels, hierarchy)
    return None


def _may_be_renumbered(codes: set[Any], listed: set[Any]) -> bool:
    """Whether the codes may be those of a y that lacks some listed classes, or has others."""
    if max(codes) < len(listed):
        return True
    # Listed classes that carry on y's own numbering are merely absent.
    return _counts_from_zero(codes) and not _counts_from_zero(codes | listed)


def _counts_from_zero(labels: set[Any]) -> bool:
    return labels == set(range(len(labels)))


def _kinds(labels: set[Any]) -> set[str]:
    return {"text" if isinstance(label, str) else "number" for label in labels}


def _mismatch(labels: NDArray[Any], hierarchy: Hierarchy) -> ValueError:
    return ValueError(
        f"y has the labels {listing(labels)}, which cannot be matched to the hierarchy's classes, "
        f"{listing(hierarchy.classes)}. {RENUMBERING} Then y must have no coarse labels, and no "
        "fold may lack the last class. One-vs-rest and one-vs-one cannot keep a hierarchy. "
        "If y is as you gave it, add its labels to classes=."
    )

"""A wrapper that renumbers y gets the same fit as by hand, or an error."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.model_selection import cross_val_predict
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier

from mrlr_cvx import Hierarchy, MultiresolutionClassifier, MultiresolutionClassifierCV

CODES = np.arange(80) % 4
X = np.random.default_rng(0).normal(size=(80, 5)) + 2.5 * np.eye(4, 5)[CODES]
TEXT = ["CD4", "CD8", "NK", "B"]
NAMES = [TEXT, [1, 2, 3, 4], [40, 10, 30, 20], [-1, 0, 1, 2], [1.0, 2.0, 5.0, 3.0], [0, 1, 2, 3]]


def classifier(hierarchy, **options):
    return MultiresolutionClassifier(hierarchy, 0.01, 0.1, tol=1e-9, **options)


def listed(names, **options):
    hierarchy = Hierarchy({"T": names[:2]}, weights={"T": 2.0}, classes=names)
    return classifier(hierarchy, **options), np.array(names)[CODES]


def halves(y):
    return [(np.arange(40), np.arange(40, len(y))), (np.arange(40, len(y)), np.arange(40))]


@pytest.mark.parametrize("method", ["predict_proba", "decision_function"])
@pytest.mark.parametrize("names", NAMES)
def test_cross_val_predict(names, method):
    model, y = listed(names, class_weight={names[2]: 3.0})
    by_hand = [getattr(model.fit(X[a], y[a]), method)(X[b]) for a, b in halves(y)]
    got = cross_val_predict(model, X, y, cv=halves(y), method=method)
    assert_allclose(got, np.vstack(by_hand[::-1]), atol=1e-6)


@pytest.mark.parametrize("names", NAMES[:2])
@pytest.mark.parametrize(
    ("wrap", "inner"),
    [
        (lambda m: VotingClassifier([("m", m)], voting="soft"), lambda w: w.estimators_[0]),
        (lambda m: StackingClassifier([("m", m)], cv=2), lambda w: w.estimators_[0]),
        (lambda m: BaggingClassifier(m, 1, bootstrap=False), lambda w: w.estimators_[0]),
        (
            lambda m: CalibratedClassifierCV(m, cv=2, ensemble=False),
            lambda w: w.calibrated_classifiers_[0].estimator,
        ),
    ],
)
def test_ensembles(names, wrap, inner):
    model, y = listed(names)
    wrapper = wrap(model).fit(X, y)
    assert_allclose(inner(wrapper).coef_, model.fit(X, y).coef_, atol=1e-6)
    assert wrapper.score(X, y) > 0.8


def test_the_tuned_classifier_with_a_hierarchy_from_a_table():
    table = pd.DataFrame({"lineage": ["T", "T", "NK", "B"], "type": TEXT}).iloc[CODES]
    model = MultiresolutionClassifierCV(Hierarchy.from_table(table), gammas=5, lams=[0.1], cv=2)
    [inner] = VotingClassifier([("m", model)]).fit(X, table["type"]).estimators_
    model.fit(X, table["type"])
    assert_allclose(inner.coef_, model.coef_, atol=1e-6)
    assert inner.sets_ == model.sets_
    assert (model.classes_[inner.refine(X, ["T"] * 80)] == model.refine(X, ["T"] * 80)).all()
    assert inner.score(X, model.classes_.searchsorted(table["type"])) == model.score(X, table.type)


@pytest.mark.parametrize("lacking", TEXT)
def test_a_bag_or_a_fold_that_lacks_a_class(lacking):
    model, y = listed(TEXT)
    codes, kept = np.unique(y, return_inverse=True)[1], y != lacking
    by_hand = model.fit(X[kept], y[kept]).coef_
    assert_allclose(model.fit(X, codes, 1.0 * kept).coef_, by_hand, atol=1e-6)
    if lacking == max(TEXT):  # The codes are then those of data that lack any one class.
        with pytest.raises(ValueError, match="no fold may lack the last class"):
            model.fit(X[kept], codes[kept])
    else:
        assert_allclose(model.fit(X[kept], codes[kept]).coef_, by_hand, atol=1e-6)


@pytest.mark.parametrize(
    ("hierarchy", "labels"),
    [
        ({"T": TEXT[:2]}, TEXT),
        ({"A": [1, 2], "B": [3, 4]}, [1, 2, 3, 4]),
        (Hierarchy({"T": TEXT[:2]}, classes=TEXT[:2]), TEXT),
        (Hierarchy({"A": [10, 20]}, classes=[10, 20]), [10, 20, 30, 40]),
        (Hierarchy({"T": TEXT[:2]}, classes=[*TEXT, "Absent"]), TEXT),
        (Hierarchy({"A": [1, 2]}, classes=range(1, 6)), [1, 2, 4, 5]),
        (Hierarchy({"T": TEXT[:2]}, classes=TEXT), [*TEXT, "T"]),
        (Hierarchy({"T": TEXT[:2]}, classes=[*TEXT, "T"]), [*TEXT, "T"]),
    ],
)
def test_what_cannot_be_matched_is_refused(hierarchy, labels):
    y = np.resize(labels, 80)
    classifier(hierarchy).fit(X, y)
    with pytest.raises(ValueError, match=r"renumber y.*classes="):
        VotingClassifier([("m", classifier(hierarchy))]).fit(X, y)


@pytest.mark.parametrize("names", NAMES[:3])
@pytest.mark.parametrize("wrap", [OneVsRestClassifier, OneVsOneClassifier])
def test_binary_problems_are_refused(names, wrap):
    model, y = listed(names)
    with pytest.raises(ValueError, match="cannot keep a hierarchy"):
        wrap(model).fit(X, y)


@pytest.mark.parametrize("y", [(CODES + 2).astype(str), 1 + CODES % 3], ids=["text", "either"])
def test_labels_that_only_resemble_the_listed_ones_are_refused(y):
    with pytest.raises(ValueError, match="cannot be matched"):
        listed([2, 3, 4, 5])[0].fit(X, y)


@pytest.mark.parametrize(
    ("members", "classes", "y", "wanted"),
    [
        ([1, 2], [], CODES, [1, 2]),
        ([1, 2, 3, 4], [4], CODES, [1, 2, 3]),
        ([0, 1, 9], [9], CODES, [0, 1]),
        ([3, 4], [3, 4], CODES, [3]),
        ([2, 4], range(6), CODES, [2]),
        ([1, 2], [1, 2, 3, 4], 1 + CODES % 3, [0, 1]),
        ([20, 50], [20, 50], 10 * CODES, [2]),
        ([1, 2], [1, 2, 3, 4], pd.Series(pd.Categorical(CODES, range(5))), [1, 2]),
    ],
)
def test_numbers_given_by_hand_mean_themselves(members, classes, y, wanted):
    assert classifier(Hierarchy({"A": members}, classes=classes)).fit(X, y).sets_ == {"A": wanted}

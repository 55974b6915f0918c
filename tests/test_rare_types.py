"""Neither the gene screen nor the quality filter loses a labelled type."""

import numpy as np
import pytest
from toy_cells import QUICK, accuracy, poisson_cells

from mrlr_cvx import MultiresolutionClassifier, cells


@pytest.fixture
def means():
    """Four large types with 60 markers each, and t4, which is t0 but for eight genes."""
    means = np.full((5, 400), 0.5)
    for k in range(4):
        means[k, 60 * k : 60 * k + 60] *= 8
    means[4] = means[0] * np.where(np.arange(400) >= 392, 10, 1)
    return means


@pytest.mark.parametrize("screen", ["between", "variable"])
@pytest.mark.parametrize("for_a_query", [False, True])
def test_a_rare_type_keeps_its_markers(means, screen, for_a_query):
    data = poisson_cells(means, np.r_[np.arange(600) % 4, [4] * 15])
    rare = poisson_cells(means, [4] * 50, seed=1)
    genes_of = rare if for_a_query else None
    model = cells.fit(data, "type", n_genes=100, screen=screen, genes_of=genes_of, **QUICK)
    assert accuracy(model.annotate(rare), rare) >= 0.9


@pytest.mark.parametrize("screen_by", ["share", "variance"])
def test_the_classifiers_screen_keeps_them_unless_told_otherwise(means, screen_by):
    y = np.r_[np.arange(600) % 4, [4] * 15]
    weights = np.where(np.arange(400) == 399, np.inf, 1.0)
    model = MultiresolutionClassifier(
        gamma=1e-3, screen=100, screen_by=screen_by, feature_weights=weights, tol=1e-2
    )
    is_offered = model.fit(poisson_cells(means, y).X, y).scale_ > 0
    assert (is_offered.sum(), is_offered[392:].tolist()) == (100, [True] * 7 + [False])


@pytest.fixture
def whole():
    means = np.random.default_rng(0).gamma(0.5, 0.3, (3, 5001))
    data = poisson_cells(means, np.arange(90) % 3)
    data.X, data.var_names = data.X.toarray(), ["MT-CO1", *data.var_names[1:]]
    return data


def test_the_filter_removes_poor_cells(whole):
    whole.X[:7, 0], whole.X[7:9, 100:] = 500, 0
    assert cells.fit(whole, "type", **QUICK).counts["of low quality"] == 9
    with pytest.raises(ValueError, match="--min-genes"):
        cells.fit(whole, "type", min_genes=2000)


def test_the_filter_spares_a_type_that_it_would_remove(whole):
    whole.X[0::3, 0], whole.X[1::3, 1000:], whole.X[2, 0] = 500, 0, 500
    with (
        pytest.warns(UserWarning, match="'t0' are 5% mitochondrial"),
        pytest.warns(UserWarning, match="'t1' have 200 genes or fewer"),
    ):
        model = cells.fit(whole, "type", **QUICK)
    assert (model.counts["used"], model.counts["of low quality"]) == (89, 1)

import matplotlib.pyplot as plt
import numpy as np
import pytest
from toy_cells import LABELS, toy_cells

from mrlr_cvx import Hierarchy, MultiresolutionClassifierCV, NestedMixtureRegression, cells, plots
from mrlr_cvx.hierarchy.resolution import is_fused
from mrlr_cvx.mixture import simulate


@pytest.fixture(autouse=True)
def render_and_close():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


@pytest.fixture
def model(small):
    return MultiresolutionClassifierCV(small[2], gammas=8, lams=[0.03, 0.06]).fit(*small[:2])


def texts(labels):
    return [label.get_text() for label in labels]


def test_classes_merge_along_the_path(model, small):
    ax = plots.plot_fusion_path(model, *small[:2], model.feature_resolution().index[0], [1e-4, 0.5])
    first, last = np.array([line.get_ydata() for line in ax.lines[:5]]).T
    assert (len(set(first)), len(set(last))) == (5, 2)


def test_fused_coefficients_are_coloured(model):
    ax = plots.plot_coefficients(model)
    features = [int(text) for text in texts(ax.get_yticklabels())]
    fused = is_fused(model.coef_.T[features], [[3, 4]])[:, 0]
    colours = ax.collections[0].get_array()[:, texts(ax.get_xticklabels()).index("4"), :3]
    assert 0 < fused.sum() < len(fused)
    assert (np.ptp(colours, axis=1) > 0).tolist() == fused.tolist()


def test_the_cv_surface_marks_the_choice(model):
    assert plots.plot_cv(model).lines[0].get_xdata() == [model.gamma_]


def test_convergence(small):
    gap, _, excess = (line.get_ydata() for line in plots.plot_convergence(*small, 0.02, 0.01).lines)
    assert gap[-1] <= 1e-10 < excess[0] <= gap[0]


def test_hierarchy_on_given_axes():
    _, ax = plt.subplots()
    assert plots.plot_hierarchy(Hierarchy({"A": ["$x^$", "B"], "B": ["y", "z"]}), ax) is ax
    assert texts(ax.get_yticklabels()) == ["y", "z", r"\$x^\$"]


def test_expression_by_type():
    data = toy_cells(100)
    ax = cells.fit(data, LABELS, gammas=5, lams=1, cv=2).plot_expression(data, "GENE9", "lineage")
    means = dict(
        zip(texts(ax.get_xticklabels()), (line.get_ydata()[0] for line in ax.lines), strict=True)
    )
    assert max(means, key=means.get) == "B"


def test_mixture_plots():
    drawn = simulate(random_state=7)
    model = NestedMixtureRegression().fit(drawn.X, drawn.y)
    assert plots.plot_mixture_coefficients(model).images[0].get_array().shape == (12, 6)
    bars = plots.plot_mixture_flow(model, drawn.X, drawn.y).patches
    assert sum(bar.get_height() for bar in bars) == pytest.approx(2 * 800)

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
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


def test_splits_are_coloured_by_their_evidence_and_fusions_are_grey(model):
    raw, shown = model.feature_resolution(raw=True), model.feature_resolution()
    ax = plots.plot_coefficients(model, list(raw.index))
    legend = ax.get_legend()
    handles = dict(zip(texts(legend.get_texts()), legend.legend_handles, strict=True))
    fused = is_fused(model.coef_.T[raw.index], [[3, 4]])[:, 0]
    grounds = ax.collections[0].get_array()[:, texts(ax.get_xticklabels()).index("4")]
    assert 0 < fused.sum() < len(fused)
    assert (np.ptp(grounds[:, :3], axis=1) == 0).tolist() == fused.tolist()
    for feature, ground in zip(raw.index[~fused], grounds[~fused], strict=True):
        verdict = "supported" if "set 2" in shown["splits"].get(feature, ()) else "undecided"
        assert tuple(ground) == handles[f"splits the set: {verdict}"].get_facecolor()
    assert len(ax.patches) == shown["splits"].map(len).sum() > 0

    largest = np.abs(model.coef_ * model.scale_).max()
    [text, *_] = [text for text in handles if text.endswith("per SD")]
    area = ax.collections[1].get_sizes().max() * float(text.split()[0]) / largest
    assert handles[text].get_markersize() ** 2 == pytest.approx(area)


def test_an_untested_split_is_not_called_supported(model):
    legend = plots.plot_coefficients(model.set_params(false_split_rate=None)).get_legend()
    assert [text for text in texts(legend.get_texts()) if ":" in text] == [
        "splits the set: untested"
    ]


def test_a_marker_has_its_share_as_area_and_its_mean_as_colour():
    means = pd.DataFrame([[3.0, 0.1], [0.2, 2.0]], ["a", "b"], ["x", "y"])
    ax = plots.plot_markers(means, pd.DataFrame([[1.0, 0.1], [0.25, 0.5]]))
    dots, key = ax.collections[0], ax.child_axes[0]
    area_of = dict(zip(texts(key.get_xticklabels()), key.collections[0].get_sizes(), strict=True))
    assert dots.get_offsets().tolist() == [[0, 0], [1, 0], [0, 1], [1, 1]]
    assert dots.get_array().tolist() == [3.0, 0.1, 0.2, 2.0]
    assert dots.get_sizes().tolist() == [area_of[text] for text in ("100", "10", "25", "50")]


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

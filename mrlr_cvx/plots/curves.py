"""Plots against a penalty or an iteration count."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from mrlr_cvx.functions import convergence_history
from mrlr_cvx.models.classifier import MultiresolutionClassifier
from mrlr_cvx.models.classifier_cv import MultiresolutionClassifierCV
from mrlr_cvx.penalties.checks import Sets
from mrlr_cvx.plots.canvas import axes, colours, label, room_for
from mrlr_cvx.plots.classes import feature_position


def plot_fusion_path(
    model: MultiresolutionClassifier | MultiresolutionClassifierCV,
    X: Any,
    y: ArrayLike,
    feature: Hashable,
    lams: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One feature's coefficients, refitted at the model's γ as λ grows, so that classes merge.

    Each class has the colour of the smallest set that holds it. The dotted line is the model's λ.
    """
    check_is_fitted(model)
    j, given = feature_position(model, feature), model.get_params(deep=False)
    tuned = isinstance(model, MultiresolutionClassifierCV)
    gamma, lam = (model.gamma_, model.lam_) if tuned else (model.gamma, model.lam)
    shared = given.keys() & MultiresolutionClassifier().get_params().keys()
    refit = MultiresolutionClassifier(**{name: given[name] for name in shared}).set_params(
        gamma=gamma
    )
    if isinstance(model, MultiresolutionClassifierCV):
        refit.set_params(feature_weights=model.feature_weights_, set_weights=model.set_weights_)
    lams = np.geomspace(1e-4, 0.5, 25) if lams is None else np.asarray(lams, dtype=float)
    curves = np.array([refit.set_params(lam=v, tol=1e-4).fit(X, y).coef_[:, j] for v in lams])

    by_size = sorted(model.sets_, key=lambda name: -len(model.sets_[name]))
    home = {k: name for name in by_size if len(model.sets_[name]) > 1 for k in model.sets_[name]}
    homes = [name for name in model.sets_ if name in home.values()]
    colour_of = dict(zip(homes, colours(len(homes)), strict=True))
    ax = axes(ax, 6.0 + room_for(homes), 4.0)
    handles = {}
    for k, curve in enumerate(curves.T):
        [handles[label(home.get(k, "in no set"))]] = ax.plot(
            lams, curve, color=colour_of.get(home.get(k), "0.6"), lw=1.3
        )
    if lams.min() <= lam <= lams.max():
        ax.axvline(lam, color="k", ls=":", lw=1)
    ax.set(
        xscale="log", xlabel="λ", ylabel="coefficient", title=f"{label(feature)}, γ = {gamma:.2g}"
    )
    ax.legend(handles.values(), handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def plot_cv(model: MultiresolutionClassifierCV, ax: Axes | None = None) -> Axes:
    """The held-out deviance over the grid, as its excess over the best. A star marks the choice.

    The rows of the reweighted rounds stand above those of the first search.
    """
    check_is_fitted(model, "cv_results_")
    results = model.cv_results_
    rounds = results["round"] if "round" in results else np.zeros(len(results))
    lams, row = np.unique(np.column_stack([rounds, results["lam"]]), axis=0, return_inverse=True)
    row = row.ravel()
    excess = 100 * (results["deviance"] / results["deviance"].min() - 1)
    ax = axes(ax, 7.0, 1.8 + 0.35 * len(lams))
    norm = LogNorm(0.1, 100, clip=True)
    # γ = 0 has no place on a log axis, so it stands just left of the others.
    least = results["gamma"].where(results["gamma"] > 0).fillna(1.0).min()
    gammas = results["gamma"].clip(lower=least / 3).to_numpy()
    for index in range(len(lams)):
        centres = np.log(gammas[row == index])
        half = -np.diff(centres) / 2 if len(centres) > 1 else np.array([0.2])
        edges = np.exp(
            [centres[0] + half[0], *(centres - np.resize([*half, half[-1]], len(centres)))]
        )
        cells = [excess[row == index].clip(lower=0.1)]
        mesh = ax.pcolormesh(edges, [index - 0.5, index + 0.5], cells, norm=norm, cmap="viridis")
    best = model.best_index_
    ax.plot(gammas[best], row[best], "*", mfc="w", mec="k", ms=15)
    ax.set_yticks(range(len(lams)), [f"round {r:g}: " * bool(r) + f"{v:.2g}" for r, v in lams])
    ax.set(xscale="log", xlabel="γ", ylabel="λ")
    ax.figure.colorbar(mesh, ax=ax, label="deviance above the best (%)", format="%g")
    return ax


def plot_convergence(
    X: Any, y: ArrayLike, sets: Sets, gamma: float, lam: float, ax: Axes | None = None
) -> Axes:
    """The gap, the KKT residual and the true excess of the fast solver, against its gradients."""
    history = convergence_history(X, y, sets, gamma, lam)
    work = np.cumsum([fit.n_iter for fit in history])
    curves = {
        "duality gap": [fit.gap for fit in history],
        "KKT residual": [fit.kkt_residual for fit in history],
        "excess over the last objective": [
            1 - history[-1].objective / f.objective for f in history
        ],
    }
    ax = axes(ax, 6.0, 4.0)
    for name, values in curves.items():
        visible = np.isfinite(values) & (np.array(values) > 1e-15)
        if visible.any():
            ax.semilogy(work[visible], np.array(values)[visible], ".-", label=name)
    ax.set(xlabel="gradients taken")
    ax.legend(frameon=False)
    return ax

"""Plots. Each draws on the matplotlib axes it is given, or on a new figure, and returns them."""

from mrlr_cvx.plots.classes import plot_confusion, plot_hierarchy
from mrlr_cvx.plots.coefficients import plot_coefficients
from mrlr_cvx.plots.curves import plot_convergence, plot_cv, plot_fusion_path
from mrlr_cvx.plots.expression import plot_expression
from mrlr_cvx.plots.markers import plot_markers
from mrlr_cvx.plots.mixtures import plot_mixture_coefficients, plot_mixture_flow

__all__ = [
    "plot_coefficients",
    "plot_confusion",
    "plot_convergence",
    "plot_cv",
    "plot_expression",
    "plot_fusion_path",
    "plot_hierarchy",
    "plot_markers",
    "plot_mixture_coefficients",
    "plot_mixture_flow",
]

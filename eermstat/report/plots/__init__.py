"""Plots of labelled numbers, in one style that colour-blind readers can tell apart.

Each function takes ``ax=None`` and returns the axes. None changes matplotlib's settings, and none reads
a name as mathematics. The name of a Series labels its axis.
"""

from eermstat.report.plots.checks import binned_residuals, calibration, effect, influence
from eermstat.report.plots.curves import (
    cv,
    e_star,
    fidelity_frontier,
    lines,
    survival,
    threshold,
    tree_path,
    weight_path,
)
from eermstat.report.plots.dendrograms import dendrogram
from eermstat.report.plots.estimates import weights
from eermstat.report.plots.points import predictions, residuals
from eermstat.report.plots.style import remark, stroke
from eermstat.report.plots.trade_offs import frontiers, risk_curve, trade_off
from eermstat.report.plots.trees import Node, tree

__all__ = [
    "Node",
    "binned_residuals",
    "calibration",
    "cv",
    "dendrogram",
    "e_star",
    "effect",
    "fidelity_frontier",
    "frontiers",
    "influence",
    "lines",
    "predictions",
    "remark",
    "residuals",
    "risk_curve",
    "stroke",
    "survival",
    "threshold",
    "trade_off",
    "tree",
    "tree_path",
    "weight_path",
    "weights",
]

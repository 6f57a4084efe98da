"""The page of a fit, on which the reader moves along the trade-off."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from eermstat.report.cells import format_value, one_line
from eermstat.report.pages.document import write
from eermstat.report.pages.pictures import Draw, picture
from eermstat.report.plots.scales import horizontal
from eermstat.report.plots.trade_offs import trade_off
from eermstat.report.summary import Summary

_MEANINGS = {
    "risk": ("Risk", "The average loss of a prediction. Lower is more accurate."),
    "entropy": ("Entropy", "How uncertain a prediction is to someone who knows the signal, in nats."),
    "explainability": ("Explainability", "How far the entropy lies below the ordinary fit's."),
    "cond_var": ("Conditional variance", "The variance of the predictions that the signal leaves open."),
    "signal_r2": ("Share anticipated", "How much of the predictions' variance the signal accounts for."),
    "e_star": ("E*", "Accuracy and explainability in one score. Higher is better."),
    "df_effective": ("Effective weights", "How many weights the model is still free to choose."),
    "lam": ("Penalty λ", "The price put on predictions that the signal does not anticipate."),
    "eta": ("Bound η", "The most entropy that is allowed."),
}


def fit_page(
    file: str | Path,
    *,
    summary: Summary,
    findings: Sequence[str],
    path: pd.DataFrame,
    weights: pd.DataFrame,
    fitted: int,
    plots: Mapping[str, Draw] | None = None,
    title: str = "",
) -> Path:
    """Write a fit's page.

    Parameters
    ----------
    file : str or path
        Where to write.
    summary : Summary
        Shown in full at the end.
    findings : sequence of str
        Plain sentences, shown first.
    path : pandas.DataFrame
        A row for each point of the trade-off, plain ERM first. It needs ``entropy`` and ``risk``.
    weights : pandas.DataFrame
        The same rows, with a column for each coefficient.
    fitted : int
        The position of the fit's own row.
    plots : mapping, optional
        Captions, each with a function that draws on the axes it is given.
    title : str, optional
        The heading, in place of the summary's.

    Returns
    -------
    pathlib.Path
        The file.

    Examples
    --------
    >>> import tempfile
    >>> path = pd.DataFrame({"entropy": [1.0, 0.0], "risk": [2.0, 5.0]})
    >>> parts = dict(summary=Summary("A fit", []), findings=[], weights=pd.DataFrame({"x": [2.0, 0.7]}))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit_page(f"{folder}/fit.html", path=path, fitted=1, **parts).name
    'fit.html'
    """
    points = list(zip(path["entropy"], path["risk"]))
    curve = picture(
        lambda ax: trade_off(path["entropy"], path["risk"], fit=points[fitted], erm=points[0], ax=ax)
    )
    place = horizontal(curve.ax, path["entropy"])
    data = {
        "fitted": int(fitted),
        "markers": [curve.position(float(place(entropy)), risk) for entropy, risk in points],
        "measures": _measures(path),
        "weights": [_weight(name, values) for name, values in weights.items()],
    }
    image = curve.tag("Risk against conditional entropy")
    return write(
        file, "fit", title=title, summary=summary, findings=findings, plots=plots, image=image, data=data
    )


def _measures(path: pd.DataFrame) -> list[dict[str, object]]:
    known = {name: meaning for name, meaning in _MEANINGS.items() if name in path}
    meanings = known | {name: (one_line(name), "") for name in path if name not in known}
    if "eta" in path and path["eta"].equals(path["entropy"]):
        del meanings["eta"]
    return [
        {"label": label, "meaning": meaning, "cells": _cells(path[name])}
        for name, (label, meaning) in meanings.items()
    ]


def _weight(name: object, values: pd.Series) -> dict[str, object]:
    # Weights have different units, so each bar is drawn against its own weight's largest size.
    sizes = np.nan_to_num(values.to_numpy(dtype=float))
    bars = (sizes / (np.abs(sizes).max() or 1)).round(3)
    return {"label": one_line(name), "cells": _cells(values), "bars": bars.tolist()}


def _cells(values: pd.Series) -> list[str]:
    return [{"inf": "∞", "-inf": "−∞", "": "n/a"}.get(cell, cell) for cell in map(format_value, values)]

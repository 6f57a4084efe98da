"""How well a user could anticipate any model's predictions from a signal."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core.inference.entropy import corrected_entropy, entropy, entropy_interval
from eermstat.errors import DataError, EERMError
from eermstat.estimators.signal_model import SignalModel, regress_on
from eermstat.inputs import arguments
from eermstat.inputs.frames import as_table, check_order
from eermstat.inputs.schema import read_signal
from eermstat.trees import information
from eermstat.trees.branching import Branching
from eermstat.trees.rows import CodedTable

_MAX_CELLS = 10_000_000
_ROUNDING = 64 * np.finfo(float).eps  # a residual below this share of the predictions is none


@dataclass(frozen=True)
class Measurement:
    """What `measure` finds.

    Attributes
    ----------
    entropy : float
        On these rows: H(label | signal) for labels, and ln(cond_var) / 2 for numbers.
    unit : {"bits", "nats"}
        Bits for labels, and nats for numbers.
    corrected : float
        The entropy, less the flattery that comes of learning the signal's model from the same rows.
    conf_int : (float, float)
        An interval for the model's entropy on the population.
    cond_var, cond_var_conf_int : float, (float, float)
        The variance of the predictions given the signal; NaN for labels.
    explained : float
        The share of the predictions' variance, or of their entropy for labels, that the signal accounts for.
    nobs : int

    Examples
    --------
    >>> measure(["a", "b"] * 50, None)
    <Measurement of labels: entropy 1 bits, corrected 1 [0.987, 1]; the signal explains 0%>
    """

    entropy: float
    unit: str
    corrected: float
    conf_int: tuple[float, float]
    cond_var: float
    explained: float
    nobs: int

    @property
    def cond_var_conf_int(self) -> tuple[float, float]:
        low, high = np.exp(2 * np.array(self.conf_int)).tolist() if self.unit == "nats" else (np.nan, np.nan)
        return low, high

    def __repr__(self) -> str:
        interval = "corrected {:.3g} [{:.3g}, {:.3g}]".format(self.corrected, *self.conf_int)
        share = f"the signal explains {self.explained:.0%}"
        kind = "labels" if self.unit == "bits" else "numbers"
        return f"<Measurement of {kind}: entropy {self.entropy:.3g} {self.unit}, {interval}; {share}>"


def measure(
    predictions: Any,
    signal: Any,
    *,
    discrete: bool | None = None,
    signal_model: Any = None,
    bins: Any = None,
    alpha: float = 0.05,
) -> Measurement:
    """Measure any model's predictions against a user's signal. Use rows that the model was not fitted to.

    Parameters
    ----------
    predictions : array-like
        Numbers, labels, or a column of probabilities for each class. The variances of several columns are
        summed, but of two classes' probabilities only one counts, as in the Brier score.
    signal : array-like or None
        One or more columns, of numbers or categories, matched to the predictions by position.
    discrete : bool, optional
        Whether the predictions are labels. By default the dtype decides: floats are numbers, and one column of
        integers, booleans, categories or text holds labels.
    signal_model : regressor, optional
        For numbers: how the user reasons from the signal. By default, least squares.
    bins : optional
        For labels: how to cut a numeric signal, as in `eermstat.tree`.
    alpha : float
        The interval has coverage ``1 - alpha``.

    Examples
    --------
    >>> import eermstat as es
    >>> found = es.measure([1.5, 2.5, 5.5, 6.5], signal=["low", "low", "high", "high"])
    >>> found.cond_var, round(found.explained, 2)
    (0.25, 0.94)
    """
    alpha = arguments.share("alpha", alpha)
    if hasattr(predictions, "predict") or not hasattr(predictions, "__len__") or not len(predictions):
        raise DataError("measure takes a model's predictions for some rows, such as model.predict(X).")
    check_order(signal, predictions)
    frame = as_table(predictions, len(predictions), "predictions").infer_objects()
    numeric = all(dtype.kind in "fiub" for dtype in frame.dtypes)
    if frame.isna().any(axis=None) or numeric and np.isinf(frame.to_numpy(float)).any():
        raise DataError("some predictions are missing or infinite; leave those rows out, of the signal too.")
    signal = read_signal(as_table(signal, len(frame)))
    first = frame.iloc[:, 0]
    if discrete is None:
        discrete = not numeric or (frame.shape[1] == 1 and first.dtype.kind != "f")
    if discrete and frame.shape[1] > 1 or not discrete and not numeric:
        raise DataError("predictions must be one column of labels, or else columns of numbers.")
    if (signal_model if discrete else bins) is not None:
        kind = "labels" if discrete else "numbers"
        raise EERMError(f"signal_model is for numbers and bins for labels; these are {kind} (see discrete=).")
    if discrete:
        return _measure_labels(first, signal, bins, alpha)
    values = frame.to_numpy(float)
    values = values[:, 1:] if values.shape[1] == 2 and np.allclose(values.sum(axis=1), 1) else values
    return measure_numbers(values, regress_on(signal, signal_model, 0), alpha)


def measure_numbers(values: np.ndarray, regress: SignalModel, alpha: float = 0.05) -> Measurement:
    """H = ln(V) / 2, where V is the mean squared residual of ``values`` on the signal, summed over columns."""
    rows, total = len(values), values.var(axis=0).sum()
    squares = ((values - regress(values)) ** 2).sum(axis=1)
    rounding = (_ROUNDING * np.abs(values).max()) ** 2
    cond_var = float(squares.mean()) if squares.mean() > rounding else 0.0
    return Measurement(
        float(entropy(cond_var)),
        "nats",
        corrected_entropy(cond_var, rows, regress.rank),
        entropy_interval(cond_var, float((squares**2).mean()), rows, regress.rank, alpha),
        cond_var,
        float(1 - cond_var / total) if cond_var else 1.0,
        rows,
    )


def _measure_labels(labels: pd.Series, signal: pd.DataFrame, bins: Any, alpha: float) -> Measurement:
    codes, classes = pd.factorize(labels)
    branching, branch = Branching.learn(CodedTable.of(signal), bins)
    if len(classes) * len(branching) > _MAX_CELLS:
        raise DataError(
            f"{len(classes):,} labels by {len(branching):,} branches pass the limit of {_MAX_CELLS:,}."
        )
    table = information.tabulate(branch, codes, None, (len(branching), len(classes)))
    given = information.conditional_entropy(table)
    total = information.conditional_entropy(table.sum(axis=0, keepdims=True))
    interval = information.conditional_entropy_interval(table, alpha)
    corrected = min(given + information.miller_madow(table), interval[1])
    explained = 1 - given / total if total else 1.0
    return Measurement(given, "bits", corrected, interval, np.nan, explained, len(codes))

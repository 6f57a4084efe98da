"""The analytical risk curve of jointly Gaussian features, label and signal."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core.data.columns import Matrix, Vector
from eermstat.core.data.moments import Moments
from eermstat.core.geometry.canonical import Geometry, Layout
from eermstat.core.geometry.construction import canonical
from eermstat.core.inference.entropy import entropy
from eermstat.core.solve.exact_path import ExactPath
from eermstat.errors import DataError
from eermstat.inputs import arguments

COV_ERROR = 1e-8  # by which a correlation matrix may miss being symmetric and semidefinite
FAR_NATS = 100  # a bound this far below the knee is zero


@dataclass(frozen=True)
class CurveState:
    """The fields of an `ExactPath`, and the map ``base + coefs @ v`` to the weights."""

    names: list[Hashable]
    erm: Vector
    opacity: Vector
    floor: float
    base: Vector
    coefs: Matrix

    @classmethod
    def of(cls, geometry: Geometry, names: Sequence[Hashable]) -> "CurveState":
        erm, floor = geometry.least_squares
        base = np.where(geometry.aliased, np.nan, geometry.base)
        return cls(list(names), erm, geometry.opacity, floor, base, geometry.coefs)


class GaussianRiskCurve:
    """The least risk under each bound on the entropy, from moments alone.

    With one feature this is (28) to (30) of the EERM paper. At a sample's own moments, with divisor m, it is the
    training risk of that sample's path.

    Parameters
    ----------
    cov : DataFrame
        The covariance matrix, labelled by variable.
    mean : Series or dict, optional
        The means, which matter only to the intercept. The default is zero.
    x, y, u : names
        The features, the label and the signal. A variable may have more than one role.

    Examples
    --------
    >>> import eermstat as es, pandas as pd
    >>> names = ["x", "y", "u"]
    >>> cov = pd.DataFrame([[1, 1, 0], [1, 2, 0], [0, 0, 1]], names, names)
    >>> curve = es.GaussianRiskCurve(cov, x=["x"], y="y", u=["u"])
    >>> round(curve(0.5), 6), round(curve(-float("inf")), 6)
    (1.0, 2.0)
    """

    def __init__(self, cov: Any, mean: Any = None, *, x: Any, y: Hashable, u: Any) -> None:
        x, u = ([each] if np.ndim(each) == 0 else list(each) for each in (x, u))
        names = list(dict.fromkeys([*x, *u, y]))
        matrix, centre = _moments(cov, mean, names)
        gram = np.pad(matrix, (1, 0))
        gram[0, 0] = 1.0
        features, signal = (np.array([0, *(1 + names.index(each) for each in part)]) for part in (x, u))
        layout = Layout(np.r_[0, centre], len(gram), features, (signal,), 1 + names.index(y))
        self._state = CurveState.of(canonical(Moments(gram, 1.0), layout, shifts=True), ["Intercept", *x])

    @classmethod
    def of(cls, state: CurveState) -> "GaussianRiskCurve":
        curve = cls.__new__(cls)
        curve._state = state
        return curve

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_curve, (vars(self._state),)

    def __repr__(self) -> str:
        return (
            f"<GaussianRiskCurve: risk from {self(np.inf):.4g} to {self(-np.inf):.4g}, knee {self.knee:.4g}>"
        )

    @property
    def _path(self) -> ExactPath:
        return ExactPath(self._state.erm, self._state.opacity, self._state.floor)

    @property
    def knee(self) -> float:
        """Plain ERM's entropy: no larger bound binds."""
        return float(entropy(self._path.cond_var(0.0)))

    def lam(self, eta: Any) -> Any:
        """The multiplier of the bound ``eta``: a number for a number, and an array for a sequence."""
        etas, path = arguments.numbers("eta", eta), self._path
        bounds = np.exp(2 * np.minimum(etas, self.knee + 1)) * (etas > self.knee - FAR_NATS)
        found = np.array([path.lam_for_bound(bound) for bound in np.atleast_1d(bounds)])
        return found if etas.ndim else float(found[0])

    def __call__(self, eta: Any) -> Any:
        """The least risk with an entropy of at most ``eta``."""
        risk = self._path.floor + self._path.excess(self.lam(eta))
        return risk if np.ndim(risk) else float(risk)

    def params(self, eta: Any) -> Any:
        """The weights that attain it: a Series for a number, and a row for each entry of a sequence."""
        state = self._state
        values = state.base + self._path.shrink(self.lam(eta)) @ state.coefs.T
        if values.ndim == 1:
            return pd.Series(values, state.names)
        return pd.DataFrame(values, pd.Index(eta, name="eta"), state.names)

    def grid(self, n: int = 60, reaching: float = np.inf) -> Vector:
        """Bounds from well below the knee, and below ``reaching``, to just above it."""
        knee = self.knee if np.isfinite(self.knee) else 0.0
        return np.linspace(min(knee - 4, reaching - 0.5 if np.isfinite(reaching) else knee), knee + 0.5, n)

    def plot(self, eta: Any = None, *, ax: Any = None) -> Any:
        """The risk against the bound."""
        from eermstat.report import plots

        eta = self.grid() if eta is None else arguments.numbers("eta", eta)
        return plots.risk_curve(eta, self(eta), knee=self.knee, ax=ax)


def restore_curve(state: dict[str, Any]) -> GaussianRiskCurve:
    """Pickles name this function, so it must keep its name and its module."""
    return GaussianRiskCurve.of(CurveState(**state))


def _moments(cov: Any, mean: Any, names: list[Hashable]) -> tuple[Matrix, Vector]:
    if not isinstance(cov, pd.DataFrame):
        raise DataError("cov must be a DataFrame labelled by variable, such as data.cov() gives.")
    mean = pd.Series(0.0, names) if mean is None else pd.Series(mean)
    for what, labels in (("cov", cov.index.intersection(cov.columns)), ("mean", mean.index)):
        if absent := [name for name in names if name not in labels]:
            raise DataError(f"{what} has no entry for {absent[0]!r}; its labels are {list(labels)}.")
    matrix, centre = cov.loc[names, names].to_numpy(float), mean.loc[names].to_numpy(float)
    if not (np.isfinite(matrix).all() and np.isfinite(centre).all()):
        raise DataError("cov and mean must be finite.")
    scale = np.sqrt(np.abs(np.diag(matrix))) + (np.diag(matrix) == 0)
    correlation = matrix / scale / scale[:, None]
    if (
        np.abs(correlation - correlation.T).max() > COV_ERROR
        or np.linalg.eigvalsh(correlation)[0] < -COV_ERROR
    ):
        raise DataError("cov is no covariance matrix: it must be symmetric and positive semidefinite.")
    return matrix, centre

"""What ``model.fit()`` returns."""

from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.linear import arguments, stored
from eermstat.linear.prediction import Intervals, Prediction, Predictor, by_user, evaluate
from eermstat.linear.tradeoff import TradeOff


class Results(TradeOff):
    """A certified fit.

    A pickle holds every figure, and a few numbers for each row, but not the data. `remove_data` drops those too.

    Examples
    --------
    >>> import eermstat as es
    >>> from sklearn.datasets import load_diabetes
    >>> data = load_diabetes(as_frame=True, scaled=False).frame
    >>> res = es.eerm("target ~ bmi + bp | bmi", data[:400]).fit(eta=2)
    >>> round(res.entropy, 6), res.predict(data[400:]).shape
    (2.0, (42,))
    """

    def __repr__(self) -> str:
        entropies = ", ".join(f"{each:.4g}" for each in np.atleast_1d(self.entropy))
        return (
            f"<EERM results: {self.model.formula}, risk {self.risk:.4g}, entropy {entropies}; see .summary()>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return stored.restore, (stored.state_of(self._fit),)

    def remove_data(self) -> None:
        """Forget the rows, and every figure for a single row. Predictions and the summary still work."""
        self._fit = stored.stand_in(stored.state_of(self._fit, by_row=False))

    @property
    def model(self) -> Any:
        """The model; after unpickling, only its formula and names."""
        return self._fit.model

    @property
    def fittedvalues(self) -> Any:
        """The predictions for the rows used, on the response's scale."""
        return self._fit.column("fitted")

    @property
    def resid(self) -> Any:
        """The response less `fittedvalues`."""
        return self._fit.column("resid")

    resid_response = resid

    @property
    def resid_deviance(self) -> Any:
        """The signed square root of each row's weighted loss."""
        return self._fit.column("resid_deviance")

    @property
    def resid_pearson(self) -> Any:
        """`resid` over the square root of the family's variance function, weighted."""
        return self._fit.column("resid_pearson")

    @property
    def leverage(self) -> Any:
        """The diagonal of the hat matrix, which sums to `df_effective`."""
        return self._fit.column("leverage")

    def predict(self, new: Any = None, which: str = "mean") -> Any:
        """Predictions on the index of ``new``, with NaN where a feature is missing. The signal is not needed.

        ``which`` is "mean" for the response's scale, or "linear" for the link's.
        """
        linear = arguments.choice("which", which, ("mean", "linear")) == "linear"
        if new is None:
            return self._fit.column("linear" if linear else "fitted")
        predictor = Predictor(self._fit.point["origin"], self._fit.point["predictor"])
        return predictor.predict(self._fit.design.rows(new), None if linear else self._loss)

    def get_prediction(self, new: Any = None, weight: float | None = None) -> Prediction:
        """Predictions with their intervals. ``weight`` is that of a new response; by default, the mean weight."""
        fit, loss = self._fit, self._loss
        if loss.name == "hinge":
            raise EERMError(
                "hinge loss predicts a class, which has no interval. Use predict(which='linear')."
            )

        def predictor(each: Any) -> Predictor:
            return Predictor(each.point["origin"], each.point["predictor"], each.spread)

        erm, noise = None, 0.0
        if loss.name == "squared":
            erm, df = predictor(fit.erm), fit.erm.setup["df_resid"]
            noise = fit.erm.point["risk"] * self.nobs / df if df > 0 else np.nan
            if weight is not None:
                noise *= fit.setup["mean_weight"] / arguments.number("weight", weight, np.finfo(float).tiny)
        rows = fit.rows if new is None else fit.design.rows(new)
        return Prediction(rows, new is not None, Intervals(predictor(fit), loss, self._df, erm, noise))

    def evaluate(self, new: Any) -> pd.Series:
        """The risk, conditional variance and entropy on other rows, with the training `signal_params`."""
        point = self._fit.point
        predictor = Predictor(point["origin"], point["predictor"][:, None])
        found = evaluate(self._fit.design, self._loss, new, predictor, point["guesses"], point["unit"])
        return pd.Series({name: np.squeeze(value) for name, value in found.items()}, dtype=float)

    def glance(self) -> pd.DataFrame:
        """The fit's figures in one row."""
        names = ("lam", "eta", "cond_var", "typical_error", "entropy", "explainability", "signal_r2")
        row = {"nobs": self.nobs, "risk": self.risk, "rsquared": self.rsquared}
        row |= by_user(self._users, **{name: np.atleast_1d(getattr(self, name)) for name in names})
        row |= {"e_star": self.e_star, "df_effective": self.df_effective, "df_resid": self.df_resid}
        return pd.DataFrame(
            [row | {"cov_type": self.cov_type, "solver": self.kkt.solver, "kkt_ok": self.kkt.ok}]
        )

    def summary(self, alpha: float = 0.05) -> Any:
        """The fit on one screen. It prints as text, and has ``as_html``, ``as_latex`` and ``as_markdown``."""
        from eermstat.linear.summary import summarise

        return summarise(self, alpha)

    def plot(self, kind: str = "weights", *, ax: Any = None, **options: Any) -> Any:
        """Draw the fit, and return the axes.

        Parameters
        ----------
        kind : str
            "weights", with intervals, beside plain ERM's. "trade_off", "path" or "e_star", along the path with
            this fit marked. "risk_curve", the Gaussian curve; with ``new=``, beside the risk on those rows.
            "predictions", against the signal (``user=`` picks one of several). "residuals", "qq", "scale" or
            "leverage", the residual diagnostics. Weights are drawn for one standard deviation of their column,
            unless ``standardise=False``.
        """
        from eermstat.linear.figures import FIGURES

        return FIGURES[arguments.choice("kind", kind, FIGURES)](self, ax=ax, **options)

    def report(self, file: Any) -> Any:
        """Write one self-contained HTML page for a reader who does not code, and return its path."""
        from eermstat.linear.page import write_page

        return write_page(self, file)

    def rules(self, data: Any = None, max_rules: int | None = None, **options: Any) -> Any:
        """A few rules, in the data's own columns, that describe the predictions.

        ``data`` defaults to the training rows. A model of two classes is described by the class that it predicts,
        and any other by rules whose effects add up. ``options`` go to `eermstat.rules.Explainer`.
        """
        from eermstat.linear.explanation import summarise_in_rules

        return summarise_in_rules(self, data, max_rules, **options)

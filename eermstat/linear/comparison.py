"""``es.compare``: fits side by side."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core.inference.entropy import entropy, path_e_star
from eermstat.errors import EERMError
from eermstat.linear.fit.prediction import by_user
from eermstat.linear.present import wording
from eermstat.linear.results import Results
from eermstat.report import Note, Summary, Table

SAME_ROWS = 1e-10  # responses whose moments agree this closely, relative to their size, are the same


def compare(
    fits: Sequence[Results] | Mapping[str, Results], data: Any = None, *, names: Sequence[str] | None = None
) -> "Comparison":
    """Put fits side by side: different bounds, variants or signals.

    Parameters
    ----------
    fits : list of results, or dict of them by name
    data : DataFrame, optional
        Other rows, on which to add held-out figures.

    Examples
    --------
    >>> import eermstat as es
    >>> from sklearn.datasets import load_diabetes
    >>> data = load_diabetes(as_frame=True, scaled=False).frame
    >>> model = es.eerm("target ~ bmi + bp + s5 | bmi", data)
    >>> table = es.compare({"bmi": model.fit(), "age": model.update(". ~ . | age").fit()}).table
    >>> table["entropy"].idxmin()
    'bmi'
    """
    if isinstance(fits, Mapping):
        names, fits = list(fits) if names is None else names, list(fits.values())
    if isinstance(fits, Results) or not len(fits) or not all(isinstance(fit, Results) for fit in fits):
        raise EERMError("compare takes a list or a dict of results from es.eerm(...).fit().")
    names = [f"({at + 1})" for at in range(len(fits))] if names is None else [str(name) for name in names]
    if len(set(names)) != len(fits) or len(names) != len(fits):
        raise EERMError(f"names must hold {len(fits)} different names; got {names}.")
    return Comparison(dict(zip(names, fits)), data)


class Comparison:
    """Fits side by side. It prints as its `summary`.

    Attributes
    ----------
    params : DataFrame
        The weights, with a column for each fit.
    table : DataFrame
        A row for each fit. ``e_star`` is on the fit's own scale. ``e_star_common`` is on one scale for all, and so
        can rank signals: risk runs from the best plain ERM to the worst far end, and conditional variance is over
        the largest of plain ERM's. With several users, ``cond_var`` is their sum.
    flags : list of str
        The ways in which the fits are not comparable.
    """

    def __init__(self, fits: dict[str, Results], data: Any) -> None:
        self.fits = fits
        self.params = pd.concat({name: fit.params for name, fit in fits.items()}, axis=1, sort=False)
        differences = list(self._differences())
        self.flags = [text for text, _ in differences]
        self.table = pd.DataFrame([_row(fit, data) for fit in fits.values()], list(fits))
        common = np.nan if any(fatal for _, fatal in differences) else self._common_e_star()
        self.table.insert(list(self.table).index("e_star") + 1, "e_star_common", common)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def _common_e_star(self) -> Any:
        ends = pd.DataFrame([(*fit.record.ends, fit.record.knee.sum()) for fit in self.fits.values()])
        risk, cond_var = self.table["risk"].to_numpy(), self.table["cond_var"].to_numpy()
        return path_e_star(risk, cond_var, ends[0].min(), ends[2].max(), ends[1].max())

    def _differences(self) -> Iterator[tuple[str, bool]]:
        """Each way in which a fit differs from the first, and whether that leaves their risks on no one scale."""
        (base, first), *rest = self.fits.items()
        for name, fit in rest:
            ours, theirs = fit.record.setup, first.record.setup
            same_values = np.allclose(
                ours.response_moments, theirs.response_moments, 0, SAME_ROWS * ours.response_moments[1]
            )
            if fit.model.endog_names != first.model.endog_names:
                yield f"{name} has another response than {base}.", True
            elif fit.nobs != first.nobs or not same_values:
                yield (
                    f"{name} was fitted to other rows or weights than {base} ({fit.nobs:,} against {first.nobs:,}).",
                    True,
                )
            if ours.loss != theirs.loss:
                yield f"{name} has another loss than {base}, so their risks are on different scales.", True
            if changed := list(fit.params.index.symmetric_difference(first.params.index, sort=False)):
                yield f"{name} has other features than {base}: {', '.join(changed[:8])}.", False

    def summary(self) -> Summary:
        """The tables, as text, HTML, LaTeX or Markdown."""
        described = [
            (
                fit.model.formula,
                "; ".join([wording.loss(fit.record), wording.program(fit.record), *fit.record.setup.terms]),
            )
            for fit in self.fits.values()
        ]
        sections: list[Any] = [
            Table("", pd.DataFrame(described, list(self.fits), ["formula", "program"])),
            Table("Weights", self.params),
            Table("Trade-off", self.table.drop(columns="signal").astype(object).T),
        ]
        return Summary("EERM fits compared", sections + [Note(flag) for flag in self.flags])

    def plot(self, *, ax: Any = None) -> Any:
        """Each fit's frontier of risk against entropy, with the fit marked."""
        from eermstat.linear.present.figures import path_through
        from eermstat.report import plots

        curves = {name: path_through(fit.record)[0].table for name, fit in self.fits.items()}
        points = {name: (row["entropy"], row["risk"]) for name, row in self.table.iterrows()}
        return plots.frontiers(curves, fits=points, ax=ax)


def _row(fit: Results, data: Any) -> dict[str, Any]:
    cond_var, lam = float(np.sum(fit.cond_var)), np.unique(fit.lam)
    row = {
        "signal": " | ".join(fit.record.user_names),
        "nobs": fit.nobs,
        **by_user(fit.record.user_names, n_rated=fit.record.n_rated),
        "lam": lam[0] if len(lam) == 1 else np.nan,
    }
    row |= {"risk": fit.risk, "cond_var": cond_var, "typical_error": np.sqrt(cond_var)}
    row |= {"entropy": entropy(cond_var), "e_star": fit.e_star, "kept": fit.kept}
    row |= {"calibration_slope": fit.calibration_slope}
    row |= by_user(fit.record.user_names, following=fit.record.following, flattening=fit.record.flattening)
    if data is not None:
        found = fit.evaluate(data)
        held_out = found[found.index.str.startswith("cond_var")].sum(skipna=False)
        row |= {
            "held_out_nobs": int(found["nobs"]),
            "held_out_risk": found["risk"],
            **{f"held_out_{name}": int(count) for name, count in found.items() if name.startswith("n_rated")},
            "held_out_cond_var": held_out,
            "held_out_entropy": entropy(held_out),
        }
    return row | {"solver": fit.kkt.solver, "kkt_ok": fit.kkt.ok, "kkt_residual": fit.kkt.worst}

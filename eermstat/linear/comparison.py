"""``es.compare``: fits side by side."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core.inference.entropy import entropy, path_e_star
from eermstat.errors import EERMError
from eermstat.inputs import arguments, frames
from eermstat.linear.analysis.evaluation import evaluation
from eermstat.linear.analysis.held_out import HeldOut, clusters_in, on_data, on_folds
from eermstat.linear.analysis.paired import PairedDifference, paired
from eermstat.linear.analysis.scores import RowShares
from eermstat.linear.fit.prediction import by_user
from eermstat.linear.present import patterns, wording
from eermstat.linear.results import Results
from eermstat.linear.validation import row_splits
from eermstat.progress import track
from eermstat.report import Note, Summary, Table

# Those that `Comparison.differences` pairs. The first that all fits have, and agree on, is the one that is plotted.
ACCURACY = ("risk", "log_loss", "brier", "rmse", "mae", "auc", "concordance")
ANTICIPATION = ("anticipation_error", "guess_error")
SAME_ROWS = 1e-10  # responses whose moments agree this closely, relative to their size, are the same


def compare(
    fits: Sequence[Results] | Mapping[str, Results],
    data: Any = None,
    *,
    names: Sequence[str] | None = None,
    guess: Any = None,
    folds: Any = None,
    random_state: Any = None,
    progress: bool = True,
) -> "Comparison":
    """Put fits side by side: different bounds, variants, signals or losses.

    Parameters
    ----------
    fits : list of results, or dict of them by name
        Held-out differences are taken from the first.
    data : DataFrame, optional
        Other rows, on which to add held-out figures.
    guess : column name, or dict of them by the fit's name, optional
        A real person's guesses at the predictions in ``data``, as for `Results.evaluate`.
    folds : int, scikit-learn splitter, or iterable of (train, test) positions, optional
        In place of ``data``: cross-validate on the training rows, as `Model.cv` does. Each fit is made again on each
        fold with its own arguments, so a budget chooses lam afresh.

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
        names = list(fits) if names is None else names
        fits = list(fits.values())
    if isinstance(fits, Results) or not len(fits) or not all(isinstance(fit, Results) for fit in fits):
        raise EERMError("compare takes a list or a dict of results from es.eerm(...).fit().")
    names = [f"({at + 1})" for at in range(len(fits))] if names is None else [str(name) for name in names]
    if len(set(names)) != len(fits) or len(names) != len(fits):
        raise EERMError(f"names must hold {len(fits)} different names; got {names}.")
    if data is not None and folds is not None:
        raise EERMError("give data or folds, not both: each alone says which rows are held out.")
    if guess is not None and data is None:
        raise EERMError("guess names a column of data, so pass the rows that were guessed as data.")
    by_fit = isinstance(guess, Mapping) and bool(guess) and set(map(str, guess)) <= set(names)
    guesses = {str(name): each for name, each in guess.items()} if by_fit else dict.fromkeys(names, guess)
    data = None if data is None else frames.snapshot(frames.as_frame(data))
    return Comparison(dict(zip(names, fits)), data, guesses, folds, arguments.seed(random_state), progress)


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

    _data: Any = None  # a stored comparison has neither
    _folds: Any = None

    def __init__(
        self,
        fits: dict[str, Results],
        data: Any,
        guesses: dict[str, Any],
        folds: Any,
        seed: int,
        progress: bool,
    ) -> None:
        self.fits = fits
        self._data = data
        self._guesses = guesses
        self._folds = folds
        self._seed = seed
        self._progress = progress
        weights = {name: fit.record.named(fit.record.point.params) for name, fit in fits.items()}
        self.params = pd.concat(weights, axis=1, sort=False)
        differences = list(self._unlike())
        self.flags = [text for text, _ in differences]
        self.table = pd.DataFrame([_row(fit, self._figures(name)) for name, fit in fits.items()], list(fits))
        common = np.nan if any(fatal for _, fatal in differences) else self._common_e_star()
        self.table.insert(list(self.table).index("e_star") + 1, "e_star_common", common)

    def __repr__(self) -> str:
        return str(self.summary())

    def __getstate__(self) -> dict[str, Any]:
        """Every figure, but no rows."""
        state = vars(self) | {"_pairs": self._pairs}
        return {name: value for name, value in state.items() if name not in ("_data", "_folds", "_held_out")}

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def differences(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each fit less the first, in each held-out measure that they share, with a paired interval.

        The two are measured on the same ``nobs`` rows, which gives their ``baseline`` and ``value``. Errors allow for
        the model's ``groups``. They say how well these fits are told apart, and not how refitting would vary them.
        ``statistic`` is ``estimate / std_error``; for a root mean square, after Hall's transformation for skewness.
        """
        if self._data is None and self._folds is None and not self._pairs:
            raise EERMError("differences are in held-out figures, so pass data or folds to compare.")
        if not self._pairs:
            raise EERMError(
                "no other fit shares a response and a measure with the first, so there is no difference."
            )
        index = pd.MultiIndex.from_tuples(self._pairs, names=["fit", "measure"])
        return pd.DataFrame([found.figures(alpha) for found in self._pairs.values()], index)

    @cached_property
    def _pairs(self) -> dict[tuple[str, str], PairedDifference]:
        if self._data is None and self._folds is None:
            return {}
        base, *rest = self.fits
        clustered = next((fit for fit in self.fits.values() if fit.record.design.groups is not None), None)
        ways = [] if clustered is None else clusters_in(clustered.record, self._data)
        keys = [(name, measure) for name in rest for measure in self._shared([base, name])]
        found = {
            (name, measure): paired(measure, self._held_out[base], self._held_out[name], ways, self._seed)
            for name, measure in track(keys, "paired differences", self._progress)
        }
        return {key: each for key, each in found.items() if each.cases}

    def _shared(self, names: Sequence[str]) -> list[str]:
        """The held-out measures that mean the same for these fits."""
        first, *rest = (self.fits[name].record for name in names)
        if any(each.design.response.name != first.design.response.name for each in rest):
            return []
        one_risk = all(
            (e.setup.loss, e.design.exposure) == (first.setup.loss, first.design.exposure) for e in rest
        )
        known = self.table.loc[list(names)].filter(regex="^held_out_").dropna(axis=1)
        measures = [column.removeprefix("held_out_") for column in known]
        kinds = (*(ACCURACY if one_risk else ACCURACY[1:]), *ANTICIPATION)
        return [measure for kind in kinds for measure in measures if measure.partition(" | ")[0] == kind]

    @cached_property
    def _binary(self) -> dict[str, bool]:
        """Least squares on a response that another fit takes for a class is scored as a probability too."""
        responses = {fit.model.endog_names for fit in self.fits.values() if fit.record.outcome.is_binary}
        return {name: fit.model.endog_names in responses for name, fit in self.fits.items()}

    @cached_property
    def _held_out(self) -> dict[str, HeldOut]:
        fits = {name: fit.record for name, fit in self.fits.items()}
        if self._folds is None:
            return {
                n: on_data(fit, self._data, self._guesses.get(n), self._binary[n]) for n, fit in fits.items()
            }
        splits = self._splits()
        return {
            name: on_folds(
                fit, track(splits, f"cross-validation of {name}", self._progress), self._binary[name]
            )
            for name, fit in fits.items()
        }

    def _trainings(self) -> list[Any]:
        return [fit.record.training() for fit in self.fits.values()]

    def _splits(self) -> list[Any]:
        trainings = self._trainings()
        used = [frames.in_memory(each.rows.collect(_nothing, ["used"])).index for each in trainings]
        if not all(index.equals(used[0]) for index in used):
            raise EERMError(
                "cross-validation needs fits to the same rows, and these use other rows "
                f"({', '.join(f'{len(index):,}' for index in used)}). Drop the rows with gaps first, or pass data."
            )
        dealer = next((each for each in trainings if each.rows.n_groups is not None), trainings[0])
        splits = row_splits(dealer.optimiser, self._folds, self._seed)
        if not splits or np.sum([test for _, test in splits], axis=0).max() > 1:
            raise EERMError(
                "compare pairs each row's held-out figures, so folds must test no row more than once."
            )
        return splits

    def _figures(self, name: str) -> pd.Series | None:
        """A fit's held-out figures, under the names that `Results.evaluate` gives."""
        fit = self.fits[name].record
        if self._folds is None:
            return (
                None
                if self._data is None
                else evaluation(fit, self._data, self._guesses.get(name), self._binary[name])
            )
        found = self._held_out[name]
        counts = {"nobs": "risk"} | {
            m.replace("cond_var", "n_rated"): m for m in found.names if m.startswith("cond_var")
        }
        figures = {count: found.cases[found.counts_in(measure)].sum() for count, measure in counts.items()}
        order = ["risk", *RowShares.of(fit, self._binary[name]).outcome.measures, *found.names]
        return pd.Series(figures | {measure: found.value(measure) for measure in dict.fromkeys(order)})

    def _common_e_star(self) -> Any:
        ends = pd.DataFrame([(*fit.record.ends, fit.record.knee.sum()) for fit in self.fits.values()])
        risk = self.table["risk"].to_numpy()
        cond_var = self.table["cond_var"].to_numpy()
        return path_e_star(risk, cond_var, ends[0].min(), ends[2].max(), ends[1].max())

    def _unlike(self) -> Iterator[tuple[str, bool]]:
        """Each way in which a fit differs from the first, and whether that leaves their risks on no one scale."""
        (base, first), *rest = self.fits.items()
        for name, fit in rest:
            ours = fit.record.setup
            theirs = first.record.setup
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
            if changed := list(
                pd.Index(fit.record.names).symmetric_difference(first.record.names, sort=False)
            ):
                yield f"{name} has other features than {base}: {', '.join(changed[:8])}.", False

    def summary(self, alpha: float = 0.05, *, only: Any = None, drop: Any = None) -> Summary:
        """The tables, as text, HTML, LaTeX or Markdown. ``only`` and ``drop`` are as for `Results.summary`."""
        described = [
            (
                fit.model.formula,
                "; ".join([fit.record.outcome.title, wording.program(fit.record), *fit.record.setup.terms]),
            )
            for fit in self.fits.values()
        ]
        sections: list[Any] = [
            Table("", pd.DataFrame(described, list(self.fits), ["formula", "program"])),
            Table("Weights", self.params.loc[patterns.chosen(list(self.params.index), only, drop)]),
            Table("Trade-off", self.table.drop(columns="signal").astype(object).T),
        ]
        if self._pairs:
            ends = {"conf_low": f"[{alpha / 2:g}", "conf_high": f"{1 - alpha / 2:g}]"}
            columns = {"estimate": "difference", **ends, "p_value": "P", "nobs": "rows"}
            table = self.differences(alpha)[list(columns)].rename(columns=columns)
            title = f"Held-out differences from {next(iter(self.fits))}, with paired intervals"
            sections.append(Table(title, table, formats={"P": "p"}))
        return Summary("EERM fits compared", sections + [Note(flag) for flag in self.flags])

    def plot(self, *, held_out: bool = True, ax: Any = None) -> Any:
        """Each fit's frontier of risk against entropy, with the fit marked; on the ``held_out`` rows if there are any.

        Cross-validated and stored fits are points alone. So are fits of different losses, which are drawn by the
        first measure of accuracy that they share, against the anticipation error.
        """
        from eermstat.linear.present.figures import path_through
        from eermstat.report import plots

        held_out = arguments.flag("held_out", held_out) and "held_out_risk" in self.table
        x = "entropy"
        y = "risk"
        labels = {}
        if held_out:
            shared = [each for each in self._shared(list(self.fits)) if each in ACCURACY] or [y]
            x, y = ("entropy", y) if shared[0] == y else ("anticipation_error", shared[0])
            labels = {"xlabel": f"held-out {x.replace('_', ' ')}; lower is easier to anticipate"}
            x, y, labels["ylabel"] = f"held_out_{x}", f"held_out_{y}", f"held-out {y.replace('_', ' ')}"
            if self.table.reindex(columns=[x, y]).isna().any(axis=1).all():
                # The rows lack the response, or the signal.
                return self.plot(held_out=False, ax=ax)
        curves = {}
        for name, fit in self.fits.items():
            if fit.record.has_rows and (not held_out or (self._data is not None and y == "held_out_risk")):
                path = path_through(fit.record)[0]
                table = path.evaluate(self._data) if held_out else path.table
                cond_var = _total_cond_var(table.T) if held_out else table["cond_var"]
                curves[name] = pd.DataFrame(
                    {"risk": table["risk"], "entropy": entropy(cond_var.to_numpy(float))}
                )
        points = {name: (row[x], row[y]) for name, row in self.table.iterrows()}
        return plots.frontiers(curves, fits=points, ax=ax, **labels)


def _nothing(block: Any) -> Any:
    return np.zeros((block.dense.shape[1], 1))


def _total_cond_var(figures: Any) -> Any:
    """Over the users, whose figures are named in the index."""
    return figures[figures.index.str.startswith("cond_var")].sum(skipna=False)


def _row(fit: Results, held_out: pd.Series | None) -> dict[str, Any]:
    cond_var = float(np.sum(fit.cond_var))
    lam = np.unique(fit.lam)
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
    if held_out is not None:
        total = _total_cond_var(held_out)
        counts = held_out.index.str.match("nobs|n_rated|n_guessed")
        found = {name: int(count) for name, count in held_out[counts].items()}
        found |= held_out[~counts & ~held_out.index.str.match("cond_var|entropy")].to_dict()
        found |= {"cond_var": total, "entropy": entropy(total)}
        row |= {f"held_out_{name}": value for name, value in found.items()}
    return row | {"solver": fit.kkt.solver, "kkt_ok": fit.kkt.ok, "kkt_residual": fit.kkt.worst}

"""``model.strategies()``: the ways to lower a user's surprise, cross-validated side by side."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core.solve.forms import Lam
from eermstat.core.solve.optimiser import Optimiser
from eermstat.errors import EERMError
from eermstat.linear.analysis.held_out import HeldOut, on_folds
from eermstat.linear.comparison import ACCURACY, Comparison
from eermstat.linear.results import Results
from eermstat.linear.validation import row_splits
from eermstat.progress import track
from eermstat.report import Note, Summary, Table

ERM = "plain ERM"
CONSULT = "consult"
MOST_SHOWN = 3
LEGEND = (
    "The surprise is the typical error of the user's guess as a share of the predictions' spread, over plain ERM's. "
    "Kept is the share of plain ERM's gain over the null model. Both are held out, and each fold chooses its own "
    "inputs to show."
)


def strategies(model: Any, folds: Any, seed: int, progress: bool, terms: dict[str, Any]) -> "Strategies":
    if others := terms.keys() - {"l1", "l2"}:
        raise EERMError(f"strategies takes the penalties l1 and l2, and not {min(others)}.")
    fits = {
        ERM: model.fit(lam=0, progress=progress, **terms),
        "follow": model.fit(progress=progress, **terms),
    }
    flags = []
    for count in range(1, MOST_SHOWN + 1):
        fit = model.fit(show=count, progress=progress, **terms)
        if len(fit.shown) == count:
            fits[f"show {count}"] = fit
    rated = None
    try:
        consulting = model.consult(progress=progress, **terms)
    except EERMError as error:
        flags.append(f"Consulting is left out: {error}")
    else:
        fits[CONSULT] = consulting.fit(progress=progress)
        rated = consulting.consultation.rated
    splits = row_splits(fits[ERM].record.training().optimiser, folds, seed)
    return Strategies(fits, splits, rated, flags, seed, progress)


class Strategies(Comparison):
    """A `Comparison` whose fits are the strategies. ``rated`` marks the rows that consulting was fitted to."""

    def __init__(
        self,
        fits: dict[str, Results],
        splits: list[Any],
        rated: Any,
        flags: list[str],
        seed: int,
        progress: bool,
    ) -> None:
        self._rated = rated
        super().__init__(fits, None, {}, [list(map(_positions, pair)) for pair in splits], seed, progress)
        self.flags = flags
        variances = [sum(user.variance for user in fit.record.users) for fit in fits.values()]
        with np.errstate(all="ignore"):
            surprise = np.sqrt(self.table["held_out_cond_var"] / variances)
            gain = self._null_risk() - self.table["held_out_risk"]
        first = {
            "shown": [", ".join(map(str, fit.shown)) for fit in fits.values()],
            "surprise": (surprise / surprise[ERM]).round(12),
            "held_out_kept": gain / (gain[ERM] if gain[ERM] > 0 else np.nan),
        }
        self.table = pd.concat([pd.DataFrame(first), self.table], axis=1)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_rated": None}

    def summary(self, alpha: float = 0.05, *, only: Any = None, drop: Any = None) -> Summary:
        """A row for each strategy, with a paired interval for its held-out risk less plain ERM's."""
        measures = [name for name in self._shared(list(self.fits)) if name in ACCURACY]
        columns = {"shown": "shown", "surprise": "surprise", "held_out_kept": "kept"}
        columns |= {f"held_out_{name}": name for name in dict.fromkeys([*measures[:1], *measures[-1:]])}
        table = self.table[list(columns)].rename(columns=columns)
        sections: list[Any] = [Table("", table)]
        if measures:
            ends = {"conf_low": f"[{alpha / 2:g}", "conf_high": f"{1 - alpha / 2:g}]"}
            columns = {"estimate": "difference", **ends, "p_value": "P"}
            differences = self.differences(alpha).xs(measures[0], level="measure")[list(columns)]
            title = f"Held-out {measures[0]} less plain ERM's, with paired intervals"
            sections.append(Table(title, differences.rename(columns=columns), formats={"P": "p"}))
        title = f"Strategies for {self.fits[ERM].model.formula}"
        return Summary("EERM strategies", [*sections, Note(f"{title}. {LEGEND}"), *map(Note, self.flags)])

    @cached_property
    def _held_out(self) -> dict[str, HeldOut]:
        splits = self._splits()
        found = {}
        for name, fit in self.fits.items():
            own = [[uses[self._rated] for uses in pair] for pair in splits] if name == CONSULT else splits
            watched = track(own, f"cross-validation of {name}", self._progress)
            found[name] = on_folds(fit.record, watched, self._binary[name])
        if CONSULT in found:
            found[CONSULT] = _with_unrated(found[CONSULT], found[ERM], self._rated)
        return found

    def _trainings(self) -> list[Any]:
        return [self.fits[ERM].record.training()]

    def _unlike(self) -> Iterator[tuple[str, bool]]:
        """Consulting has other rows and features, so there is no common scale for E*."""
        yield "", CONSULT in self.fits

    def _null_risk(self) -> float:
        """The null model's, on the same folds: that of the far end for users who see only the known terms."""
        fit = self.fits[ERM].record
        training = fit.training()
        erm = training.optimiser
        setting = erm.setting
        signals = (np.union1d([0], setting.layout.known).astype(int),) * len(setting.users)
        setting = replace(setting, layout=replace(setting.layout, signals=signals))
        null = Optimiser.of(setting, erm.objective.sample, erm.moments)
        training = training._replace(optimiser=null, form=Lam(setting.everyone(np.inf)))
        return on_folds(fit, self._splits(), self._binary[ERM], training).value("risk")


def _positions(uses: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(uses)), uses.astype(int))


def _with_unrated(consulting: HeldOut, erm: HeldOut, rated: np.ndarray) -> HeldOut:
    """A row with no judgement is predicted by plain ERM."""

    def merged(own: np.ndarray, others: np.ndarray) -> np.ndarray:
        found = others.copy()
        found[:, rated] = own
        return found

    shares = {name: merged(own, erm.shares[name]) for name, own in consulting.shares.items()}
    table = None if erm.table is None or consulting.table is None else merged(consulting.table, erm.table)
    return replace(erm, shares=shares, table=table)

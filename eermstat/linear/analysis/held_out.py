"""Every row's share in a fit's measures, on rows that it was not fitted to: other data, or each fold in turn."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.data.sample import Batch, Sample
from eermstat.core.path.folds import fold_scorer, predictable, split, with_every_class
from eermstat.errors import EERMError
from eermstat.formula import Roles, Rows
from eermstat.inputs import frames
from eermstat.linear.analysis.evaluation import Guesses
from eermstat.linear.analysis.scores import RowShares, Shares, ratio
from eermstat.linear.fit.prediction import OtherRows, deciding
from eermstat.linear.fit.record import OWN_PROGRAM, Fit, Training
from eermstat.linear.validation import NOTHING_TO_TEST


@dataclass
class HeldOut:
    """Each array has a column for each row of the data, which is zero where a measure leaves the row out.

    ``statistics`` are the measures of the `RowShares.table`, and ``cases`` says how many each row stands for.
    """

    cases: Vector
    statistics: dict[str, Callable[[Matrix], float]]
    shares: Shares = field(default_factory=dict)
    table: Matrix | None = None

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*(self.statistics if self.table is not None else ()), *self.shares]))

    def rows(self, which: Any) -> "HeldOut":
        """The same, for some of the rows."""
        shares = {name: each[:, which] for name, each in self.shares.items()}
        return HeldOut(
            self.cases[which], self.statistics, shares, None if self.table is None else self.table[:, which]
        )

    def counts_in(self, name: str) -> Vector:
        """The rows that a measure uses."""
        return (self.shares[name][1] if name in self.shares else self._table[0]) > 0

    def value(self, name: str, kept: Any = 1.0) -> float:
        """A measure, in which this share of each row's cases is ``kept``."""
        kept = kept * self.counts_in(name)
        if name in self.shares:
            return float(ratio(name, self.shares[name][:, kept > 0] @ kept[kept > 0]))
        table = self._table[:, kept > 0]
        table[0], table[1] = table[0] * kept[kept > 0], np.round(table[1] * kept[kept > 0])
        return self.statistics[name](table) if table.size else np.nan

    def add(self, sample: Sample, shares: Callable[[Batch], Shares], places: Index | None = None) -> None:
        """``places`` has the position in the data of each of the sample's rows, unless they are the same."""
        for at, cases, found in sample.sum(
            lambda batch: [(batch.positions, batch.frequencies, shares(batch))]
        ):
            at = at if places is None else places[at]
            self.cases[at] = 1 if cases is None else cases
            for name, values in found.items():
                if name not in self.shares:
                    self.shares[name] = np.zeros((len(values), len(self.cases)))
                self.shares[name][:, at] = values

    def charge_infinity(self, which: Vector) -> None:
        """For rows among which one contradicts a prediction that was made with certainty."""
        for name in {"risk", "log_loss"} & set(self.shares):
            self.shares[name][0, which] = np.inf
        if "risk" in self.statistics:
            self.statistics = self.statistics | {"risk": lambda table: np.inf}

    @property
    def _table(self) -> Matrix:
        assert self.table is not None
        return self.table


def _answered(shares: RowShares, batch: Batch, fold: int = 0, losses: Any = None) -> Shares:
    table = {"table": shares.table(batch, fold)} if shares.outcome.statistics else {}
    return shares.errors(batch, losses) | table


def _finished(found: HeldOut) -> HeldOut:
    return replace(found, table=found.shares.pop("table", None))


def on_data(fit: Fit, data: Any, guess: Any, binary: bool) -> HeldOut:
    shares = RowShares.of(fit, binary)
    rows = OtherRows.of(fit.outcome, data, deciding(fit), guessed=guess is not None)
    used = _used(rows.seen)
    seen = rows.sample(rows.seen)
    found = HeldOut(np.ones(len(used)), shares.outcome.statistics)
    found.add(seen, shares.anticipation, np.flatnonzero(used))
    if guess is not None:
        found.add(seen, partial(Guesses.of(fit, rows.seen, guess).misses, shares), np.flatnonzero(used))
    if rows.answered is not None:
        places = np.flatnonzero(_used(rows.answered))
        found.add(rows.sample(rows.answered), partial(_answered, shares), places)
        if shares.scorer.farther is not None and np.isinf(shares.scorer.risk(rows.sample(rows.answered))[0]):
            found.charge_infinity(places)
    return _finished(found)


def _used(rows: Rows) -> Vector:
    marks = rows.collect(lambda block: np.ones((block.dense.shape[1], 1)), ["used"], pad=True)
    return frames.in_memory(marks)["used"].notna().to_numpy()


def on_folds(
    fit: Fit, splits: Iterable[Sequence[Vector]], binary: bool, training: Training | None = None
) -> HeldOut:
    """Each split counts how often each row trains, and is tested. The fit's form is solved again on each.

    Another ``training`` on the same rows may take the place of the fit's own.
    """
    if fit.setup.form == OWN_PROGRAM:
        raise EERMError(
            "a program of one's own cannot be fitted again to each fold. Compare it on other data."
        )
    training = training or fit.training()
    whole = RowShares.of(fit, binary)
    found = HeldOut(np.ones(training.rows.count), whole.outcome.statistics)
    for fold, (trains, tested) in enumerate(splits):
        rows = split(training.optimiser.objective.sample, trains, tested)
        rows = with_every_class(training.optimiser, rows)
        trained = training.optimiser.on(rows.train)
        solution = trained.solve(training.form.goal(trained))
        solution.kkt.demand()
        rows = predictable(trained, rows)
        if not rows.test.count:
            continue
        parts = solution.v, trained.settled(solution), trained.predictor(solution)
        scorer = fold_scorer(training.optimiser, trained, rows, *(each[..., None] for each in parts))
        shares = replace(whole, scorer=scorer)
        losses = scorer.loss.fold_losses(rows.test, scorer.origin, scorer.coefs, rows.train)
        found.add(rows.test, partial(_answered, shares, fold=fold, losses=losses))
        found.add(rows.test, shares.anticipation)
        if scorer.farther is not None and np.isinf(scorer.risk(rows.test, rows.train)[0]):
            found.charge_infinity(tested > 0)
    if not found.shares:
        raise EERMError(NOTHING_TO_TEST)
    return _finished(found)


def clusters_in(fit: Fit, data: Any) -> list[Index]:
    """For each way of clustering that the model has, each row's cluster: in ``data``, or else in the training rows.

    Where ``data`` lacks a label, the row is a cluster of its own.
    """
    names = list(Roles(groups=fit.design.groups).clusters)
    table = fit.training().rows.frame(names) if data is None else frames.as_frame(data)
    labels = frames.Header(table).labels
    found = []
    for name in (labels[str(name)] for name in names if str(name) in labels):
        codes = pd.factorize(frames.in_memory(table[[name]]).iloc[:, 0])[0]
        found.append(np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes))
    return found

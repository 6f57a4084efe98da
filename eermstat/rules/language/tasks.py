"""The three tasks: decisions that are classes, ranks or numbers.

Each task knows how its decisions are read, what an error costs, how a rule is measured and tested, and what its
fidelity is called. A task is also its own name, so ``summary.task == "ordinal"`` holds.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from eermstat.errors import DataError, EERMError
from eermstat.inputs.levels import Level, plain_scalar, sort_levels
from eermstat.report.prose import percent, rounded
from eermstat.rules.language.cells import NUMERIC, Floats, Ints, Mask, to_numbers
from eermstat.rules.language.decisions import agree, ranks
from eermstat.rules.language.measures import association, contrast, entropy, fisher, welch
from eermstat.rules.language.outcomes import Effect, Outcome

MAX_CLASSES = 100
MANY_VALUES = 20

ClassWeight = str | Mapping[Level, float] | None


class Losses(NamedTuple):
    """For each row: the loss of the rules, that of the best constant, and the unit that totals are divided by."""

    rules: Floats
    constant: Floats
    unit: Floats


def _row_weights(class_weight: ClassWeight, levels: Sequence[Level], actual: Ints) -> Floats:
    if class_weight is None:
        return np.ones(len(actual))
    if isinstance(class_weight, Mapping):
        return np.array([class_weight.get(level, 1.0) for level in levels])[actual]
    return 1 / np.bincount(actual)[actual]


class DecisionTask(str):
    """Decisions that are classes. The other two tasks override what differs for them."""

    numeric: ClassVar[bool] = False
    ordered: ClassVar[bool] = False
    # To search for, the usual one first.
    combinations: ClassVar[tuple[str, ...]] = ("first", "vote", "points")
    fidelity_name = "fidelity"
    fidelity_label = "Agreement"  # for a lay reader
    fidelity_is_share: ClassVar[bool] = True  # otherwise it is an error, and lower is better
    test_name = "Fisher's exact test"

    def check(self, decisions: pd.Series) -> None:
        """Refuse decisions that do not suit the task."""
        if (distinct := decisions.nunique()) > MAX_CLASSES:
            raise DataError(
                f"the decisions take {distinct} values, and the limit is {MAX_CLASSES} classes. "
                'Group them, or pass task="regression" if they are numbers.'
            )

    def levels(self, decisions: pd.Series, order: Sequence[Level] | None = None) -> list[Level]:
        """The classes, in the ``order`` given or declared, or else sorted."""
        if order is not None:
            return [plain_scalar(level) for level in order]
        if getattr(decisions.dtype, "ordered", False):
            return [plain_scalar(level) for level in decisions.cat.categories]
        return self._sorted([plain_scalar(level) for level in decisions.unique()])

    def _sorted(self, levels: list[Level]) -> list[Level]:
        return sort_levels(levels)

    def allows(self, outcome: Outcome) -> bool:
        """Whether a summary's rule can have this outcome."""
        return type(outcome) is not Effect

    def costs(self, n_classes: int) -> Floats:
        """What it costs to predict each class (a row) where each class (a column) is right."""
        return 1 - np.eye(n_classes)

    def deviance(self, mean_loss: float, n_classes: int) -> float:
        """Minus twice the log-likelihood for each row, where errors are binomial and fall evenly on the classes."""
        deviance = 2 * (entropy(mean_loss, 1 - mean_loss) + mean_loss * np.log(n_classes - 1))
        # Doing worse than chance must not count as information.
        return deviance if mean_loss <= 1 - 1 / n_classes else 4 * np.log(n_classes) - deviance

    def losses(
        self, predicted: pd.Series, decisions: pd.Series, levels: Sequence[Level], class_weight: ClassWeight
    ) -> Losses:
        seen = self.levels(decisions)
        if len(seen) > 1 and not any(agree(decisions, level).any() for level in levels):
            raise DataError(
                f"the decisions {seen[:5]} are none of the summary's outcomes {list(levels)[:5]}."
            )
        actual = ranks(decisions, seen)
        weights = _row_weights(class_weight, seen, actual)
        right = np.any([agree(predicted, level) & (actual == i) for i, level in enumerate(seen)], axis=0)
        commonest = np.bincount(actual, weights).argmax()
        return Losses(weights * ~right, weights * (actual != commonest), weights)

    def pseudo_gain(self, units: np.ndarray) -> float:
        """What one person adds to an interval, whom only the rules, or only the constant, get right."""
        return float(units @ units / units.sum())

    def response(self, decisions: pd.Series, outcome: Any) -> np.ndarray:
        """What a rule for ``outcome`` is measured against, in each row."""
        return agree(decisions, outcome)

    def describe(self, covered: Mask, response: np.ndarray) -> dict[str, float]:
        """A rule's measures, without a test."""
        return association(covered, response)

    def p_value(self, covered: Mask, response: np.ndarray) -> float:
        return fisher(covered, response) if len(covered) else np.nan

    def spell_fidelity(self, fidelity: float) -> str:
        return percent(fidelity, 1)

    def fidelity_in_words(self, fidelity: float, source: str) -> str:
        return f"the rules agree with {source} in {self.spell_fidelity(fidelity)}"

    def baseline_in_words(self, baseline: float) -> str:
        return f"Giving every case the same outcome would reach {self.spell_fidelity(baseline)}."


class Ranking(DecisionTask):
    """Decisions that are ordered classes. An error costs its distance in ranks."""

    ordered = True
    fidelity_name = "ordinal error"
    fidelity_label = "Steps off"
    fidelity_is_share = False

    def _sorted(self, levels: list[Level]) -> list[Level]:
        if any(isinstance(level, str) for level in levels):
            raise DataError(
                f"the order of the decisions {levels} is unknown; pass order=[lowest, ..., highest]."
            )
        return sort_levels(levels)

    def costs(self, n_classes: int) -> Floats:
        places = np.arange(n_classes, dtype=float)
        return np.abs(places - places[:, None])

    def deviance(self, mean_loss: float, n_classes: int) -> float:
        """Distances in ranks are geometric."""
        return 2 * (1 + mean_loss) * entropy(mean_loss, 1)

    def losses(
        self, predicted: pd.Series, decisions: pd.Series, levels: Sequence[Level], class_weight: ClassWeight
    ) -> Losses:
        actual = ranks(decisions, levels)
        weights = _row_weights(class_weight, levels, actual)
        totals = np.bincount(actual, weights)
        median = np.searchsorted(totals.cumsum(), totals.sum() / 2)
        distances = np.abs(ranks(predicted, levels) - actual)
        return Losses(weights * distances, weights * np.abs(median - actual), weights)

    def spell_fidelity(self, fidelity: float) -> str:
        return rounded(fidelity, 2)

    def fidelity_in_words(self, fidelity: float, source: str) -> str:
        return f"the rules are on average {self.spell_fidelity(fidelity)} steps from {source}"

    def baseline_in_words(self, baseline: float) -> str:
        return f"Giving every case the same outcome would be {self.spell_fidelity(baseline)} steps off."


class Regression(DecisionTask):
    """Decisions that are numbers. An error costs its square."""

    numeric = True
    ordered = True
    combinations = ("sum", "points")
    fidelity_name = "R-squared"
    fidelity_label = "Variation accounted for"
    test_name = "Welch's test"

    def check(self, decisions: pd.Series) -> None:
        to_numbers(decisions)

    def levels(self, decisions: pd.Series, order: Sequence[Level] | None = None) -> list[Level]:
        return []

    def allows(self, outcome: Outcome) -> bool:
        return not isinstance(outcome, str)

    def losses(
        self, predicted: pd.Series, decisions: pd.Series, levels: Sequence[Level], class_weight: ClassWeight
    ) -> Losses:
        values = to_numbers(decisions)
        spread = (values - values.mean()) ** 2 * (np.ptp(values) > 0)
        return Losses((values - to_numbers(predicted)) ** 2, spread, spread)

    def pseudo_gain(self, units: np.ndarray) -> float:
        return 0.0

    def response(self, decisions: pd.Series, outcome: Any) -> np.ndarray:
        return to_numbers(decisions)

    def describe(self, covered: Mask, response: np.ndarray) -> dict[str, float]:
        return contrast(covered, response)

    def p_value(self, covered: Mask, response: np.ndarray) -> float:
        return welch(covered, response)

    def fidelity_in_words(self, fidelity: float, source: str) -> str:
        share = self.spell_fidelity(fidelity) if fidelity > 0 else "none"
        return f"the rules account for {share} of the variation in the number"

    def baseline_in_words(self, baseline: float) -> str:
        return ""


CLASSIFICATION = DecisionTask("classification")
ORDINAL = Ranking("ordinal")
REGRESSION = Regression("regression")
TASKS: dict[str, DecisionTask] = {str(task): task for task in (CLASSIFICATION, ORDINAL, REGRESSION)}


def task_named(name: str) -> DecisionTask:
    if not isinstance(name, str) or name not in TASKS:
        raise EERMError(f"task must be one of {tuple(TASKS)}, but got {name!r}.")
    return TASKS[name]


def choose_task(decisions: pd.Series, name: str | None) -> DecisionTask:
    """The task of that ``name`` if the decisions suit it, and by default the one that they suggest."""
    task = None if name is None else task_named(name)
    distinct = decisions.nunique()
    numeric = pd.api.types.infer_dtype(decisions) in NUMERIC
    fractional = numeric and bool((to_numbers(decisions) % 1).any())
    doubtful = task is None or (not task.numeric and distinct > MANY_VALUES)
    if doubtful and fractional and decisions.between(0, 1).all():
        raise DataError(
            "the decisions lie between 0 and 1, like probabilities. Say where they are cut, as with "
            'threshold=0.5 or p >= 0.5, or pass task="regression" to explain the score.'
        )
    if task is None:
        ordered = getattr(decisions.dtype, "ordered", False)
        many = numeric and distinct > (2 if fractional else MANY_VALUES)
        task = ORDINAL if ordered else REGRESSION if many else CLASSIFICATION
    task.check(decisions)
    return task

"""The black box: asked in blocks, with its answers checked and counted, and its outcomes numbered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.inputs.arguments import number
from eermstat.inputs.frames import to_pandas
from eermstat.inputs.levels import Level
from eermstat.progress import track
from eermstat.rules.blackbox.derived import Derived
from eermstat.rules.blackbox.scorers import classes_of, is_booster, predictor, scorer
from eermstat.rules.blackbox.space import Space
from eermstat.rules.language.cells import Floats, Ints, is_sparse, to_numbers
from eermstat.rules.language.decisions import as_decisions, ordered_levels, ranks
from eermstat.rules.language.outcomes import Band, Outcome
from eermstat.rules.language.rounding import roundest

BLOCK = 20_000  # the most rows in one call
BANDS = 5  # into which local rules cut a numeric decision


class BlackBoxError(EERMError):
    """The black box raised, or answered a row in two ways, or the cap on queries is spent."""


def _form_of(data: Any) -> Callable[[Any], Any] | None:
    """What turns a frame into an array or a sparse matrix, if ``data`` is one."""
    if is_sparse(data):
        return type(data.tocsr())
    return np.array if isinstance(data, np.ndarray) else None


class BlackBox:
    """A function or a model, which must give one decision for each input.

    It is asked in the form of ``like``, the user's table. With a ``threshold``, the model gives a score, and
    the decision is whether that score reaches the threshold: a classifier's second class, or else True.
    """

    def __init__(self, model: Any, like: Any = None, threshold: float | None = None) -> None:
        self.model, self.queries, self._form = model, 0, _form_of(like)
        self.threshold = None if threshold is None else number("threshold", threshold)
        self.classes = classes_of(model)
        self.derived: list[Derived] | None = None  # the columns that an explainer recomputes in every query
        self._answer = predictor(model) if threshold is None else scorer(model)
        if not callable(self._answer):
            raise BlackBoxError(
                f"the black box must be a function or have a predict method, but got {type(model).__name__}. "
                "With decisions alone, use rules.summarize(data, decisions)."
            )
        if threshold is not None and hasattr(model, "predict_proba") and not 0 <= threshold <= 1:
            raise EERMError(f"threshold cuts a probability, so it must be from 0 to 1; got {threshold!r}.")

    @property
    def name(self) -> str | None:
        """The name of the model's class or function; of a pipeline, that of its last step."""
        model = self.model.steps[-1][1] if hasattr(self.model, "steps") else self.model
        name = getattr(model, "__name__", type(model).__name__)
        return name if name.isidentifier() else None

    def query(self, method: Callable[[Any], Any], inputs: Any) -> Any:
        """What a ``method`` of the model answers, with the inputs counted and its errors explained."""
        self.queries += len(inputs)
        try:
            return method(inputs if self._form is None else self._form(inputs))
        except Exception as error:
            raise BlackBoxError(
                f"the black box raised {type(error).__name__} on a batch of {len(inputs)} inputs: {error}. "
                "It must take a batch shaped like the data, in which values from different rows are combined."
            ) from error

    def _answers(self, inputs: Any) -> pd.Series:
        """One answer for each input: its score if there is a threshold, and otherwise its decision."""
        answer, index = self.query(self._answer, inputs), getattr(inputs, "index", None)
        width = answer.shape[1] if len(getattr(answer, "shape", ())) == 2 else 1
        if width > 1 and self.threshold is not None:
            if width > 2:
                raise BlackBoxError(
                    f"threshold needs one score for each row, but the black box gives {width}. Leave it "
                    "out, or pass a function that gives the score of the one class that it is for."
                )
            answer = pd.DataFrame(to_pandas(answer)).iloc[:, 1]
        elif width > 1 and is_booster(self.model):
            answer = np.array(self.classes or range(width))[np.argmax(answer, axis=1)]
        rows = index if isinstance(index, pd.RangeIndex) else len(inputs)
        return as_decisions(answer, rows, "the black box's answer")

    def scores(self, inputs: Any) -> Floats:
        """The numbers that the threshold cuts."""
        answers = self._answers(inputs)
        if answers.dtype.kind not in "fiu":
            raise BlackBoxError(
                f"threshold needs a score, but the black box gives decisions such as {answers.iloc[0]!r}. "
                "Leave it out, or pass a function that gives the score."
            )
        return to_numbers(answers)

    def decide(self, scores: Floats) -> pd.Series:
        """The decisions that the threshold makes of ``scores``."""
        classes = np.array(self.classes if len(self.classes) == 2 else [False, True])
        return as_decisions(classes[np.greater_equal(scores, self.threshold or 0).astype(int)], len(scores))

    def __call__(self, inputs: Any) -> pd.Series:
        return self._answers(inputs) if self.threshold is None else self.decide(self.scores(inputs))

    def ask(self, space: Space, rows: Ints, progress: bool = False) -> pd.Series:
        """The decisions for coded ``rows``."""
        starts = track(range(0, len(rows), BLOCK), "asking the black box", progress)
        blocks = [self(space.inputs(rows[start : start + BLOCK])) for start in starts]
        return pd.concat(blocks, ignore_index=True)


@dataclass(frozen=True)
class OutcomeScale:
    """The outcomes of local rules, numbered: the classes, or for regression a few bands of values."""

    task: str
    outcomes: list[Any]

    @classmethod
    def learn(cls, decisions: pd.Series, task: str, order: Sequence[Level] | None) -> "OutcomeScale":
        if task != "regression":
            return cls(task, ordered_levels(decisions, task, order))
        distinct, counts = np.unique(to_numbers(decisions), return_counts=True)
        share = counts.cumsum()[:-1] / counts.sum()
        windows = np.searchsorted(share, (np.arange(1, BANDS)[:, None] + [-0.2, 0.2]) / BANDS)
        edges = set()
        for first, last in windows.clip(max=len(share) - 1) if len(share) else ():
            # A band includes its lower edge, so the edge must lie above the last value of the band below.
            edges.add(roundest((distinct[first] + distinct[first + 1]) / 2, distinct[last + 1]))
        return cls(task, [Band(*ends) for ends in pairwise([-np.inf, *sorted(edges), np.inf])])

    def including(self, decisions: pd.Series) -> "OutcomeScale":
        """The scale with any class that it had not met."""
        new = [level for level in ordered_levels(decisions, "classification") if level not in self.outcomes]
        return OutcomeScale(self.task, self.outcomes + new)

    def values(self, decisions: pd.Series) -> Floats:
        """The decisions as numbers: themselves, or the numbers of their classes."""
        if self.task == "regression":
            return to_numbers(decisions)
        return ranks(decisions, self.outcomes).astype(float)

    def labels(self, values: Floats) -> Ints:
        """The number of each value's outcome."""
        if self.task == "regression":
            return np.searchsorted([band.high for band in self.outcomes], values, side="right")
        return values.astype(np.intp)

    def costs(self) -> Floats:
        """What it costs to predict each class (a row) for each of the `values` (a column)."""
        numbers = np.arange(len(self.outcomes))
        apart = np.abs(numbers - numbers[:, None])
        return (apart if self.task == "ordinal" else apart > 0).astype(float)

    def number(self, outcome: Outcome) -> int:
        """The number of a class, or of the band that holds a value."""
        if self.task == "regression" and isinstance(outcome, int | float):
            return int(self.labels(np.array([outcome]))[0])
        for place, known in enumerate(self.outcomes):
            if known == outcome or str(known) == str(outcome):
                return place
        raise EERMError(f"the outcome {outcome!r} is none of the black box's: {self.outcomes}.")

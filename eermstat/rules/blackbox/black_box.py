"""The black box: asked in blocks, with its answers checked and counted, and its outcomes numbered."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.inputs.arguments import number
from eermstat.inputs.frames import to_pandas
from eermstat.inputs.levels import Level, listing
from eermstat.progress import track
from eermstat.rules.blackbox.declarations import (
    as_estimator,
    declared_classes,
    declared_columns,
    declared_score,
    last_step,
)
from eermstat.rules.blackbox.derived import Derived
from eermstat.rules.blackbox.memory import Memory
from eermstat.rules.blackbox.reader import Reader
from eermstat.rules.blackbox.space import Space
from eermstat.rules.language.cells import Floats, Ints, is_sparse, to_numbers
from eermstat.rules.language.decisions import as_decisions, ranks
from eermstat.rules.language.outcomes import Band, Outcome
from eermstat.rules.language.rounding import roundest
from eermstat.rules.language.tasks import CLASSIFICATION, DecisionTask

BANDS = 5  # into which local rules cut a numeric decision


class BlackBoxError(EERMError):
    """The black box raised, or answered a row in two ways, or the cap on queries is spent."""


def _form_of(data: Any) -> Callable[[Any], Any] | None:
    """What turns a frame into an array or a sparse matrix, if ``data`` is one."""
    if is_sparse(data):
        return type(data.tocsr())
    return np.array if isinstance(data, np.ndarray) else None


def _name_of(model: Any) -> str | None:
    """The name of the model's class or function; of a pipeline, that of its last step."""
    model = last_step(model)
    name = getattr(model, "__name__", type(model).__name__)
    return name if name.isidentifier() else None


def _width(answer: Any) -> int:
    return answer.shape[1] if len(getattr(answer, "shape", ())) == 2 else 1


def _in_declared_order(inputs: Any, declared: list[str]) -> Any:
    """The columns that a model was trained on, in their order. Some libraries would read them by position."""
    if not declared or not isinstance(inputs, pd.DataFrame) or inputs.columns.inferred_type == "integer":
        return inputs
    if (given := inputs.columns.tolist()) == declared:
        return inputs
    labels = {str(label): label for label in given}
    labels = {
        name.replace(" ", "_"): label for name, label in labels.items()
    } | labels  # as LightGBM stores a name
    lacking = [name for name in declared if name not in labels]
    if not lacking:
        return inputs[[labels[name] for name in declared]]
    if inputs.shape[1] < len(declared):
        # A pipeline does not need the columns that it drops, and any other model says so itself.
        return inputs
    raise BlackBoxError(
        f"the black box was trained on columns that the data lack: {listing(lacking)}. The data have "
        f"{listing(list(inputs.columns))}. Give the columns the names that they had in training."
    )


class BlackBox:
    """A function or a model, which must give one decision for each input.

    It is asked in the form of ``like``, the user's table, with the columns in the order that the model declares.
    With a ``threshold``, or a cut-off of the model's own, the decision is whether the model's score reaches it:
    a classifier's positive class, or else True.

    With a ``reader``, the inputs are lists of its objects. Models of those are slow, so none is asked about twice.
    """

    def __init__(
        self, model: Any, like: Any = None, threshold: float | None = None, reader: Reader | None = None
    ) -> None:
        self.name = _name_of(model)
        self.model = as_estimator(model)
        self.classes = declared_classes(self.model)
        self.queries = 0
        self.derived: list[Derived] | None = None  # the columns that an explainer recomputes in every query
        self._form = _form_of(like) if reader is None else None
        self._reader = reader
        self.parts: Sequence[BlackBox] = ()  # those that it asks in turn, if it is made of others
        self._memories: dict[str, Memory] = {}  # for each method of the model
        self._columns = declared_columns(model)
        self._score = declared_score(self.model)
        self.threshold = self._score.cut_off if threshold is None else number("threshold", threshold)
        if not callable(self._score.method):
            raise BlackBoxError(
                f"the black box must be a function or have a predict method, but got {type(model).__name__}. "
                "With decisions alone, use rules.summarize(data, decisions)."
            )
        if threshold is not None and self._score.is_probability and not 0 <= threshold <= 1:
            raise EERMError(f"threshold cuts a probability, so it must be from 0 to 1; got {threshold!r}.")

    def query(self, method: Callable[[Any], Any], inputs: Any) -> Any:
        """What a ``method`` of the model answers, with the inputs counted and its errors explained."""
        reader = self._reader
        if reader is None:
            given = _in_declared_order(inputs, self._columns) if self._form is None else self._form(inputs)
            return self._put(method, given, len(inputs))

        def ask(new: Ints) -> pd.Series | pd.DataFrame:
            answer = self._put(method, reader.batch([inputs[place] for place in new]), len(new))
            if _width(answer) > 1 and len(answer) == len(new):
                return pd.DataFrame(np.asarray(to_pandas(answer)))
            return as_decisions(answer, pd.RangeIndex(len(new)), "the black box's answer")

        memory = self._memories.setdefault(getattr(method, "__name__", ""), Memory())
        answers = memory.recall(reader.fingerprints(inputs), ask)
        return answers.to_numpy() if isinstance(answers, pd.DataFrame) else answers

    @contextmanager
    def forgetting(self) -> Iterator[None]:
        """Within this, what the model has answered before is put to it again."""
        memories = {box: box._memories for box in (self, *self.parts)}
        for box in memories:
            box._memories = {}
        try:
            yield
        finally:
            for box, memory in memories.items():
                box._memories = memory

    def _put(self, method: Callable[[Any], Any], given: Any, n_inputs: int) -> Any:
        self.queries += n_inputs
        try:
            answer = method(given)
        except Exception as error:
            raise BlackBoxError(
                f"the black box raised {type(error).__name__} on a batch of {n_inputs} inputs: "
                f"{str(error).rstrip('.')}. "
                "It must take a batch shaped like the data, in which values from different rows are combined."
            ) from error
        return answer.detach().cpu() if hasattr(answer, "detach") else answer  # a network's tensor

    def _one_for_each(self, answer: Any, inputs: Any) -> pd.Series:
        if _width(answer) > 1 and hasattr(self.model, "predict") and not self.classes:
            raise BlackBoxError(
                f"the black box gives {_width(answer)} numbers for each row, and does not say that they are "
                "classes. Pass a function that gives the one number, or the decision, to be explained."
            )
        index = getattr(inputs, "index", None)
        rows = index if isinstance(index, pd.RangeIndex) else len(inputs)
        return as_decisions(answer, rows, "the black box's answer")

    def scores(self, inputs: Any) -> Floats:
        """The numbers that the threshold cuts."""
        answer = self.query(self._score.method, inputs)
        if _width(answer) > 1:
            table = pd.DataFrame(to_pandas(answer))
            are_chances = bool(self.classes) or np.allclose(table.sum(axis=1), 1, atol=1e-3)
            if _width(answer) > 2 or not are_chances:
                raise BlackBoxError(
                    f"threshold needs one score for each row, but the black box gives {_width(answer)}. "
                    "Pass a function that gives the one score that it is for."
                )
            answer = table.iloc[:, self._score.positive]
        elif self._score.positive == 0:  # a decision function is high for the second class
            answer = -answer
        answers = self._one_for_each(answer, inputs)
        if answers.dtype.kind not in "fiu":
            raise BlackBoxError(
                f"threshold needs a score, but the black box gives decisions such as {answers.iloc[0]!r}. "
                "Leave it out, or pass a function that gives the score."
            )
        return to_numbers(answers)

    @property
    def has_score(self) -> bool:
        """Whether there is one number behind each decision between two outcomes."""
        gives_one = len(self.classes) == 2 and self._score.method != getattr(
            self.model, "predict", self.model
        )
        return self.threshold is not None or gives_one

    def decide(self, scores: Floats) -> pd.Series:
        """The decisions that the threshold makes of ``scores``."""
        classes = np.array(self.classes if len(self.classes) == 2 else [False, True])
        reached = np.greater_equal(scores, self.threshold or 0)
        positive = self._score.positive
        return as_decisions(classes[np.where(reached, positive, 1 - positive)], len(scores))

    def __call__(self, inputs: Any) -> pd.Series:
        if self.threshold is not None:
            return self.decide(self.scores(inputs))
        return self._one_for_each(self.query(getattr(self.model, "predict", self.model), inputs), inputs)

    def ask(self, space: Space, rows: Ints, progress: bool = False, scores: bool = False) -> pd.Series:
        """The decisions for coded ``rows``, or their scores."""
        answer = (lambda inputs: pd.Series(self.scores(inputs))) if scores else self
        starts = track(range(0, len(rows), space.batch), "asking the black box", progress)
        blocks = [answer(space.inputs(rows[start : start + space.batch])) for start in starts]
        return pd.concat(blocks, ignore_index=True)


@dataclass(frozen=True)
class OutcomeScale:
    """The outcomes of local rules, numbered: the classes, or for regression a few bands of values."""

    task: DecisionTask
    outcomes: list[Any]

    @classmethod
    def learn(cls, decisions: pd.Series, task: DecisionTask, order: Sequence[Level] | None) -> "OutcomeScale":
        if not task.numeric:
            return cls(task, task.levels(decisions, order))
        distinct, counts = np.unique(to_numbers(decisions), return_counts=True)
        share = counts.cumsum()[:-1] / counts.sum()
        windows = np.searchsorted(share, (np.arange(1, BANDS)[:, None] + [-0.2, 0.2]) / BANDS)
        edges = set()
        for first, last in windows.clip(max=len(share) - 1) if len(share) else ():
            # A band includes its lower edge, so the edge must lie above the last value of the band below.
            edges.add(roundest((distinct[first] + distinct[first + 1]) / 2, distinct[last + 1]))
        return cls(task, [Band(*ends) for ends in pairwise([-np.inf, *sorted(edges), np.inf])])

    @property
    def classes(self) -> list[Any]:
        """The outcomes, unless the decisions are numbers."""
        return [] if self.task.numeric else self.outcomes

    @property
    def has_order(self) -> bool:
        """Whether the decisions lie on one line: numbers, ranks, or two classes."""
        return self.task.ordered or len(self.outcomes) <= 2

    def including(self, decisions: pd.Series) -> "OutcomeScale":
        """The scale with any class that it had not met."""
        new = [level for level in CLASSIFICATION.levels(decisions) if level not in self.outcomes]
        return OutcomeScale(self.task, self.outcomes + new)

    def values(self, decisions: pd.Series) -> Floats:
        """The decisions as numbers: themselves, or the numbers of their classes."""
        if self.task.numeric:
            return to_numbers(decisions)
        return ranks(decisions, self.outcomes).astype(float)

    def labels(self, values: Floats) -> Ints:
        """The number of each value's outcome."""
        if self.task.numeric:
            return np.searchsorted([band.high for band in self.outcomes], values, side="right")
        return values.astype(np.intp)

    def costs(self) -> Floats:
        """What it costs to predict each class (a row) for each of the `values` (a column)."""
        return self.task.costs(len(self.outcomes))

    def responses(self, values: Floats, most: int) -> Floats:
        """What conditions should tell apart: the number, or each of the ``most`` commonest classes, a row for each."""
        if self.task.numeric:
            return values[None]
        counts = np.bincount(self.labels(values))
        present = np.count_nonzero(counts)
        commonest = np.argsort(-counts, kind="stable")[: 1 if present == 2 else min(present, most)]
        return (self.labels(values) == commonest[:, None]).astype(float)

    def number(self, outcome: Outcome) -> int:
        """The number of a class, or of the band that holds a value."""
        if self.task.numeric and isinstance(outcome, int | float):
            return int(self.labels(np.array([outcome]))[0])
        for place, known in enumerate(self.outcomes):
            if known == outcome or str(known) == str(outcome):
                return place
        raise EERMError(f"the outcome {outcome!r} is none of the black box's: {self.outcomes}.")

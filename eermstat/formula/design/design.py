"""What a formula learned from its data: enough to turn any rows into blocks of numbers."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.formula.design.blocks import BlockBuilder
from eermstat.formula.design.fixed_effects import FactorTerm
from eermstat.formula.design.layout import Indicators, Recipe
from eermstat.formula.design.migrations import DESIGN_FORMAT
from eermstat.formula.design.rows import PartitionCounts, RowCounts, Rows
from eermstat.formula.evaluate.model_frame import FrameSpec, ModelFrame
from eermstat.formula.evaluate.variables import Variable
from eermstat.formula.table.partitions import Partitions
from eermstat.inputs.frames import Header, as_frame, in_memory, snapshot
from eermstat.inputs.levels import Level


@dataclass(frozen=True, eq=False)
class Part:
    """The features, or one user's signal.

    Attributes
    ----------
    text, expanded : str
        The part as written, and as a plain sum of terms.
    names : list of str
    columns : ndarray
        For each name, its column of the design.
    terms : dict
        For each term, its positions in ``names``.
    variables : tuple
        The columns of the data that its terms read.
    evaluated : tuple of int
        Its variables' places in ``Design.evaluated``.
    """

    text: str
    expanded: str
    names: list[str]
    columns: np.ndarray
    terms: dict[str, list[int]]
    variables: tuple[Hashable, ...]
    evaluated: tuple[int, ...]

    def __repr__(self) -> str:
        return f"<Part {self.text!r}: {len(self.names)} columns>"


@dataclass(frozen=True)
class Response:
    """The left side. If it has ``levels`` its column holds their codes, and of two, ``positive`` is 1.

    With ``trials`` it was written ``cbind(successes, failures)``, and its column holds the proportion. Written
    ``Surv(time, event)``, it holds the time, and ``survival`` has the places in ``Design.evaluated`` of the event and
    of any stratum. ``entry`` is then the place of any time of entry, and ``matched`` says that all times are equal.
    """

    name: str
    text: str
    column: int
    variables: tuple[Hashable, ...]
    positive: Level | None
    trials: bool
    levels: tuple[Level, ...] | None
    survival: tuple[int, ...] = ()
    entry: int | None = None
    matched: bool = False

    @property
    def label(self) -> str:
        """The name for a reader: without ``I(...)``, backticks, or a call that only orders a column's levels."""
        name = self.name.replace("`", "")
        if ordered := re.match(r"(?:factor|as\.factor|ordered|relevel|C)\((.*)", name):
            for column in map(str, self.variables):
                if ordered[1].startswith((f"{column},", f"{column})")):
                    return column
        return name[2:-1] if name.startswith("I(") and name.endswith(")") else name


@dataclass(frozen=True, eq=False)
class Design:
    """The distinct numeric columns of a formula, which all its parts share.

    Column 0 is the constant. The first ``dense`` columns are held in blocks, less their ``centre``; the rest,
    up to ``width``, are indicators that blocks hold as codes.

    Attributes
    ----------
    offset : int or None
        Its column.
    inputs, left_out : tuple
        The columns of the data that a prediction reads, and those that ``.`` passed over.
    weights, freq_weights, groups : column name or None
    evaluated : list of Variable
        All variables. Those whose places are in ``weighting`` multiply into the weights; that of
        ``freq_weights`` is at ``frequency``.
    recipes, indicators : list
        How the dense columns and the others are made from the variables; see `layout`.
    known : Part or None
        The terms that users are shown, which the features and every signal include.
    fixed_effects : sequence of FactorTerm
        The known factors, from the largest down. They are in no part's ``names``; see `columns_of`.
    absorbed : sequence of FactorTerm
        The large factors that have no columns, the known ones first. If there are any, all columns are dense.
    exposure, exposed
        The exposure's column in the data and its place in ``evaluated``, or None.
    medians : dict or None
        If gaps in the features are imputed, the training median of each numeric column.
    shown : tuple
        The columns of the data that have joined every signal because the users are shown them.
    consulted : tuple of str
        The names of the features that are a person's judgement.
    risk_alone : float or None
        If there are any: the first stage's risk on new rows, for a row of weight 1. It serves rows with no judgement.
    optional : tuple
        The columns that new data may lack, which are then taken to be gaps.
    rating_counts : tuple or None
        If the signal comes from a table of ratings: how many it has, and how many raters with scales of their own.

    Examples
    --------
    >>> import pandas as pd
    >>> from eermstat.formula import learn
    >>> data = pd.DataFrame({"y": [1.0, 2, 4], "x": [1, 2, 3], "g": ["a", "b", "a"]})
    >>> design, rows = learn("y ~ log(x) + g | g", data)
    >>> design.features.names
    ['Intercept', 'g[T.b]', 'log(x)']
    >>> Design.restore(design.state()).rows(data.head(2))
    <Rows: 2 used, 0 dropped>
    """

    text: str
    features: Part
    signals: tuple[Part, ...]
    response: Response
    offset: int | None
    inputs: tuple[Hashable, ...]
    left_out: tuple[Hashable, ...]
    weights: Hashable | None
    groups: Any
    centre: np.ndarray
    evaluated: list[Variable]
    weighting: tuple[int, ...]
    recipes: list[Recipe]
    indicators: list[Indicators]
    freq_weights: Hashable | None = None
    frequency: int | None = None
    known: Part | None = None
    exposure: Hashable | None = None
    exposed: int | None = None
    fixed_effects: Sequence[FactorTerm] = ()
    absorbed: Sequence[FactorTerm] = ()
    medians: Mapping[str, float] | None = None
    shown: tuple[Hashable, ...] = ()
    consulted: tuple[str, ...] = ()
    risk_alone: float | None = None
    optional: tuple[Hashable, ...] = ()
    rating_counts: tuple[int, int] | None = None

    def __repr__(self) -> str:
        return f"<Design {self.text!r}: {self.width} columns>"

    @property
    def dense(self) -> int:
        return len(self.recipes)

    @property
    def width(self) -> int:
        return len(self.centre)

    @property
    def absorbed_known(self) -> list[FactorTerm]:
        return [term for term in self.absorbed if term.users is None]

    @property
    def dummies(self) -> np.ndarray:
        """The columns that the fixed effects have beside the constant. Absorbed ones have none."""
        columns = [term.dummies[term.dummies >= 0] for term in self.fixed_effects if term.dummies is not None]
        return np.concatenate([np.zeros(0, np.intp), *columns])

    @property
    def spare_columns(self) -> np.ndarray:
        """The dense columns that are in no part, and are neither the response nor the offset."""
        used = [self.columns_of(part) for part in (self.features, *self.signals, self.known) if part]
        return np.setdiff1d(
            np.arange(1, self.dense), np.hstack([*used, self.response.column, self.offset or 0])
        )

    def columns_of(self, part: Part) -> np.ndarray:
        """The columns that a part is fitted with: the constant, the `dummies`, and then its own."""
        if not self.fixed_effects:
            return part.columns
        constant = [0] if 0 in part.columns or not self.absorbed_known else []
        return np.concatenate([constant, self.dummies, part.columns[part.columns > 0]]).astype(np.intp)

    @property
    def coded_columns(self) -> list[Indicators]:
        """The sets of columns of plain rows that follow the dense ones."""
        return [*self.indicators, *(term.indicators() for term in self.absorbed_known)]

    def levels_seen_by(self, user: int) -> dict[int, FactorTerm]:
        """The factors in a block's ``levels`` that a user sees, by their places there, from the largest down."""
        seen = [
            (at, term) for at, term in enumerate(self.absorbed) if term.users is None or user in term.users
        ]
        return dict(sorted(seen, key=lambda pair: -pair[1].size))

    def level_columns(self, term: FactorTerm) -> np.ndarray:
        """Where each level's effect lies among coefficients on plain rows, or -1 if it is the reference.

        The levels of the absorbed factors follow the design's columns.
        """
        if term.dummies is not None:
            return term.dummies
        start = self.width + sum(each.size for each in self.absorbed[: self.absorbed.index(term)])
        return np.arange(start, start + term.size)

    def rows(self, new: Any, need: str = "features") -> Rows:
        """Rows of other data, read for the "features" alone, or with the "weights", "response", "signals" or "all".

        A signal may have gaps, and its columns may be absent. Either leaves rows unrated. A table without the response
        needs no weights.
        """
        data = snapshot(as_frame(new))
        if absent := [str(name) for name in self.optional if str(name) not in Header(data).labels]:
            _refuse_respelt(absent, Header(data).labels)
            data = data.assign(**dict.fromkeys(absent, np.nan))
        answered = need in ("response", "all")
        columns = [self.offset, self.response.column if answered else None]
        numbers = [*self.features.evaluated, *(() if self.exposed is None else [self.exposed])]
        numbers += [number for column in columns if column is not None for number, _ in self.recipes[column]]
        if answered:
            numbers += [each for each in (*self.response.survival, self.response.entry) if each is not None]
        weights = () if need == "features" else self.weighting
        signals: tuple[tuple[int, ...], ...] = ()
        if need in ("signals", "all"):
            signals = tuple(tuple(set(part.evaluated) - set(numbers)) for part in self.signals)
            numbers += [n for part, own in zip(self.signals, signals) if self.has(data, part) for n in own]
        if weights and not self.has(data, self.response):
            labels = Header(data).labels.keys()
            weights = tuple(n for n in weights if set(self.evaluated[n].expression.columns()) <= labels)
        response = self.recipes[self.response.column][0][0]
        spec, frames = self._evaluate(
            data, [*numbers, *weights], weights, signals=signals, exposure=self.exposed, response=response
        )
        # Predictions need no totals, so those for a Dask frame compute nothing until they are asked to.
        counts = None if need == "features" else RowCounts.of(frames.gather(PartitionCounts.of))
        return self.rows_of(data, spec, frames, counts)

    @staticmethod
    def has(data: Any, part: Part | Response) -> bool:
        """Whether a table has all the columns that a part reads."""
        return set(map(str, part.variables)) <= Header(as_frame(data)).labels.keys()

    def variables(self, data: Any, part: Part) -> pd.DataFrame:
        """A part's variables in all rows: floats, or categories with the learned levels; NaN in the gaps."""
        data = in_memory(data)
        spec, frames = self._evaluate(data, part.evaluated)
        values = replace(frames.items[0], used=None).conform(self.evaluated).values
        columns: dict[str, Any] = {}
        for number, variable in spec.variables.items():
            value = values.get(number, np.empty(0 if variable.width == 1 else (variable.width, 0), int))
            if variable.levels is not None:
                columns[variable.name] = pd.Categorical.from_codes(value, pd.Index(variable.levels))
            else:
                columns.update(zip(variable.column_names, np.atleast_2d(value).astype(float, copy=False)))
        return pd.DataFrame(columns, index=data.index)

    def _evaluate(
        self, data: Any, numbers: Iterable[int], weights: Any = (), **roles: Any
    ) -> tuple[FrameSpec, Partitions]:
        """The model frames of some variables in other data."""
        spec = FrameSpec(
            {number: self.evaluated[number] for number in numbers},
            weights,
            frequency=self.frequency if self.frequency in weights else None,
            imputed={number for number, each in enumerate(self.evaluated) if each.fill is not None},
            **roles,
        )
        return spec, Partitions.of(data, Header(data), spec.columns()).then(spec.evaluate)

    def builder(self) -> BlockBuilder:
        """What makes blocks of the features, with no response, and with the weights as they are."""
        levels = [term.indicators() for term in self.absorbed]
        return BlockBuilder(
            self.recipes,
            self.indicators,
            self.centre,
            response=None,
            offset=self.offset,
            mean_weight=1.0,
            starts=None,
            survival=self.response.survival,
            entry=self.response.entry,
            levels=levels,
            fixed=len(self.absorbed_known),
        )

    def rows_of(self, data: Any, spec: FrameSpec, frames: Partitions, counts: RowCounts | None) -> Rows:
        """The rows of the model ``frames`` that ``spec`` made of ``data``."""
        ((number, _),) = self.recipes[self.response.column]
        response = self.response.column if number in spec.variables else None
        mean_weight, starts = (counts.mean_weight, counts.starts) if counts else (1.0, None)
        builder = replace(self.builder(), response=response, mean_weight=mean_weight, starts=starts)
        conform = partial(ModelFrame.conform, variables=self.evaluated, groups=counts and counts.groups)
        return Rows(data, spec, frames.then(conform), counts, builder)

    def state(self) -> dict[str, Any]:
        """The design as builtins and numpy arrays, with no rows of the data."""
        return DESIGN_FORMAT.stamp(vars(self)) | {
            "features": dict(vars(self.features)),
            "signals": [dict(vars(signal)) for signal in self.signals],
            "known": self.known and dict(vars(self.known)),
            "fixed_effects": [term._asdict() for term in self.fixed_effects],
            "absorbed": [term._asdict() for term in self.absorbed],
            "response": dict(vars(self.response)),
            "evaluated": [variable.state() for variable in self.evaluated],
            "indicators": [spec._asdict() for spec in self.indicators],
        }

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "Design":
        """The design whose `state` this is."""
        fields = DESIGN_FORMAT.read(state)
        fields["features"] = Part(**fields["features"])
        fields["signals"] = tuple(Part(**signal) for signal in fields["signals"])
        fields["known"] = fields.get("known") and Part(**fields["known"])
        for name in ("fixed_effects", "absorbed"):
            fields[name] = [FactorTerm(**term) for term in fields[name]]
        fields["response"] = Response(**fields["response"])
        fields["evaluated"] = [Variable.restore(variable) for variable in fields["evaluated"]]
        fields["indicators"] = [Indicators(**spec) for spec in fields["indicators"]]
        return cls(**fields)


def _refuse_respelt(absent: list[str], columns: Iterable[str]) -> None:
    """A column that may be left out is not taken for left out if the data has it in another case or spacing."""

    def letters(name: str) -> str:
        return re.sub(r"[\W_]", "", name).casefold()

    held = {letters(column): column for column in columns}
    for name in absent:
        if letters(name) in held:
            raise DataError(
                f"the data has no column {name!r}, but has {held[letters(name)]!r}. Rename it, or drop it."
            )

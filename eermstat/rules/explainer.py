"""The entry points: an explainer for a black box that can be asked, and a summary of records alone."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import EERMError
from eermstat.inputs.arguments import Seed, choice, number, share, whole_number
from eermstat.inputs.levels import Level
from eermstat.rules.blackbox.black_box import BlackBox
from eermstat.rules.blackbox.derived import Compute
from eermstat.rules.blackbox.labelling import Labelling, Reading, recorded, run_seed
from eermstat.rules.blackbox.possible_space import PossibleSpace
from eermstat.rules.language.cells import read_table
from eermstat.rules.language.wording import Wording
from eermstat.rules.local.adviser import REASON_QUERIES, Adviser, Request
from eermstat.rules.local.allowance import QueryAllowance
from eermstat.rules.local.explanation import Explanation, Explanations
from eermstat.rules.local.moves import Freedom
from eermstat.rules.rule_summary import RuleSummary, as_summary
from eermstat.rules.spaces.concepts import Concepts, Remove
from eermstat.rules.spaces.image_reader import Embed
from eermstat.rules.spaces.kinds import people_in, query_space, space_of
from eermstat.rules.summary.composition import compose
from eermstat.rules.summary.options import SummaryOptions

ROW_QUERIES = {"lore": 3_000, "anchor": 20_000}
RESERVE = 10  # a summary leaves one query in this many for explanations

Names = Iterable[str] | str


class Explainer:
    """Explains a black box that can be asked about new rows.

    It labels the data and a pool of perturbed copies once. Every explanation and summary shares that pool.

    Parameters
    ----------
    black_box : callable, or an object with ``predict``
        Takes a batch in the form of ``data``, and gives one decision for each row, text or object.
    data : DataFrame, or a sequence of texts or objects
        Features only.
    kind : {"table", "text", "events", "series", "images"}, optional
        Needed for arrays of series (rows by steps, or by steps by channels) and of images, and for a long table of
        events. Texts, and lists of labels or of (time, label), are recognised.
    threshold : float, optional
        The decision is whether the model's score reaches this: its ``predict_proba``, or what a scoring function
        or a native booster gives. The outcomes are a classifier's own two classes, or else False and True.
    groups : column name or a label for each row, optional
        Rows with one label, such as those of one person, stay on one side of the hold-out. In a long table of
        events, the column that says whose history each row is.
    task : {"classification", "ordinal", "regression"}, optional
        By default: ordinal for an ordered category, regression for numbers with many values.
    order : sequence, optional
        The outcomes from lowest to highest. It makes the task ordinal.
    linear : bool
        Also try conditions on sums of columns, such as ``checking + savings < 200``.
    concepts, remove : callable, optional
        For raw objects: ``concepts(obj)`` names what an object holds, and ``remove(obj, names)`` gives a
        copy without those concepts. The built-in kinds need neither.
    embed : callable, optional
        For images: gives a vector for each of a batch. Patches are then also learned by their vectors.
    channels : sequence of str, optional
        For an array of series: the names of its channels.
    derived : mapping of columns to functions, optional
        Columns that are computed from others, as ``{"ltv": lambda d: d.amount / d.price}``.
    feasible : callable, optional
        Whether each row of a frame can exist, as ``lambda d: d.tenure <= d.age - 14``.
    learn_relations : bool
        Also learn such `relations` from the data. Queries and advice keep to them.
    labels, outcomes : mapping, optional
        The reader's names for columns and decisions, as ``{"lvrat": "loan to value"}`` and ``{1: "refused"}``.
        Every printout and page uses them. Rules, tables and options keep the data's own names.
    max_queries : int, optional
        A cap on all the rows that are put to the black box. The pool takes about half at once. The first summary
        takes what is then left, but for a tenth of the cap, which stays for explanations. Each ``audit`` or
        ``effects`` of a summary keeps to the same cap, counted anew. Without a cap, the pool of texts or objects
        takes 10,000 queries, or 4,000 with ``embed``.
    holdout : float
        The share of the rows that is kept from every search, to measure fidelity and test the rules.
    random_state : int, Generator or None
    progress : bool
        Show a bar during long work.

    Examples
    --------
    >>> people = pd.DataFrame({"age": np.arange(400) % 50 + 18, "debt": np.arange(400) % 7 * 100})
    >>> def refuse(rows):
    ...     return (rows["age"] < 25) & (rows["debt"] > 300)
    >>> explainer = Explainer(refuse, people, random_state=0)
    >>> local = explainer.explain({"age": 20, "debt": 500}, immutable=["age"])
    >>> local.counterfactuals
    [<Counterfactual debt from 500 to 300 or less gives False>]
    >>> explainer.summarize().rules
    [<Rule age < 25 and debt > 300 -> True>]
    """

    def __init__(
        self,
        black_box: Any,
        data: Any,
        *,
        kind: str | None = None,
        threshold: float | None = None,
        groups: Any = None,
        task: str | None = None,
        order: Sequence[Level] | None = None,
        linear: bool = False,
        concepts: Concepts | None = None,
        remove: Remove | None = None,
        embed: Embed | None = None,
        channels: Sequence[str] | None = None,
        derived: Mapping[str, Compute] | None = None,
        feasible: Compute | None = None,
        learn_relations: bool = True,
        labels: Mapping[str, str] | None = None,
        outcomes: Mapping[Level, str] | None = None,
        max_queries: int | None = None,
        holdout: float = 0.2,
        random_state: Seed = 0,
        progress: bool = True,
    ) -> None:
        self.progress = progress
        self.max_queries = None if max_queries is None else whole_number("max_queries", max_queries, 20)
        self._seed = run_seed(random_state)
        space = space_of(data, kind, groups, concepts=concepts, remove=remove, embed=embed, channels=channels)
        space = query_space(space, derived, feasible, learn_relations)
        self.black_box = BlackBox(black_box, data, threshold, space.reader)
        self.black_box.derived = space.derived if isinstance(space, PossibleSpace) else None
        reading = Reading(task, order, linear, holdout, people_in(space, groups))
        self._labelling = Labelling(self.black_box, space, reading, self.max_queries, self._seed, progress)
        self._records = self._labelling.records
        self._pool = self._labelling.pool
        self.task = self._pool.scale.task
        self.wording = Wording.of(labels, outcomes, space.columns, self._pool.scale.classes)
        self._adviser = Adviser(self.black_box, self._pool, self._records, self.wording, self._seed, progress)
        self._spent = self.queries  # of max_queries; questions put to a summary spend none

    @property
    def queries(self) -> int:
        """The rows put to the black box so far."""
        return self.black_box.queries

    @property
    def relations(self) -> pd.DataFrame:
        """What (nearly) always holds in the data, as learned or given. Queries and advice keep to it."""
        space = self._pool.space
        found = space.relations() if isinstance(space, PossibleSpace) else []
        return pd.DataFrame(found, columns=["kind", "relation", "source"])

    def explain(self, row: Any, **options: Any) -> Explanation:
        """Explain one decision: ``row`` is a Series, a dict, a one-row frame, a text or an object.

        The options are those of `explain_all`.
        """
        reader = self._pool.space.reader
        rows = read_table(row) if reader is None else reader.several(row)
        n_rows = len(rows if reader is None else reader.listed(rows)[0])
        if n_rows != 1:
            raise EERMError(f"explain takes one row, but got {n_rows}; use explain_all for several.")
        return self.explain_all(rows, **options)[0]

    def explain_all(
        self,
        rows: Any,
        *,
        immutable: Names = (),
        increasing: Names = (),
        decreasing: Names = (),
        ranges: Mapping[str, Any] | None = None,
        costs: Mapping[str, float] | None = None,
        margin: float | None = None,
        toward: Any = None,
        counterfactuals: int = 3,
        method: str = "lore",
        precision: float = 0.95,
        confidence: float = 0.95,
        max_queries: int | None = None,
        n_jobs: int | None = None,
    ) -> Explanations:
        """Explain the decision for each of ``rows``. A row gets the same explanation in any company.

        Parameters
        ----------
        rows : DataFrame, or a sequence of texts or objects
        immutable, increasing, decreasing : column names
            What counterfactuals must leave alone, may only raise, and may only lower.
        ranges : mapping, optional
            The values that a column may be changed to: ``(low, high)``, with None for no bound, or a list of levels.
        costs : mapping, optional
            How hard a column is to change, where the others cost 1.
        margin : float, optional
            How far past the threshold a counterfactual's score must lie. By default it is chosen from the model's
            roughness, so that advice survives a new training. With 0, advice is the nearest that works.
        toward : optional
            The outcome that counterfactuals must reach; by default any other. For a numeric decision it is
            "high", "low" (the end quarters) or a range ``(low, high)``.
        counterfactuals : int
            The most to give for a row.
        method : {"lore", "anchor"}
            With "anchor", the rule is the widest found whose ``precision`` can be shown at ``confidence``.
        max_queries : int, optional
            A cap for each row, its reasons included.
        n_jobs : int, optional
            Workers, as in joblib.

        Returns
        -------
        Explanations
            A list with an `Explanation` for each row, whose ``table()`` has them all.
        """
        method = choice("method", method, ROW_QUERIES)
        anchor = share("precision", precision), share("confidence", confidence)
        cap = None if max_queries is None else whole_number("max_queries", max_queries, 1)
        request = Request(
            freedom=Freedom.of(immutable, increasing, decreasing, ranges, costs),
            toward=toward,
            margin=None if margin is None else number("margin", margin, 0),
            counterfactuals=whole_number("counterfactuals", counterfactuals, 0, 100),
            anchor=anchor if method == "anchor" else None,
            search_queries=cap or ROW_QUERIES[method],
            row_queries=cap or ROW_QUERIES[method] + REASON_QUERIES,
            n_jobs=n_jobs,
        )
        with self._spending() as allowance:
            found = self._adviser.explain(rows, request, allowance)
        return Explanations(
            replace(one, find_reasons=partial(self.reasons, one.row, toward=toward)) for one in found
        )

    def reasons(self, rows: Any, top: int = 4, *, toward: Any = None) -> pd.DataFrame:
        """The columns that most hold each row back, against the rows that got another outcome.

        Parameters
        ----------
        rows : DataFrame, or one row
        top : int
            The most reasons for a row. A column that favours the row, or is never read, is no reason.
        toward : optional
            The outcome of those to compare with, as for `explain_all`. A row that has it gets no reasons.

        Returns
        -------
        DataFrame
            ``row`` (its label), ``rank``, ``column``, ``value``, and ``contribution``: how much the score would
            gain if the column were like theirs. ``attrs["unit"]`` says on which scale.

        Examples
        --------
        >>> people = pd.DataFrame({"age": np.arange(400) % 50 + 18, "debt": np.arange(400) % 7 * 100})
        >>> explainer = Explainer(lambda rows: rows["debt"] > 300, people, max_queries=5000)
        >>> explainer.reasons({"age": 20, "debt": 500})
           row  rank column value  contribution
        0    0     1   debt   500           1.0
        """
        with self._spending() as allowance:
            return self._adviser.reasons(rows, whole_number("top", top, 1), toward, allowance)

    def directions(self, toward: Any = None) -> pd.DataFrame:
        """Which way each column moves the score, and for how many rows. Read it before you send out advice.

        Parameters
        ----------
        toward : optional
            The outcome whose score is meant. By default the second of two, or each of several. For a numeric
            decision the score is the decision itself.

        Returns
        -------
        DataFrame
            A line for each ``column``, from the strongest: the ``change`` that was tried, the shares of ``n`` real
            rows in which it ``raises`` and ``lowers`` the score of the ``outcome``, its mean ``effect``, and all that
            as a ``statement``.

        Examples
        --------
        >>> people = pd.DataFrame({"age": np.arange(400) % 50 + 18, "debt": np.arange(400) % 7 * 100})
        >>> explainer = Explainer(lambda rows: rows["debt"] - rows["age"], people, threshold=300, max_queries=9000)
        >>> explainer.directions()["statement"][0]
        'A higher debt raises the score for True for 100% of rows.'
        """
        with self._spending() as allowance:
            return self._adviser.directions(toward, allowance)

    @contextmanager
    def _spending(self) -> Iterator[QueryAllowance]:
        """Gives the queries that are left under the cap, and counts against it those that are then made."""
        allowance = QueryAllowance(self.black_box, self.max_queries, self._spent)
        try:
            yield allowance
        finally:
            self._spent = allowance.spent

    def summarize(self, max_rules: int | None = None, **options: Any) -> RuleSummary:
        """A few rules that describe the whole black box.

        The first list or card of a table asks about three times as many copies again, and the first card also asks
        for their scores.

        Parameters
        ----------
        max_rules : int, optional
            Rules are added while they pay, up to this; by default up to 15, and more with many classes.

        Other Parameters
        ----------------
        max_conditions : int, optional
            The largest size of a rule, by default 8. For a card, that of all its rules together, by default 12.
        combine : {"first", "vote", "points"}, optional
            An ordered list, in which the first rule that applies decides; a weighted vote, which is the default
            with ``refine=False``; or a card, with whole points for each rule and a cut-off. For a number, rules add
            amounts or points.
        class_weight : "balanced" or mapping, optional
            What an error costs in a row of each outcome. With "balanced", every outcome counts as much in all.
        refine : bool
            False gives the method of Pedreschi et al. as it stands: local rules, merged, and cut by BIC.
        n_local : int or None
            The rows whose local rules are merged, drawn evenly from the outcomes; None is every row. By default
            300 with ``refine=False``, and otherwise none.
        rules : Rules or their text, optional
            Local rules from elsewhere, in place of the explainer's own.
        """
        asked = SummaryOptions(max_rules, **options)
        asked.resolved(self._pool)  # bad options are refused before any query
        box = self.black_box
        before = self.queries
        spare = (
            0 if self.max_queries is None else self.max_queries - self.max_queries // RESERVE - self._spent
        )
        summary = compose(
            self._labelling.material(spare, scored=asked.is_card), asked, self._seed, self.progress
        )
        self._spent += self.queries - before
        return as_summary(
            summary,
            queries=self.queries,
            max_queries=self.max_queries,
            black_box=box,
            model_name=box.name,
            wording=self.wording,
        )

    def __repr__(self) -> str:
        return f"<Explainer: {self.task}, {len(self._records.cells)} rows, {self.queries} queries so far>"


def summarize(
    data: Any,
    decisions: Any,
    max_rules: int | None = None,
    *,
    kind: str | None = None,
    groups: Any = None,
    task: str | None = None,
    order: Sequence[Level] | None = None,
    linear: bool = False,
    concepts: Concepts | None = None,
    embed: Embed | None = None,
    channels: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    outcomes: Mapping[Any, str] | None = None,
    holdout: float = 0.2,
    random_state: Seed = 0,
    progress: bool = True,
    **options: Any,
) -> RuleSummary:
    """Summarise records of decisions, where the black box cannot be asked.

    ``decisions`` has one entry for each row of ``data``, matched by position. The other parameters are those
    of `Explainer` and `Explainer.summarize`.

    Examples
    --------
    >>> people = pd.DataFrame({"age": np.arange(400) % 50 + 18, "debt": np.arange(400) % 7 * 100})
    >>> summarize(people, np.where(people["age"] < 25, "refuse", "grant")).rules
    [<Rule age < 25 -> refuse>]
    """
    asked = SummaryOptions(max_rules, **options)
    seed = run_seed(random_state)
    space = space_of(data, kind, groups, concepts=concepts, embed=embed, channels=channels)
    reading = Reading(task, order, linear, holdout, people_in(space, groups))
    material = recorded(space, decisions, reading, np.random.default_rng(seed))
    wording = Wording.of(labels, outcomes, space.columns, material.pool.scale.classes)
    return as_summary(compose(material, asked, seed, progress), wording=wording)

"""``model.consult()``: a second stage that takes a person's judgement as an input, beside plain ERM's prediction.

Its features are e, plain ERM's linear predictor, and the part of the judgement that e does not predict. It is fitted to
the rated rows, where e comes from a fit to other rows, and a prior pulls it towards e alone. A row with no judgement is
predicted by e alone.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from eermstat.core.data.batch import Batch
from eermstat.core.data.columns import Index, Matrix, Vector
from eermstat.core.data.projection import Projection
from eermstat.core.data.sample import Mapped, Sample
from eermstat.core.geometry.matrices import root_of
from eermstat.core.objective.penalties import Prior, WeightTerm
from eermstat.core.solve.optimiser import Optimiser
from eermstat.errors import DataError, EERMError
from eermstat.formula import Design, Part, derived
from eermstat.inputs.levels import listing
from eermstat.linear.options.first_stage import FirstStage, cross_fitted, plain_erm, residual_risk
from eermstat.linear.responses.kinds import outcome_of

# The prior counts as this many rated rows in which the judgement adds nothing. For a logistic fit that is a standard
# deviation of 0.35 on the log-odds, for one standard deviation of the judgement.
PRIOR_ROWS = 33
GAP = ".gap"  # the second stage's variable that marks a row with no judgement


@dataclass(frozen=True)
class Consultation:
    """What a second stage takes from the first.

    Attributes
    ----------
    first : Design
    variables, labels : dict
        For each name in the second stage's formula, its expression and the name that users see.
    known, model, judgement, signal : list of str
        Those names: for what the known terms add to e, for the rest of e, and for the other two parts.
    values : ndarray
        For each rated row, the cross-fitted values of the first three parts.
    rated : ndarray
        The mask of those rows among the first stage's.
    alone : ndarray
        The first stage's predictor, as coefficients on 1 and the first two parts, with a column for each output.
    error : ndarray
        A root of the covariance of that predictor's outputs from sample to sample, in a typical rated row.
    risk : float
        The first stage's, over its residual degrees of freedom, for a row of weight 1.
    """

    first: Design
    variables: dict[str, Any]
    labels: dict[str, str]
    known: list[str]
    model: list[str]
    judgement: list[str]
    signal: list[str]
    values: Matrix
    rated: Vector
    alone: Matrix
    error: Matrix
    risk: float
    n_unrated: int

    @classmethod
    def of(cls, design: Design, optimiser: Optimiser, progress: bool) -> "Consultation":
        signal = _only_signal(design)
        outcome = outcome_of(optimiser.setting.loss, design)
        sample = optimiser.objective.sample
        stage = FirstStage.of(design, optimiser, outcome.linear_map)
        coefs = plain_erm(optimiser)
        parts = stage.parts(coefs)
        values, covariance = cross_fitted(optimiser, stage, stage.rows(parts), progress)
        centre = np.average(values, 0, stage.weights)
        values -= centre
        parts[0] -= centre

        # Each column of the signal that is no feature is a judgement, and enters less its regression on e.
        own = np.setdiff1d(signal.columns, [0, *stage.known_columns])
        judged = np.setdiff1d(own, design.features.columns)
        ratings = _picking(judged, len(parts))
        given = stage.rows(ratings)
        rest, expected = _regression(given, values, stage.weights)
        unexpected = ratings - parts @ expected[1:]
        unexpected[0] -= expected[0]
        seen = _picking(own, len(parts))
        seen[0] = design.centre[own]

        names = dict(zip(signal.columns.tolist(), signal.names))
        classes = [f": {name}" for name in outcome.linear_classes or ()] or [""]
        model = "plain model" if "model" in signal.names else "model"
        inputs = [*design.columns_of(design.features), *range(design.width, len(parts))]
        groups: dict[str, list[Any]] = {
            ".known": [(f"known terms{name}", stage.known_columns) for name in classes if design.known],
            ".model": [(model + name, np.setdiff1d(inputs, stage.known_columns)) for name in classes],
            ".judgement": [(names[column], [*inputs, *own]) for column in judged],
            ".signal": [(names[column], [column]) for column in own],
        }
        keys, labels, variables = _variables(
            design, groups, np.hstack([parts, unexpected, seen]), _ranges(design, judged, given)
        )
        known, predicted, judgement, signal_names = keys
        labels[GAP] = f"is.na({signal.text})"
        variables[GAP] = derived.gap_flag(derived.combination(design, np.zeros(len(parts)), own))

        to_outputs = np.linalg.pinv(outcome.linear_map).T
        slopes = np.tile(to_outputs, (parts.shape[1] // len(to_outputs), 1))
        level = optimiser.geometry.origin + coefs[0] - parts[0] @ slopes
        if len(level) > 1 or design.response.survival:  # only differences count
            level -= level[0]
        return cls(
            design,
            variables,
            labels,
            known,
            predicted,
            judgement,
            signal_names,
            np.hstack([values, rest]),
            stage.rated,
            np.vstack([level, slopes]),
            root_of(slopes.T @ covariance @ slopes),
            residual_risk(optimiser),
            sample.cases - sample.n_rated(0),
        )

    @property
    def formula(self) -> str:
        """Its last signal only gives columns to the rows with no judgement, and `noted` takes it away."""
        features = [*self.model, *self.judgement, *derived.terms_without_weights(self.first)]
        gaps = [GAP, *(f"{GAP}:{name}" for name in (*self.known, *self.model))]
        sides = (" + ".join(side) for side in (features, self.signal, gaps))
        return f"{self.first.response.text} ~ {' | '.join(sides)}"

    @property
    def options(self) -> dict[str, Any]:
        """Those of `learn` that differ from the first stage's."""
        return {"derived": self.variables, "known": " + ".join(self.known) or None, "missing": "drop"}

    def noted(self, design: Design) -> Design:
        """The second stage's design under the names that users know, and able to do without a judgement."""
        first = self.first
        if absent := [
            level for level in first.response.levels or () if level not in (design.response.levels or ())
        ]:
            raise DataError(
                f"no rated row is of the class {listing(absent)}, so the judgement cannot be weighed. Rate more rows."
            )
        evaluated = [
            each._replace(
                name=self.labels.get(each.name, each.name),
                fill=np.zeros(1) if each.name in self.judgement else None,
            )
            for each in design.evaluated
        ]
        signal, gaps = design.signals
        features = _relabelled(design.features, self.labels)
        features = replace(features, evaluated=tuple(dict.fromkeys([*features.evaluated, *gaps.evaluated])))
        known = None
        if design.known and first.known:
            known = replace(_relabelled(design.known, self.labels), text=first.known.text)
        judged = [name for name in first.signals[0].variables if name not in first.inputs]
        return replace(
            design,
            text=first.text,
            features=features,
            signals=(replace(_relabelled(signal, self.labels), text=first.signals[0].text),),
            known=known,
            evaluated=evaluated,
            consulted=tuple(self.labels[name] for name in self.judgement),
            risk_alone=self.risk,
            optional=tuple(judged),
            rating_counts=first.rating_counts,
            medians=first.medians,
        )

    def cross_fitted(self, sample: Sample, design: Design) -> Sample:
        """The second stage's rows, each with the e of a fit to other rows."""
        columns = self._columns(design, [*self.known, *self.model, *self.judgement])
        step = partial(_with_values, columns, self.values - design.centre[columns])
        return replace(sample, source=Mapped(sample, step))

    def pulled(
        self, free: Optimiser, design: Design, terms: tuple[WeightTerm, ...], solver: str
    ) -> Optimiser:
        """The second stage under its prior and other ``terms``, given the one that is ``free`` of all."""
        geometry = free.geometry
        layout = geometry.layout
        sample = free.objective.sample
        predictors = self._columns(design, [*self.known, *self.model])
        alone = np.transpose([layout.plain(column) for column in (0, *predictors)]) @ self.alone
        alone[0] = self.alone[0] + design.centre[predictors] @ self.alone[1:] - geometry.origin
        basis = geometry.basis.reshape(-1, geometry.size)
        v = np.linalg.lstsq(basis, (geometry.factor @ alone).ravel())[0]

        # While ratings are few, the unrated rows vouch for e too. A judgement's columns share one prior variance.
        vouching = self.n_unrated * PRIOR_ROWS / (PRIOR_ROWS + sample.cases)
        is_judgement = np.isin(layout.features, self._columns(design, self.judgement))
        rows = np.where(is_judgement, PRIOR_ROWS * len(self.judgement), PRIOR_ROWS + vouching)
        spreads = geometry.features.sd(geometry.constant)
        precision = (
            rows / sample.cases * free.objective.units.curvature * np.where(spreads > 0, spreads, 1) ** 2
        )
        setting = replace(free.setting, terms=(*terms, Prior(geometry.params(v), precision)))

        fallback = SecondStage(
            geometry.predictor @ v, self.error, design.centre, predictors, design.spare_columns
        )
        return Optimiser.of(setting, replace(sample, projection=fallback), free.moments, solver)

    def _columns(self, design: Design, names: list[str]) -> Index:
        features = design.features
        return features.columns[[features.names.index(self.labels[name]) for name in names]]


@dataclass(frozen=True, eq=False)
class SecondStage(Projection):
    """Has a fit predict a row with no judgement by the coefficients ``alone``, and carry the first stage's ``error``.

    ``gaps`` are the columns that are 0 in all other rows, and there hold 1 and then the ``predictors``.
    """

    alone: Matrix
    error: Matrix
    centre: Vector
    predictors: Index
    gaps: Index

    def effects(self, coefs: Matrix, own: Any = 0.0) -> Matrix:
        change = (self.alone.T - coefs.T).T
        found = coefs.copy()
        found[self.gaps[0]] = change[0] - np.tensordot(self.centre, change, 1)
        found[self.gaps[1:]] = change[self.predictors]
        return found

    def spread(self, root: Matrix) -> Matrix:
        typical = np.zeros((*root.shape[:-1], self.error.shape[1]))
        typical[0] = self.error
        return np.concatenate([root, typical], axis=-1)


def _only_signal(design: Design) -> Part:
    signal, *others = design.signals
    known = design.known.columns if design.known else ()
    if others:
        raise EERMError(
            f"consult takes one person's judgement, and this model has {len(design.signals)} users. Choose one, as "
            f"in model.update('. ~ . | {signal.text}').consult(), or join their signals with +."
        )
    if large := [term.name for term in design.levels_seen_by(0).values() if term.users]:
        raise EERMError(f"consult cannot take {large[0]} as a judgement: it has too many levels to weigh.")
    if not len(np.setdiff1d(signal.columns, [0, *design.features.columns])):
        raise EERMError(
            f"the signal {signal.text} holds nothing but features, so there is no judgement to consult."
        )
    if not len(np.setdiff1d(design.features.columns, [0, *known])):
        raise EERMError(
            "consult weighs a judgement against the features' prediction, and this model has no features."
        )
    return signal


def _picking(columns: Index, width: int) -> Matrix:
    """The coefficients on Z that give these columns."""
    coefs = np.zeros((width, len(columns)))
    coefs[columns, np.arange(len(columns))] = 1.0
    return coefs


def _ranges(design: Design, columns: Index, centred: Matrix) -> dict[int, tuple[float, float]]:
    """The least and the greatest value of each of these columns that is dense, and that varies."""
    return {
        at: (float(design.centre[at] + values.min()), float(design.centre[at] + values.max()))
        for at, values in zip(columns.tolist(), centred.T)
        if at < design.dense and np.ptp(values)
    }


def _variables(
    design: Design, groups: Mapping[str, list[Any]], coefs: Matrix, rated: Mapping[int, tuple[float, float]]
) -> tuple[list[list[str]], dict[str, str], dict[str, Any]]:
    """Each group's names in a formula, and their labels and expressions.

    A group lists, for each of its columns of ``coefs``, a label and the columns of Z without which it has a gap.
    """
    keys = [[f"{group}{at}" for at in range(len(members))] for group, members in groups.items()]
    labels = {}
    variables = {}
    for key, (label, columns), own in zip(chain(*keys), chain(*groups.values()), coefs.T):
        labels[key] = label
        variables[key] = derived.combination(design, own, columns, rated)
    return keys, labels, variables


def _regression(y: Matrix, x: Matrix, weights: Vector) -> tuple[Matrix, Matrix]:
    """The residuals of y on a constant and x, and the coefficients."""
    x = np.column_stack([np.ones(len(x)), x])
    scales = np.linalg.norm(x, axis=0).clip(np.finfo(float).tiny)
    root = np.sqrt(weights)[:, None]
    coefs = np.linalg.lstsq(root * x / scales, root * y)[0] / scales[:, None]
    return y - x @ coefs, coefs


def _with_values(columns: Index, values: Matrix, batch: Batch) -> Batch:
    return batch.with_columns(columns, batch.own(values).T)


def _relabelled(part: Part, labels: Mapping[str, str]) -> Part:
    names = [labels.get(name, name) for name in part.names]
    text = " + ".join(name for name in names if name != "Intercept")
    terms = {labels.get(term, term): at for term, at in part.terms.items()}
    return replace(part, text=text, expanded=text, names=names, terms=terms)

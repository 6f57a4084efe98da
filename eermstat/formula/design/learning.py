"""Learning a design from a formula and its data: the stages of this package, in order."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from eermstat.errors import DataError, EERMError
from eermstat.formula.design.absorbing import level_limits
from eermstat.formula.design.assembly import assemble
from eermstat.formula.design.design import Design
from eermstat.formula.design.imputation import imputed
from eermstat.formula.design.rows import PartitionCounts, RowCounts, Rows
from eermstat.formula.evaluate.binding import Binder
from eermstat.formula.evaluate.catalogue import Catalogue, Roles
from eermstat.formula.evaluate.expressions import Expression
from eermstat.formula.evaluate.model_frame import FrameSpec, ModelFrame
from eermstat.formula.evaluate.scope import Scope
from eermstat.formula.evaluate.variables import Variable
from eermstat.formula.limits import MAX_STRATA
from eermstat.formula.parse.formula import read_formula
from eermstat.formula.parse.syntax import SyntaxNode
from eermstat.formula.table.partitions import Partitions
from eermstat.formula.table.survey import Survey
from eermstat.inputs.frames import Header, as_frame, is_dask, snapshot
from eermstat.inputs.refusals import Refusals
from eermstat.inputs.screening import MAX_LEVELS
from eermstat.inputs.values import gaps

_CENTRING_ROWS = 1024  # centring only protects digits, so a rough mean will do


def learn(
    text: str,
    data: Any,
    scope: Scope | None = None,
    weights: Hashable | None = None,
    groups: Any = None,
    missing: str | None = "drop",
    classes: bool = False,
    freq_weights: Hashable | None = None,
    known: Any = None,
    exposure: Hashable | None = None,
    absorb: str | None = None,
    baseline: bool = False,
    derived: Mapping[str, Expression] | None = None,
    reserved: Sequence[str] = (),
) -> tuple[Design, Rows]:
    """Learn the levels, transforms and columns of a formula.

    Parameters
    ----------
    text : str
        ``response ~ features | signal``, with a further bar for each further user.
    data : DataFrame
        Of pandas, Dask or Polars, or an Arrow table.
    scope : optional
        From `caller_scope`: the functions, modules and scalars that the formula may use.
    weights, freq_weights, groups, exposure : column name, optional
        Two names for ``groups`` give two-way clusters.
    missing : {"drop", "raise", "impute", None}
        None keeps a row whose only gaps are in signals, as one that those users did not rate. "impute" does too, and
        fills in the gaps of the features.
    known : str, optional
        Terms that join the features and every signal.
    absorb : {"all", "signals"}, optional
        Where large factors stay codes and make no columns: in the signals, or among the known terms too.
    baseline : bool
        Whether the intercept becomes a baseline of the model's own, such as thresholds, and not a fixed effect's.
    classes : bool
        Whether the response's values are classes, even if they are numbers.
    derived : dict, optional
        The expressions that some names in the formula stand for; see `design.derived`.
    reserved : list of str
        Further columns that a dot leaves out.

    Examples
    --------
    >>> import pandas as pd
    >>> data = pd.DataFrame({"y": [1.0, 2, 4, 3], "x": [1, 2, 3, None], "u": [0, 1, 1, 0]})
    >>> design, rows = learn("y ~ x + I(x^2) | u", data)
    >>> design.features.names, rows.dropped
    (['Intercept', 'x', 'I(x^2)'], {'missing values': 1})
    """
    if not isinstance(missing, str | None) or missing not in ("drop", "raise", "impute", None):
        raise EERMError(f'missing must be "drop", "raise" or "impute", not {missing!r}')
    data = snapshot(as_frame(data))
    header, roles = Header(data), Roles(weights, groups, freq_weights, exposure)
    formula = read_formula(text, header, [*roles.checked_names(header), *reserved], known)
    derived = derived or {}
    roles = _with_clusters(roles, formula.features.clusters, header)

    partitions = Partitions.of(
        data, header, [*formula.columns, *(name for each in derived.values() for name in each.columns())]
    )
    # In memory all transforms share the columns once read; from disk, each reads only its own.
    holding = partial(Partitions.of, data, header) if is_dask(data) else lambda names: partitions
    frequency = None if freq_weights is None else str(freq_weights)
    catalogue = Catalogue(
        formula, Binder(header, scope or Scope(), holding, derived, frequency), roles, classes
    )
    variables = list(catalogue.variables)
    usable = {n: variable for n, variable in enumerate(variables) if not variable.expression.is_constant}
    cluster = tuple(map(str, roles.clusters))
    spec = FrameSpec(
        usable,
        catalogue.weights,
        cluster,
        "raise" if missing == "raise" else "drop",
        training=True,
        frequency=catalogue.frequency,
        signals=() if missing in ("drop", "raise") else catalogue.ratings(),
        exposure=catalogue.exposure,
        response=catalogue.response,
        imputed=catalogue.features() if missing == "impute" else (),
    )
    frames = partitions.then(spec.evaluate)

    matched = _is_matched(catalogue, frames)
    if matched and not spec.groups and catalogue.survival[1:]:  # a set's rows depend on each other
        sets = variables[catalogue.survival[1]].expression.columns()
        spec = replace(spec, groups=tuple(sets))
        frames = partitions.then(spec.evaluate)

    most = level_limits(catalogue, absorb) | dict.fromkeys(catalogue.survival[1:], MAX_STRATA)
    parts, surveys, found = zip(*frames.gather(partial(_survey, most)))
    counts, refusals = RowCounts.of(parts), Refusals.joined([catalogue.refusals, *found])
    if not counts.count:
        refusals.raise_any()
        raise _no_rows(counts, frames, variables)
    for side, rated in zip(formula.signals, counts.rated):
        if not rated:
            refusals.raise_any()
            raise DataError(
                f"the signal {side.node.text} is missing in all {counts.count:,} rows that are used"
            )
    for number in spec.imputed:
        if counts.gaps[number] == counts.cases:
            name = variables[number].name
            raise DataError(f"{name!r} is missing in all {counts.count:,} rows that are used; leave it out")
    filled = [number for number, part in enumerate(parts) if part.used]
    variables = _settle(catalogue, [surveys[i] for i in filled], counts, most, refusals)
    refusals.raise_any()

    variables += [variables[number] for number in catalogue.note_gaps(counts.gaps)]
    medians = None
    if missing == "impute":
        variables, medians = imputed(catalogue, variables, counts.gaps, partitions, frames)
    if len(variables) > len(spec.variables):
        spec = replace(spec, variables=dict(enumerate(variables)), signals=catalogue.ratings())
        frames = partitions.then(spec.evaluate)
        counts = RowCounts.of(frames.gather(PartitionCounts.of))

    (head,) = frames.only(filled[0]).gather(partial(ModelFrame.head, size=_CENTRING_ROWS))
    design = replace(assemble(catalogue, variables, header, head, absorb, baseline), medians=medians)
    if matched:
        design = replace(design, response=replace(design.response, matched=True))
    if spec.groups != cluster:  # the sets are one way of clustering, however many columns label them
        design = replace(design, groups=header.labels[spec.groups[0]] if len(spec.groups) == 1 else None)
        counts = replace(counts, groups=counts.groups.to_flat_index())  # type: ignore[union-attr]
    return design, design.rows_of(data, spec, frames, counts)


def _with_clusters(roles: Roles, calls: list[SyntaxNode], header: Header) -> Roles:
    """``cluster(id)`` in a formula is ``groups="id"``."""
    if not calls:
        return roles
    names = [call.parts[0].value for call in calls]
    if roles.groups is not None and set(map(str, roles.clusters)) != set(names):
        raise calls[0].error("groups= names other clusters. Give them in one place")
    names = [header.labels.get(name, name) for name in names]
    roles = replace(roles, groups=names[0] if len(names) == 1 else names)
    roles.checked_names(header)
    return roles


def _is_matched(catalogue: Catalogue, frames: Partitions) -> bool:
    """Whether the response is ``Surv`` of one time for all rows, which is how R spells the conditional logit."""
    if not catalogue.survival or catalogue.entry is not None:
        return False

    def ends(frame: ModelFrame) -> list[float]:
        if not frame.count or catalogue.response not in frame.values:
            return []
        times = frame.values[catalogue.response][slice(None) if frame.used is None else frame.used]
        return [times.min(), times.max()]

    return len({end for found in frames.gather(ends) for end in found}) == 1


def _survey(most: dict[int, int], frame: ModelFrame) -> tuple[PartitionCounts, dict[int, Survey], Refusals]:
    values = list(frame.values.items()) if frame.count else []
    if frame.gaps:  # nothing but gaps says nothing of a variable's kind
        rows = slice(None) if frame.used is None else frame.used
        values = [(number, value) for number, value in values if not gaps(value)[rows].all()]
    surveys = {number: Survey.of(value, frame.used, most.get(number, MAX_LEVELS)) for number, value in values}
    return PartitionCounts.of(frame), surveys, frame.refusals


def _settle(
    catalogue: Catalogue,
    surveys: list[dict[int, Survey]],
    counts: RowCounts,
    most: dict[int, int],
    refusals: Refusals,
) -> list[Variable]:
    """The variables with their levels or widths. What is wrong with any of them joins the ``refusals``."""
    variables, constant = list(catalogue.variables), Refusals()
    for number, variable in enumerate(variables):
        found = [survey[number] for survey in surveys if number in survey]
        if variable.name in refusals or not found:
            continue
        if number == catalogue.response and len({tuple(survey.declared) for survey in found}) > 1:
            # Partitions that disagree declare no order, and their own must not choose which class counts as 1.
            found = [survey._replace(declared=()) for survey in found]
        with refusals.about(variable.name):
            variables[number] = variable = variable.settled(found, counts.count, most.get(number, MAX_LEVELS))
            is_constant = len(variable.levels or ()) == 1 and not counts.gaps[number]
            if number != catalogue.response and is_constant:
                constant[variable.name] = variable.one_level_error()
    if refusals or len(constant) > 1:  # a lone one may stand in for the intercept, which the layout decides
        refusals |= constant
    return variables


def _no_rows(counts: RowCounts, frames: Partitions, variables: list[Variable]) -> DataError:
    """The error for a table with no usable row. It names the variable with the most gaps."""
    if not counts.dropped:
        return DataError("the data has no rows")
    found = frames.gather(lambda frame: {n: int(gaps(value).sum()) for n, value in frame.values.items()})
    totals = {variable.name: sum(part.get(n, 0) for part in found) for n, variable in enumerate(variables)}
    worst = max(totals, key=totals.__getitem__)
    reasons = " and ".join(f"{count:,} for {reason}" for reason, count in counts.dropped.items())
    cause = f"; {worst!r} is missing in {totals[worst]:,}" if totals[worst] else ""
    return DataError(f"no rows are left after dropping {reasons}{cause}")

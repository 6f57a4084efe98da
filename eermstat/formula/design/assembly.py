"""Putting a `Design` together from a formula's variables, once each one's levels or width are known."""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import replace
from itertools import chain

import numpy as np

from eermstat.errors import FormulaError
from eermstat.formula.design.absorbing import absorbed_terms
from eermstat.formula.design.blocks import first_means
from eermstat.formula.design.design import Design, Part, Response
from eermstat.formula.design.fixed_effects import FactorTerm, Term, known_factors, outermost
from eermstat.formula.design.layout import DesignColumn, Recipe, arrange, code_terms, repeated_names
from eermstat.formula.evaluate.catalogue import Catalogue
from eermstat.formula.evaluate.model_frame import ModelFrame
from eermstat.formula.evaluate.variables import Variable
from eermstat.formula.limits import check_width
from eermstat.formula.parse.formula import Formula
from eermstat.formula.parse.syntax import SyntaxNode
from eermstat.formula.parse.terms import Side
from eermstat.inputs.frames import Header
from eermstat.inputs.names import quote


def assemble(
    catalogue: Catalogue,
    variables: list[Variable],
    header: Header,
    head: ModelFrame,
    absorb: str | None,
    baseline: bool,
) -> Design:
    """The design of the settled ``variables``. Its columns are centred on their means in the rows ``head``."""
    formula = catalogue.formula
    sides = formula.sides
    factors = known_factors(catalogue, variables)
    absorbed = absorbed_terms(catalogue, variables, outermost(factors), absorb)
    dummies = {term: term.recipes(variables) for term in outermost(factors) if term not in absorbed}
    given = {term.factors for term in (*factors, *absorbed)}
    coded = []
    for side in sides:
        # Fixed effects carry the intercept. A signal keeps the column, with which its own regression is centred.
        terms = [(), *filter(None, catalogue.terms(side))] if factors else catalogue.terms(side)
        carried = factors and side not in formula.signals and not (baseline or catalogue.survival)
        coded.append(_code(terms, variables, given | {()} if carried else given))
    outcome = _single_column(catalogue.response, variables, formula.response)
    offset = [] if catalogue.offset is None else [_offset_column(catalogue.offset, variables, formula)]
    recipes = [[recipe for own in dummies.values() for recipe in own if recipe]]
    recipes += [[column.recipe for column in columns] for columns in coded]
    always_dense = [outcome, *offset, *(chain(*recipes) if absorbed else ())]  # residuals are not sparse
    always_dense += _for_completion(catalogue, variables, chain(*recipes))
    dense, indicators, places = arrange(recipes, dict.fromkeys(always_dense), variables)
    check_width(len(places), "the signal and the response")

    centre, wanted = np.zeros(len(places)), {v: head.values[v] for recipe in dense for v, _ in recipe}
    centre[: len(dense)] = first_means(dense, replace(head, values=wanted).conform(variables))

    def reads(numbers: Iterable[int]) -> tuple[Hashable, ...]:
        names = (name for number in numbers for name in variables[number].expression.columns())
        return tuple(header.labels[name] for name in dict.fromkeys(names))

    def part(side: Side, columns: list[DesignColumn]) -> Part:
        terms: dict[str, list[int]] = {}
        for position, column in enumerate(columns):
            terms.setdefault(column.term, []).append(position)
        numbers = tuple(dict.fromkeys(number for term in catalogue.terms(side) for number in term))
        names = [column.name for column in columns]
        where = np.array([places[column.recipe] for column in columns], np.intp)
        return Part(side.node.text, side.spelled_out(), names, where, terms, reads(numbers), numbers)

    def placed(term: FactorTerm) -> FactorTerm:
        if term not in dummies:
            return term
        return term._replace(dummies=np.array([places[recipe] if recipe else -1 for recipe in dummies[term]]))

    features, *signals = map(part, sides, coded)
    known = signals.pop() if formula.known else None
    levels = variables[catalogue.response].levels
    response = Response(
        name=variables[catalogue.response].name,
        text=formula.response.text,
        column=places[outcome],
        variables=reads(
            each
            for each in (catalogue.response, *catalogue.survival[:1], catalogue.entry)
            if each is not None
        ),
        positive=levels[1] if levels is not None and len(levels) == 2 else None,
        trials=catalogue.trials,
        levels=levels,
        survival=catalogue.survival,
        entry=catalogue.entry,
    )
    return Design(
        text=formula.response.source,
        features=features,
        signals=tuple(signals),
        response=response,
        offset=places[offset[0]] if offset else None,
        inputs=reads([*features.evaluated, *(recipe[0][0] for recipe in offset)]),
        left_out=tuple(header.labels[name] for name in formula.left_out),
        **vars(catalogue.roles),
        centre=centre,
        evaluated=variables,
        weighting=catalogue.weights,
        frequency=catalogue.frequency,
        recipes=dense,
        indicators=indicators,
        known=known,
        fixed_effects=list(map(placed, outermost(factors))),
        absorbed=absorbed,
        exposed=catalogue.exposure,
    )


def _for_completion(
    catalogue: Catalogue, variables: list[Variable], recipes: Iterable[Recipe]
) -> list[Recipe]:
    """The columns whose gaps will be filled in; and those that tell what the response's one column cannot."""
    if not catalogue.gappy:
        return []
    gappy = [recipe for recipe in recipes if any(number in catalogue.gappy for number, _ in recipe)]
    classes = range(1, len(variables[catalogue.response].levels or ()))
    events = [((number, None),) for number in catalogue.survival[:1]]
    return [*gappy, *(((catalogue.response, level),) for level in classes), *events]


def _code(terms: list[Term], variables: list[Variable], given: Collection[Term]) -> list[DesignColumn]:
    """The columns of a side, under names that differ even if a data column is called "Intercept" or "a:b"."""
    columns = code_terms(terms, variables, given)
    if repeated_names(columns):
        columns = code_terms(terms, list(map(_in_backticks, variables)), given)
        if repeated := repeated_names(columns):
            raise FormulaError(f"two coefficients would be named {repeated[0]!r}; rename a column or a level")
    return columns


def _in_backticks(variable: Variable) -> Variable:
    name = "`Intercept`" if variable.name == "Intercept" else quote(variable.name)
    return variable._replace(name=name) if variable.expression.head == variable.name else variable


def _single_column(number: int, variables: list[Variable], node: SyntaxNode) -> Recipe:
    """The recipe for a response or an offset. That of a factor gives its codes, from 0."""
    levels, width = variables[number].levels, variables[number].width
    if width > 1:
        raise node.error(f"one column is needed here, but this makes {width}")
    if levels is None:
        return ((number, None),)
    return ((number, 1 if len(levels) == 2 else tuple(map(float, range(len(levels))))),)


def _offset_column(number: int, variables: list[Variable], formula: Formula) -> Recipe:
    node = (formula.features.offsets or [formula.response])[0]  # an exposure alone makes an offset
    if variables[number].levels not in (None, (False, True)):
        raise node.error("an offset must be numeric, but this holds text or categories")
    return _single_column(number, variables, node)

"""From terms to columns: patsy's order, contrasts and names, as recipes that blocks are filled from.

A *piece* is ``(variable, pick)``. For a numeric variable, ``pick`` is None or a column of its basis. For a
categorical one it is a level, whose indicator is meant, or a tuple with a number for each level.
A *recipe* is a tuple of pieces, and stands for their product; the empty recipe is the constant.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from patsy import PatsyError, contrasts

from eermstat.errors import DataError, FormulaError
from eermstat.formula.design.redundancy import codings
from eermstat.formula.evaluate.variables import Variable
from eermstat.formula.limits import MAX_CONTRAST_LEVELS, MAX_FACTORS_IN_TERM, check_width
from eermstat.inputs.levels import listing, positions

Piece = tuple[int, Any]
Recipe = tuple[Piece, ...]

_FEWEST_INDICATORS = 8  # fewer columns than this are faster as part of the dense product


class DesignColumn(NamedTuple):
    """A column of one side: its coefficient's name, its term's name, and how it is computed."""

    name: str
    term: str
    recipe: Recipe


class Indicators(NamedTuple):
    """A set of ``width`` columns, of which each row has at most one that is not zero, so that codes can hold them.

    Indexed by a row's levels of ``factors``, ``table`` gives that column, or ``width`` for none. The value there is
    the product ``scale``.
    """

    factors: tuple[int, ...]
    scale: Recipe
    table: np.ndarray
    width: int


def code_terms(
    terms: Sequence[tuple[int, ...]], variables: Sequence[Variable], given: Collection[tuple[int, ...]] = ()
) -> list[DesignColumn]:
    """The columns of one side. Terms with the same numeric variables share a bucket, as in patsy.

    Those of the terms that are ``given`` get no columns here, and the others' contrasts allow for them.
    """
    buckets: dict[frozenset[int], list[tuple[int, ...]]] = {frozenset(): []}
    for term in terms:
        numbers = frozenset(v for v in term if variables[v].levels is None)
        if len(term) - len(numbers) > MAX_FACTORS_IN_TERM:
            name = _joined([variables[v].name for v in term])
            raise FormulaError(f"{name} crosses more than {MAX_FACTORS_IN_TERM} factors, which is the limit")
        buckets.setdefault(numbers, []).append(term)
    columns: list[DesignColumn] = []
    for numbers, bucket in buckets.items():
        covered: set[Any] = set()
        for term in sorted(bucket, key=len):
            name = _joined([variables[v].name for v in term])
            only_numbers = len(bucket) == 1 and len(term) == len(numbers)
            for full in [{}] if only_numbers else codings(term, numbers, covered):
                if term in given:
                    continue
                choices = [_choices(v, variables[v], full.get(v)) for v in term if v in numbers or v in full]
                check_width(len(columns) + math.prod(map(len, choices)), name)
                for backwards in product(*reversed(choices)):
                    label = _joined([label for label, _ in reversed(backwards)])
                    columns.append(DesignColumn(label, name, tuple(sorted(piece for _, piece in backwards))))
    return columns


def _joined(names: list[str]) -> str:
    return ":".join(names) if names else "Intercept"


def _choices(number: int, variable: Variable, full: bool | None) -> list[tuple[str, Piece]]:
    """The name and the piece of each column that a variable brings to a term.

    ``full`` asks for a column for every level of a factor, where contrasts leave one out.
    """
    name, levels = variable.name, variable.levels
    if levels is None and variable.width == 1:
        return [(name, (number, None))]
    if levels is None:
        return [(f"{name}[{j}]", (number, j)) for j in range(variable.width)]
    if len(levels) == 1 and not full:
        raise variable.one_level_error()
    coding = variable.coding or {"contrast": "Treatment"}
    # Where all levels are needed, R gives each an indicator, and patsy adds a constant to the contrasts.
    if coding["contrast"] != "Treatment" and not (full and coding.get("from_r")):
        matrix = _contrast_matrix(variable, bool(full))
        picks = map(tuple, matrix.matrix.T.astype(float).tolist())
        return [(name + suffix, (number, pick)) for suffix, pick in zip(matrix.column_suffixes, picks)]
    # patsy would build a levels-by-levels matrix for these.
    reference = None if full else _reference(variable, coding)
    mark = "" if full else "T."
    return [(f"{name}[{mark}{level}]", (number, j)) for j, level in enumerate(levels) if j != reference]


def reference_of(variable: Variable) -> int:
    """The code of the level that treatment contrasts leave out; under other contrasts, of the first."""
    coding = variable.coding or {"contrast": "Treatment"}
    return _reference(variable, coding) if coding["contrast"] == "Treatment" else 0


def _reference(variable: Variable, coding: dict[str, Any]) -> int:
    """patsy's ``reference`` is a level, or else a position from 0; R's ``base`` is a position from 1."""
    levels, wanted = variable.levels or (), coding.get("reference")
    if (base := coding.get("base")) is not None:
        if base not in range(len(levels) + 1):
            raise DataError(f"the base of {variable.name!r} must be a position from 1 to {len(levels)}")
        return (base - 1) % len(levels)
    place = 0 if wanted is None else int(positions([wanted], levels)[0])
    if place >= 0:
        return place
    if isinstance(wanted, int) and -len(levels) <= wanted < len(levels):
        return wanted % len(levels)
    raise DataError(f"{variable.name!r} has no level {wanted!r} in the rows used, only {listing(levels)}")


def _contrast_matrix(variable: Variable, full: bool) -> contrasts.ContrastMatrix:
    levels, settings = list(variable.levels or ()), dict(variable.coding)
    if len(levels) > MAX_CONTRAST_LEVELS:
        raise DataError(
            f"{variable.name!r} has {len(levels):,} levels, and the limit is {MAX_CONTRAST_LEVELS} for "
            "contrasts other than treatment ones"
        )
    kind = settings.pop("contrast")
    settings.pop("from_r", None)
    try:
        coding = settings["matrix"] if kind == "matrix" else getattr(contrasts, kind)(**settings)
        matrix = contrasts.code_contrast_matrix(full, levels, coding)
    except (PatsyError, ValueError, IndexError, TypeError, AttributeError) as error:
        raise DataError(f"cannot code {variable.name!r}: {error}") from error
    if len(matrix.matrix) != len(levels):
        raise DataError(f"the contrasts of {variable.name!r} need a row for each of its {len(levels)} levels")
    return matrix


def repeated_names(columns: Sequence[DesignColumn]) -> list[str]:
    return [name for name, count in Counter(column.name for column in columns).items() if count > 1]


def arrange(
    sides: Sequence[Sequence[Recipe]], always_dense: Collection[Recipe], variables: Sequence[Variable]
) -> tuple[list[Recipe], list[Indicators], dict[Recipe, int]]:
    """Split the distinct recipes into dense columns and sets of indicators, and give each its place.

    Each of the ``sides`` has either all the columns of a set, or none.
    """
    distinct = dict.fromkeys([(), *(recipe for side in sides for recipe in side), *always_dense])
    members = list(map(set, sides))
    families: dict[tuple[tuple[int, ...], Recipe, tuple[bool, ...]], list[Recipe]] = defaultdict(list)
    for recipe in distinct:
        factors = tuple(v for v, pick in recipe if variables[v].levels and isinstance(pick, int))
        if factors and recipe not in always_dense:
            scale = tuple(piece for piece in recipe if piece[0] not in factors)
            families[factors, scale, tuple(recipe in side for side in members)].append(recipe)
    families = {key: family for key, family in families.items() if len(family) >= _FEWEST_INDICATORS}
    sparse = dict.fromkeys(recipe for family in families.values() for recipe in family)
    dense = [recipe for recipe in distinct if recipe not in sparse]
    indicators = []
    for (factors, scale, _), family in families.items():
        table = np.full([len(variables[v].levels or ()) for v in factors], len(family), np.intp)
        for place, recipe in enumerate(family):
            table[tuple(pick for v, pick in recipe if v in factors)] = place
        indicators.append(Indicators(factors, scale, table, len(family)))
    return dense, indicators, {recipe: place for place, recipe in enumerate([*dense, *sparse])}

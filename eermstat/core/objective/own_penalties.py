"""The user's own penalty and constraints.

Each function is called once, on stand-in weights, and what it returns is copied for every program that needs it.
So a variable or a cvxpy parameter that changes after the fit cannot reach figures that are worked out later.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from eermstat.core.data.columns import Vector
from eermstat.core.objective.penalties import Weights, WeightTerm
from eermstat.errors import EERMError


@dataclass(frozen=True)
class OwnPenalty(WeightTerm):
    stand_in: cp.Variable
    names: Sequence[str]  # of the weights that it stands for
    expression: Any

    @classmethod
    def of(cls, function: Callable[[Weights], Any], names: Sequence[str], is_slope: Vector) -> "OwnPenalty":
        stand_in, found = _call("penalty", function, names, is_slope)
        found = cp.Constant(found) if isinstance(found, int | float) else found
        if not isinstance(found, cp.Expression) or not found.is_scalar():
            shape = f" of shape {found.shape}" if hasattr(found, "shape") else ""
            raise EERMError(f"penalty must return one cvxpy expression; got {type(found).__name__}{shape}.")
        found = _frozen("penalty", found)
        if not found.is_convex():
            raise EERMError(
                f"penalty is not convex by cvxpy's rules (its curvature is {found.curvature.lower()}), so the "
                "KKT conditions would prove nothing. Build it from convex atoms such as cp.norm1 or cp.square."
            )
        return cls(stand_in, names, cp.sum(found))

    def penalty(self, w: Weights) -> Any:
        return self.expression.tree_copy({id(self.stand_in): w.among(self.names).all})

    def __str__(self) -> str:
        return "own penalty"


@dataclass(frozen=True)
class OwnConstraints(WeightTerm):
    penalises = False
    stand_in: cp.Variable
    names: Sequence[str]  # of the weights that it stands for
    named: dict[str, Any]

    @classmethod
    def of(
        cls, function: Callable[[Weights], Any], names: Sequence[str], is_slope: Vector
    ) -> "OwnConstraints":
        stand_in, found = _call("constraints", function, names, is_slope)
        named = numbered(found if isinstance(found, list | tuple) else [found])
        return cls(stand_in, names, {name: _frozen(name, each) for name, each in named.items()})

    def constraints(self, w: Weights) -> dict[str, Any]:
        return {
            name: each.tree_copy({id(self.stand_in): w.among(self.names).all})
            for name, each in self.named.items()
        }

    def __str__(self) -> str:
        return "own constraints"


def _call(name: str, function: Any, names: Sequence[str], is_slope: Vector) -> tuple[cp.Variable, Any]:
    if not callable(function):
        raise EERMError(f"{name} must be a function of the weights, as in lambda w: ...; got {function!r}.")
    stand_in = cp.Variable(len(names), name="w")
    try:
        return stand_in, function(Weights(stand_in, names, is_slope))
    except EERMError:
        raise
    except Exception as error:  # cvxpy raises a bare Exception for 0 <= w <= 1
        raise EERMError(f"{name} raised {type(error).__name__}: {error}") from error


def _frozen(name: str, found: Any) -> Any:
    """A copy in which parameters and arrays are fixed at their present values."""
    refuse_perspective(found)
    leaves = [*found.parameters(), *found.constants()]
    if not all(
        leaf.value is not None and np.isfinite(leaf.value.sum() if leaf.ndim else leaf.value)
        for leaf in leaves
    ):
        raise EERMError(f"{name} holds a number that is infinite or NaN, or a parameter with no value.")
    values = {id(leaf): cp.Constant(1 * leaf.value) for leaf in leaves}
    nodes = [copy := found.tree_copy(values)]
    for node in nodes:  # an atom may also hold a parameter beside its arguments, as cp.huber holds M
        nodes += node.args
        for attribute, part in list(vars(node).items()):
            if isinstance(part, cp.Expression) and part.parameters():
                setattr(node, attribute, cp.Constant(np.array(part.value)))
    return copy


def refuse_perspective(found: Any) -> None:
    if any(atom.__module__ == "cvxpy.atoms.perspective" for atom in found.atoms()):
        raise EERMError(
            "cp.perspective cannot be used: cvxpy gives it no value where its scale is 0, as it is at the far end of "
            "the path. Write it with cp.quad_over_lin, cp.rel_entr or cp.kl_div, which are perspectives themselves."
        )


def numbered(constraints: Sequence[Any]) -> dict[str, Any]:
    """The user's constraints, checked, and named by their place in the list."""
    for at, constraint in enumerate(constraints):
        if not isinstance(constraint, cp.Constraint):
            raise EERMError(
                f"constraints must return a list of cvxpy constraints, such as [w['x'] >= 0]; item {at} is "
                f"a {type(constraint).__name__}."
            )
        if not constraint.is_dcp():
            raise EERMError(
                f"constraints[{at}] is not convex by cvxpy's rules, so the KKT conditions would prove nothing. "
                "Write it as convex <= concave, or as affine == affine."
            )
    return {f"constraints[{at}]": constraint for at, constraint in enumerate(constraints)}

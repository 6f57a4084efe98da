"""R's formulas on any frame: text and data in, blocks of numbers out."""

from eermstat.formula.design.blocks import Block
from eermstat.formula.design.design import Design, Part, Response
from eermstat.formula.design.learning import learn
from eermstat.formula.design.rows import Rows
from eermstat.formula.design.updating import update
from eermstat.formula.evaluate.scope import Scope, caller_scope

__all__ = ["Block", "Design", "Part", "Response", "Rows", "Scope", "caller_scope", "learn", "update"]

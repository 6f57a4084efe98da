"""R's formulas on any frame: text and data in, blocks of numbers out."""

from eermstat.formula.blocks import Block
from eermstat.formula.design import Design, Part, Response
from eermstat.formula.learning import learn
from eermstat.formula.rows import Rows
from eermstat.formula.scope import Scope, caller_scope
from eermstat.formula.updating import update

__all__ = ["Block", "Design", "Part", "Response", "Rows", "Scope", "caller_scope", "learn", "update"]

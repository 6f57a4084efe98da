"""R's formulas on any frame: text and data go in, and blocks of the design matrix come out.

`learn` runs the stages, each of which is a folder that imports only from those before it:

``parse``     the text, as sides and terms
``table``     the data, in memory or in Dask partitions
``library``   R's functions and operators
``evaluate``  each variable's value in each row, and the rows that are used
``design``    the columns of the design matrix, and its rows in blocks
"""

from eermstat.formula.design import derived
from eermstat.formula.design.blocks import Block
from eermstat.formula.design.design import Design, Part, Response
from eermstat.formula.design.fixed_effects import FactorTerm
from eermstat.formula.design.inputs import (
    Input,
    find_input,
    inputs_of,
    size_of,
    stands_alone,
    variables_by_feature,
)
from eermstat.formula.design.learning import learn
from eermstat.formula.design.rows import Rows, checking_once
from eermstat.formula.design.scenarios import Scenario, lone_scenario, over_scenarios
from eermstat.formula.design.updating import update
from eermstat.formula.evaluate.catalogue import Roles
from eermstat.formula.evaluate.scope import Scope, caller_scope

__all__ = [
    "FactorTerm",
    "Block",
    "Design",
    "Input",
    "Part",
    "Response",
    "Roles",
    "Rows",
    "Scenario",
    "Scope",
    "caller_scope",
    "checking_once",
    "derived",
    "find_input",
    "inputs_of",
    "learn",
    "lone_scenario",
    "over_scenarios",
    "size_of",
    "stands_alone",
    "update",
    "variables_by_feature",
]

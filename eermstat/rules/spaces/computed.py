"""Tables whose rules speak of computed columns, such as the log(x) of a tree's formula."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from eermstat.rules.blackbox.reader import Reader
from eermstat.rules.blackbox.table_space import TableSpace
from eermstat.rules.language.cells import Cells, Floats
from eermstat.rules.language.conditions import Condition


@dataclass(frozen=True)
class ComputedReader(Reader):
    """``compute`` gives the rules' columns from the user's table. It is code, so nothing of it is stored."""

    compute: Callable[[Any], pd.DataFrame]

    def __call__(self, data: Any) -> pd.DataFrame:
        return self.compute(data)

    def is_one(self, data: Any) -> bool:
        return False  # one row is a table too

    def frame(self, objects: Sequence[Any]) -> pd.DataFrame:
        return self.compute(pd.DataFrame(objects))

    def conditions(self, cells: Cells, targets: Floats) -> list[Condition]:
        return TableSpace(cells.frame).conditions(cells, targets)

    def contents(self, objects: Sequence[Any]) -> Iterable[bytes]:
        return (ascii(dict(row)).encode() for row in objects)

    def state(self, conditions: Iterable[Condition]) -> None:
        return None

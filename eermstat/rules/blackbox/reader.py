"""How one kind of object is taken from the user, shown to the rules, and handed to the black box.

A summary keeps its reader, and stores it, so that it can predict on new objects. A table needs none.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.rules.blackbox.memory import Keys
from eermstat.rules.language.cells import Cells, Floats
from eermstat.rules.language.conditions import Condition


class Illustration(NamedTuple):
    """A picture of what a condition means. ``draw`` draws it on the axes that it is given."""

    caption: str
    draw: Callable[[Any], object]


class Reader(ABC):
    """The user's data become a list of objects, in a form of the reader's choice, and those become a frame."""

    kind: ClassVar[str]

    def listed(self, data: Any) -> tuple[list[Any], pd.Index]:
        """The objects in ``data``, checked, and their index."""
        if isinstance(data, str | pd.DataFrame | dict) or not pd.api.types.is_list_like(data):
            raise DataError(f"expected a sequence of texts or objects, but got one {type(data).__name__}.")
        objects = list(data)
        return objects, data.index if isinstance(data, pd.Series) else pd.RangeIndex(len(objects))

    @abstractmethod
    def is_one(self, data: Any) -> bool:
        """Whether ``data`` is a single object, where it could be one or several."""

    @abstractmethod
    def frame(self, objects: Sequence[Any]) -> pd.DataFrame:
        """What conditions test, with a row for each object."""

    @abstractmethod
    def conditions(self, cells: Cells, targets: Floats) -> list[Condition]:
        """The conditions to build rules from, given centred and scaled ``targets`` for such a frame."""

    @abstractmethod
    def contents(self, objects: Sequence[Any]) -> Iterable[bytes]:
        """For each object, bytes that no other object has."""

    def batch(self, objects: Sequence[Any]) -> Any:
        """The objects in the form of the user's data, which is how the black box takes them."""
        return list(objects)

    def example(self, item: Any) -> Any:
        """One object as the user would hold it."""
        return item

    def state(self, conditions: Iterable[Condition]) -> dict[str, Any] | None:
        """The plain values that are stored so that these conditions can be tested on new objects."""
        return {"kind": self.kind}

    def illustrations(self, conditions: Iterable[Condition]) -> list[Illustration]:
        """Pictures for those conditions that words cannot explain."""
        return []

    def is_read(self, data: Any) -> bool:
        """Whether ``data`` is a frame for conditions to test already."""
        return isinstance(data, pd.DataFrame)

    def fingerprints(self, objects: Sequence[Any]) -> Keys:
        digests = (hashlib.blake2b(content, digest_size=8).digest() for content in self.contents(objects))
        return np.frombuffer(b"".join(digests), dtype="<u8")

    def several(self, data: Any) -> Any:
        """``data``, or if it is a single object a list of it."""
        return [data] if self.is_one(data) else data

    def __call__(self, data: Any) -> pd.DataFrame:
        if self.is_read(data):
            return data
        objects, index = self.listed([data] if isinstance(data, str) else data)
        return self.frame(objects).set_axis(index)

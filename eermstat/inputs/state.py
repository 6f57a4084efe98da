"""Versions of the plain state in which objects are stored, so that old files open in every later release."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from eermstat.errors import EERMError

State = dict[str, Any]


@dataclass(frozen=True)
class StateFormat:
    """How one kind of object is stored. To change the format, append a migration.

    Attributes
    ----------
    name : str
        What is stored, for messages.
    migrations : tuple of functions
        The first turns a state of version 1 into one of version 2, the second 2 into 3, and so on.

    Examples
    --------
    >>> old = StateFormat("box").stamp({"size": 3})
    >>> StateFormat("box", (lambda state: {"width": state["size"]},)).read(old)
    {'width': 3}
    """

    name: str
    migrations: tuple[Callable[[State], State], ...] = ()

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def stamp(self, fields: Mapping[str, Any]) -> State:
        """The fields, marked with today's version."""
        return {"version": self.version, **fields}

    def read(self, state: Mapping[str, Any]) -> State:
        """The fields of a stamped state, brought up to today's version."""
        fields = dict(state)
        version = fields.pop("version", None)
        if version not in range(1, self.version + 1):
            raise EERMError(
                f"this {self.name} was stored in format version {version}, and this eermstat reads up to "
                f"{self.version}; upgrade eermstat to open it."
            )
        for migrate in self.migrations[int(version) - 1 :]:
            fields = migrate(fields)
        return fields

"""`Batch`: some rows of a sample, with everything that a pass over them may need."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from eermstat.core.data.columns import Columns, Index, Indicator, Matrix, Vector


@dataclass(frozen=True)
class Batch:
    """Some rows: the design's centred columns, and the plain response, offset, weights and cluster codes.

    ``rated`` has, for each user, the mask of the rows that they rated, or None for all. It may be empty.

    With an ``exposure``, every mean is over its units: a row's loss counts once, but the row adds its exposure to the
    total weight, and has that much say in a conditional variance.

    ``attention`` is a further factor on that say. It is 0 in rows whose predictions are infinite, and its mean is 1.

    ``levels`` are the factors that a `Projection` is to take out. Once it has, ``seen`` has each user's own columns, or
    None for a user who sees ``z``.
    """

    z: Columns
    response: Vector
    offset: Vector | None
    weights: Vector | None
    groups: Index | None
    start: int
    chosen: Index | None = None  # of the block's rows, those that the batch holds, if not all
    rated: tuple[Vector | None, ...] = ()
    frequencies: Vector | None = None  # how many cases each row stands for; its weight is that of them all
    exposure: Vector | None = None
    levels: tuple[Indicator, ...] = ()
    seen: tuple[Columns | None, ...] = ()
    original: Columns | None = None  # ``z`` before a projection was reweighted for a family's errors
    attention: Vector | None = None
    within: Mapping[int, Columns] = field(default_factory=dict)  # see `CompletedSignal.within`

    @classmethod
    def of(cls, block: Any) -> "Batch":
        """The batch for a block of `eermstat.formula`, which has the same fields."""
        if isinstance(block, Batch):
            return block
        z = Columns(block.dense, tuple(Indicator(*part) for part in block.indicators))
        return cls(
            z,
            block.response,
            block.offset,
            block.weights,
            block.groups,
            block.start,
            rated=block.rated,
            frequencies=block.frequencies,
            exposure=block.exposure,
            levels=tuple(Indicator(*part) for part in block.levels),
        )

    def __len__(self) -> int:
        return self.z.dense.shape[1]

    def weigh(self, values: Vector) -> Vector:
        return values if self.weights is None else values * self.weights

    def total(self, values: Any) -> float:
        """The weighted sum of a value for each row, or of one for all."""
        return float(self.weigh(np.broadcast_to(values, len(self))).sum())

    def units(self) -> Any:
        """Each row's exposure; or the number 1."""
        return 1.0 if self.exposure is None else self.exposure

    def say(self) -> Any:
        """Each row's `units`, as they count in a conditional variance."""
        return self.units() if self.attention is None else self.units() * self.attention

    @property
    def unit_weights(self) -> Vector | None:
        """What each row adds to the sample's weight, where None stands for ones."""
        return self.weights if self.exposure is None else self.weigh(self.exposure)

    @property
    def cases(self) -> int:
        return len(self) if self.frequencies is None else int(self.frequencies.sum())

    @property
    def each_weight(self) -> Any:
        """The weight of one of the cases that a row stands for."""
        return self.weigh(1.0 if self.frequencies is None else 1 / self.frequencies)  # type: ignore[arg-type]

    @property
    def positions(self) -> Index:
        """Of the batch's rows, among those of the sample."""
        return self.start + (np.arange(len(self)) if self.chosen is None else self.chosen)

    def own(self, values: Vector) -> Vector:
        """This batch's share of a vector that has one value for each row of the sample."""
        return values[self.start :][slice(len(self)) if self.chosen is None else self.chosen]

    def rows(self, which: Index) -> "Batch":
        def some(values: Any) -> Any:
            return values if values is None else values[which]

        vectors = ("response", "offset", "weights", "groups", "frequencies", "exposure", "attention")
        return replace(
            self,
            z=self.z.rows(which),
            chosen=which if self.chosen is None else self.chosen[which],
            rated=tuple(map(some, self.rated)),
            levels=tuple(part._replace(codes=part.codes[which]) for part in self.levels),
            seen=tuple(z and z.rows(which) for z in self.seen),
            within={user: z.rows(which) for user, z in self.within.items()},
            original=self.original and self.original.rows(which),
            **{name: some(getattr(self, name)) for name in vectors},
        )

    def with_columns(self, columns: Index, values: Matrix) -> "Batch":
        """A copy in which these dense ``columns`` have other ``values``."""
        dense = self.z.dense.copy()
        dense[columns] = values
        return replace(self, z=Columns(dense, self.z.indicators))

    def is_rated(self, user: int) -> Vector:
        mask = self.rated[user] if self.rated else None
        return np.ones(len(self), bool) if mask is None else mask

    def signal_dot(self, user: int, coefs: Matrix) -> Matrix:
        """A user's columns of plain rows times ``coefs``, with NaN in the rows that lack their signal."""
        return np.where(self.is_rated(user), self.columns_of(user).dot(coefs), np.nan)

    def columns_of(self, user: int) -> Columns:
        """The columns that a user sees. In plain rows, the ``levels`` follow them."""
        if self.seen:
            return self.seen[user] or self.z
        return Columns(self.z.dense, self.levels) if self.levels else self.z

    def seen_by(self, user: int) -> "Batch":
        """The rows with the columns and the weights that make one user's conditional variance."""
        columns = self.columns_of(user)
        weights = self.unit_weights if self.attention is None else self.weigh(self.say())
        return replace(
            self, z=columns, seen=(), original=None, weights=weights, exposure=None, attention=None
        )

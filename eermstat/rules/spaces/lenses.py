"""Ways to describe every square patch of some pictures by a few numbers: its pixels, shape, texture or embedding.

Large pictures are shrunk first, to a *grid* of at most `GRID` cells a side. Their texture is taken before that.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eermstat.errors import DataError, EERMError
from eermstat.rules.language.cells import Ints, Mask

GRID = 56
CHUNK_CELLS = 20_000
CHUNK_PIXELS = 2_000_000
EMBEDDED = 64  # patches in one call of an embedding
# A texture is the mean difference between pixels that are this far apart, down and across.
OFFSETS = ((0, 1), (1, 0), (1, 1), (1, -1), (0, 2), (2, 0), (2, 2), (2, -2))

Singles = NDArray[np.float32]


def shrinkage(shape: Sequence[int]) -> int:
    """The pixels along one side of a cell of the grid."""
    return -(-max(shape[:2]) // GRID)


def _shrunk(maps: Singles, factor: int) -> Singles:
    """The mean of each cell, in the last two dimensions. What is left over at the edges is cut off."""
    return _box_means(maps, factor, factor) if factor > 1 else maps


def _box_means(maps: Singles, size: int, stride: int = 1) -> Singles:
    """The mean of each square of ``size`` that lies inside the last two dimensions."""
    height, width = maps.shape[-2:]
    rows = reduce(np.add, (maps[..., i : height - size + i + 1 : stride, :] for i in range(size)))
    sums = reduce(np.add, (rows[..., i : width - size + i + 1 : stride] for i in range(size)))
    return sums / np.float32(size * size)


class Pictures:
    """Pictures of one shape, as height by width by channels, with the maps that lenses share.

    ``scale`` is the darkest and the brightest value of the data. ``embed`` gives vectors for a list of such arrays.
    """

    def __init__(
        self, images: Sequence[Any], scale: tuple[float, float], embed: Callable[[Any], Any] | None
    ) -> None:
        self.images = images
        self.scale = scale
        self.embed = embed
        self.factor = shrinkage(images[0].shape)

    def chunks(self) -> Iterator["Pictures"]:
        """The pictures, in parts that are small enough to describe at once."""
        step = max(min(CHUNK_CELLS * self.factor**2, CHUNK_PIXELS) // self.images[0][..., 0].size, 1)
        for start in range(0, len(self.images), step):
            yield self.only(self.images[start : start + step])

    def only(self, images: Sequence[Any]) -> "Pictures":
        return Pictures(images, self.scale, self.embed)

    @cached_property
    def _pixels(self) -> Singles:
        low, high = map(np.float32, self.scale)
        return (np.array(self.images, np.float32).transpose(3, 0, 1, 2) - low) / (high - low)

    @cached_property
    def colours(self) -> Singles:
        """From 0 to 1, as channels by pictures by the grid."""
        return np.ascontiguousarray(_shrunk(self._pixels, self.factor))

    @cached_property
    def roughness(self) -> Singles:
        """The differences in brightness at each of the `OFFSETS`, by pictures by the grid."""
        grey = self._pixels.mean(axis=0)
        height, width = grey.shape[1:]
        padded = np.pad(grey, ((0, 0), (0, 2), (2, 2)), mode="reflect")
        shifted = (
            padded[:, down : down + height, 2 + across : 2 + across + width] for down, across in OFFSETS
        )
        return np.array([_shrunk(np.abs(grey - other), self.factor) for other in shifted])


@dataclass(frozen=True)
class Lens(ABC):
    """Looks at squares of ``size`` cells, one every `stride` cells."""

    size: int
    name: ClassVar[str]

    @property
    @abstractmethod
    def stride(self) -> int: ...

    @abstractmethod
    def describe(self, pictures: Pictures) -> Singles:
        """The numbers for each patch: numbers by pictures by patches down by patches across."""

    def corners(self, shape: Sequence[int]) -> tuple[Ints, Ints]:
        """The pixel at which each patch starts, down and across."""
        factor = shrinkage(shape)
        down, across = (
            factor * np.arange(0, side // factor - self.size + 1, self.stride) for side in shape[:2]
        )
        return down, across

    def crop(self, image: Any, patch: int) -> Any:
        """The pixels of a patch, which is numbered along the rows."""
        down, across = self.corners(image.shape)
        top = down[patch // len(across)]
        left = across[patch % len(across)]
        side = self.size * shrinkage(image.shape)
        return image[top : top + side, left : left + side]

    def coverage(self, shape: Sequence[int]) -> tuple[Singles, Singles]:
        """Whether each row of pixels is in each row of patches; and the same for the columns."""
        side = self.size * shrinkage(shape)
        offsets = (np.arange(length)[:, None] - starts for length, starts in zip(shape, self.corners(shape)))
        rows, columns = (((offset >= 0) & (offset < side)).astype(np.float32) for offset in offsets)
        return rows, columns


def covered(patches: np.ndarray, coverage: tuple[Singles, Singles]) -> Mask:
    """The pixels that lie in any of the ``patches`` that are marked by a 1, along the rows."""
    rows, columns = coverage
    shape = rows.shape[1], columns.shape[1]
    return rows @ patches[: shape[0] * shape[1]].reshape(shape).astype(np.float32) @ columns.T > 0


class PixelLens(Lens):
    """What a patch looks like: its colours, averaged down to at most five by five."""

    name = "pixels"

    @property
    def _cell(self) -> int:
        return 1 if self.size <= 5 else self.size // 4

    @property
    def stride(self) -> int:
        return max(self._cell // 2, 1)

    def describe(self, pictures: Pictures) -> Singles:
        return self._sampled(pictures.colours)

    def _sampled(self, maps: Singles) -> Singles:
        means = _box_means(maps, self._cell)
        down, across = (side - self.size + 1 for side in maps.shape[2:])
        starts = range(0, self.size, self._cell)
        return np.concatenate(
            [
                means[:, :, y : y + down : self.stride, x : x + across : self.stride]
                for y in starts
                for x in starts
            ]
        )


class ShapeLens(PixelLens):
    """A patch's brightness less its mean, which finds a faint or see-through mark on any background."""

    name = "shape"

    def describe(self, pictures: Pictures) -> Singles:
        values = self._sampled(pictures.colours.mean(axis=0, keepdims=True))
        return values - values.mean(axis=0)


class TextureLens(Lens):
    """A patch's mean colour, and how rough it is in each direction. These do not change as a texture shifts."""

    name = "texture"

    @property
    def stride(self) -> int:
        return max(self.size // 4, 1)

    def describe(self, pictures: Pictures) -> Singles:
        return _box_means(np.concatenate([pictures.colours, pictures.roughness]), self.size, self.stride)


class EmbeddingLens(Lens):
    """The user's embedding of a patch, enlarged to the size of a picture, as in ACE (Ghorbani and others, 2019)."""

    name = "embedding"

    @property
    def stride(self) -> int:
        return max(self.size // 2, 1)

    def describe(self, pictures: Pictures) -> Singles:
        if pictures.embed is None:
            raise EERMError(
                "these rules have patches of your embedding; pass it again, as from_json(text, embed=f)."
            )
        height, width = pictures.images[0].shape[:2]
        down, across = self.corners((height, width))
        crops = [
            self.crop(image, patch) for image in pictures.images for patch in range(len(down) * len(across))
        ]
        # Copies of one picture share most of their patches, and each is embedded once.
        numbers = pd.factorize(np.array([crop.tobytes() for crop in crops], dtype=object))[0]
        distinct = [crops[place] for place in np.unique(numbers, return_index=True)[1]]
        rows = np.arange(height) * len(crops[0]) // height
        columns = np.arange(width) * len(crops[0]) // width
        batches = (distinct[start : start + EMBEDDED] for start in range(0, len(distinct), EMBEDDED))
        vectors = np.concatenate(
            [_embedded(pictures.embed, [c[rows][:, columns] for c in some]) for some in batches]
        )
        return vectors[numbers].T.reshape(-1, len(pictures.images), len(down), len(across))


def _embedded(embed: Callable[[Any], Any], images: list[Any]) -> Singles:
    vectors = np.asarray(embed(images), dtype=np.float32)
    if vectors.ndim != 2 or len(vectors) != len(images) or not np.isfinite(vectors).all():
        raise DataError(
            f"embed must give a row of finite numbers for each image, but for {len(images)} images it gave an array "
            f"of shape {vectors.shape}."
        )
    return vectors


LENSES = {lens.name: lens for lens in (PixelLens, ShapeLens, TextureLens, EmbeddingLens)}


def lenses_for(shape: Sequence[int], embedded: bool) -> list[Lens]:
    """The lenses that suit pictures of a shape. No patch is wider than half of a picture."""
    side = min(shape[:2]) // shrinkage(shape)
    plain: list[Lens] = [
        *map(PixelLens, (3, 5, 8, 16)),
        *map(ShapeLens, (3, 5)),
        *map(TextureLens, (4, 8, 16)),
    ]
    found = [lens for lens in plain if lens.size <= max(side // 2, 3)]
    return [*found, EmbeddingLens(2 * max(side // 5, 1))] if embedded else found

"""Images as users hold them, and as arrays of height by width by channels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from eermstat.errors import DataError

CHANNELS = (1, 3, 4)
SMALLEST_SIDE = 4
MAX_PIXELS = 2048 * 2048
MAX_ASPECT = 12  # the longer side over the shorter
SHAPES = (
    "Images are an array of rows by height by width, with any 1, 3 or 4 channels first or last; or a list."
)


def _is_pillow(image: Any) -> bool:
    return hasattr(image, "getbands")


def images_in(data: Any) -> tuple[list[Any], pd.Index]:
    if isinstance(data, str | dict | pd.DataFrame) or not pd.api.types.is_list_like(data):
        raise DataError(f"expected images, but got one {type(data).__name__}. {SHAPES}")
    return list(data), data.index if isinstance(data, pd.Series) else pd.RangeIndex(len(data))


def _numbers(image: Any) -> np.ndarray:
    """The image's own array. That of a palette would hold no colours."""
    if _is_pillow(image) and image.mode not in ("L", "RGB", "RGBA"):
        raise DataError(f'an image has the mode {image.mode!r}; convert it with image.convert("RGB").')
    try:
        values = np.asarray(image)
    except ValueError:
        raise DataError(f"an image has rows of different lengths. {SHAPES}") from None
    if values.dtype.kind not in "biuf":
        if values.ndim == 0:
            raise DataError(f"an image must hold numbers, but one is {image!r:.60}. Open any files first.")
        raise DataError(f"an image must hold real numbers, but one has the dtype {values.dtype}.")
    return values


def _channels_first(shape: Sequence[int]) -> bool:
    return len(shape) == 3 and shape[0] in CHANNELS and shape[2] not in CHANNELS


def as_array(image: Any) -> np.ndarray:
    """An image as height by width by channels, checked."""
    given = _numbers(image)
    values = (
        given[..., None]
        if given.ndim == 2
        else np.moveaxis(given, 0, 2)
        if _channels_first(given.shape)
        else given
    )
    if values.ndim != 3 or values.shape[2] not in CHANNELS:
        raise DataError(f"an image has shape {given.shape}. {SHAPES}")
    height, width = values.shape[:2]
    if (
        min(height, width) < max(SMALLEST_SIDE, max(height, width) / MAX_ASPECT)
        or height * width > MAX_PIXELS
    ):
        raise DataError(
            f"an image is {height} by {width}. Each side must have at least {SMALLEST_SIDE} pixels and 1/{MAX_ASPECT} "
            f"of the other's, and the limit is {MAX_PIXELS:,} in all. Resize it as the model does."
        )
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise DataError("an image has missing or infinite pixels; fill them as the model does.")
    return values


@dataclass(frozen=True, eq=False)
class ImageForm:
    """How the user holds images, and so the black box takes them: like ``first``, and ``stacked`` or in a list."""

    first: Any
    stacked: bool

    @classmethod
    def of(cls, data: Any) -> Self:
        images, _ = images_in(data)
        if not images:
            raise DataError("data has no images, and needs at least 2.")
        if len(dtypes := {str(image.dtype) for image in images if hasattr(image, "dtype")}) > 1:
            raise DataError(f"the images must have one dtype, and one scale, but have {sorted(dtypes)}.")
        return cls(images[0], not isinstance(data, list | tuple | pd.Series))

    def _laid_out(self, images: Sequence[np.ndarray]) -> np.ndarray:
        like = np.asarray(self.first)
        values = np.array(images, dtype=like.dtype)
        if like.ndim == 2:
            return values[..., 0]
        return np.ascontiguousarray(np.moveaxis(values, 3, 1)) if _channels_first(like.shape) else values

    def batch(self, images: Sequence[np.ndarray]) -> Any:
        values = self._laid_out(images)
        if _is_pillow(self.first):
            from PIL import Image

            return list(map(Image.fromarray, values))
        if hasattr(self.first, "new_tensor"):  # torch's
            values = self.first.new_tensor(values)
        return values if self.stacked else list(values)

"""Images as the sets of learned patches that they have. The patches are stored with the rules that name them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eermstat.errors import DataError
from eermstat.rules.blackbox.reader import Illustration, Reader
from eermstat.rules.language.cells import IMAGE, Cells, Floats
from eermstat.rules.language.conditions import Condition, Has
from eermstat.rules.spaces.concepts import presence
from eermstat.rules.spaces.gallery import Example, draw_examples, draw_look
from eermstat.rules.spaces.image_forms import ImageForm, as_array, images_in
from eermstat.rules.spaces.lenses import Pictures, Singles
from eermstat.rules.spaces.patches import Patch, distance_maps, roots

# New images are on another scale if their range is this many times the data's, or one over it.
OUT_OF_SCALE = 20

Embed = Callable[[Any], Any]


@dataclass(frozen=True, eq=False)
class ImageReader(Reader):
    """Every image has one ``shape``. ``scale`` is the darkest and the brightest value of those that were learned from.

    A loaded reader has no ``form``, and no ``examples`` of its patches in real pictures.
    """

    shape: tuple[int, ...]
    scale: tuple[float, float] = (0.0, 1.0)
    patches: Sequence[Patch] = ()
    embed: Embed | None = None
    form: ImageForm | None = None
    examples: Mapping[str, Sequence[Example]] = field(default_factory=dict)
    kind = "images"

    def listed(self, data: Any) -> tuple[list[Any], pd.Index]:
        images, index = images_in(data)
        arrays = list(map(as_array, images))
        for place, image in enumerate(arrays):
            if image.shape != self.shape:
                raise DataError(
                    f"the images must all have the height, width and channels {self.shape}, but the one at position "
                    f"{place} has {image.shape}. Resize them as the model does."
                )
        if self.patches and arrays:
            self._check_scale(arrays)
        return arrays, index

    def _check_scale(self, images: Sequence[np.ndarray]) -> None:
        low = float(min(image.min() for image in images))
        high = float(max(image.max() for image in images))
        ratio = (high - low) / (self.scale[1] - self.scale[0])
        if ratio > OUT_OF_SCALE or (
            0 < ratio < 1 / OUT_OF_SCALE and high <= 1 and images[0].dtype.kind == "f"
        ):
            raise DataError(
                f"these images run from {low:g} to {high:g}, and those that the patches were learned from ran from "
                f"{self.scale[0]:g} to {self.scale[1]:g}. Put them on that scale."
            )

    def is_one(self, data: Any) -> bool:
        if isinstance(data, list | tuple | pd.Series):
            return False
        return sorted(side for side in np.shape(data) if side != 1) == sorted(
            side for side in self.shape if side != 1
        )

    def several(self, data: Any) -> Any:
        """An array of one image, such as ``images[:1]``, is a batch already."""
        own = np.ndim(self.form.first) if self.form else 2 + (self.shape[2] > 1)
        return [data] if self.is_one(data) and np.ndim(data) <= own else data

    def pictures(self, images: Sequence[np.ndarray]) -> Pictures:
        embed = self.embed
        return Pictures(images, self.scale, embed and (lambda some: embed(self.batch(some))))

    def distances(self, images: Sequence[np.ndarray]) -> Singles:
        """From each image, by its nearest patch, to each concept."""
        if not (len(images) and self.patches):
            return np.empty((len(images), len(self.patches)), dtype=np.float32)
        maps = (distance_maps(self.patches, some) for some in self.pictures(images).chunks())
        return roots(np.concatenate([np.transpose([each.min(axis=1) for each in some]) for some in maps]))

    def frame_at(self, distances: Singles) -> pd.DataFrame:
        names = np.array([patch.name for patch in self.patches], dtype=object)
        near = distances <= np.array([patch.radius for patch in self.patches])
        return pd.Series([tuple(names[row]) for row in near], dtype=object).to_frame(IMAGE)

    def frame(self, objects: Sequence[Any]) -> pd.DataFrame:
        return self.frame_at(self.distances(objects))

    def conditions(self, cells: Cells, targets: Floats) -> list[Condition]:
        return presence(IMAGE, [patch.name for patch in self.patches])

    def contents(self, objects: Sequence[Any]) -> Iterable[bytes]:
        return (image.tobytes() for image in objects)

    def batch(self, objects: Sequence[Any]) -> Any:
        return np.array(objects) if self.form is None else self.form.batch(objects)

    def example(self, item: Any) -> Any:
        return self.batch([item])[0]

    def named_by(self, conditions: Iterable[Condition]) -> list[Patch]:
        names = dict.fromkeys(condition.concept for condition in conditions if isinstance(condition, Has))
        return [patch for name in names for patch in self.patches if patch.name == name]

    def state(self, conditions: Iterable[Condition]) -> dict[str, Any]:
        patches = [
            {
                "number": patch.number,
                "lens": patch.lens.name,
                "size": patch.lens.size,
                "radius": patch.radius,
                "prototype": patch.prototype.tolist(),
                "weights": patch.weights.tolist(),
                "look": patch.look.tolist(),
            }
            for patch in self.named_by(conditions)
        ]
        return {
            "kind": self.kind,
            "shape": list(self.shape),
            "scale": list(self.scale),
            "patches": patches,
        }

    def illustrations(self, conditions: Iterable[Condition]) -> list[Illustration]:
        found = []
        for patch in self.named_by(conditions):
            if examples := self.examples.get(patch.name):
                caption = f"Above, {patch.name} is outlined where it lies. Below, it is painted out."
                found.append(Illustration(caption, partial(draw_examples, patch.name, examples)))
            else:
                caption = f"The average of what was found as {patch.name}."
                found.append(Illustration(caption, partial(draw_look, patch.name, patch.look)))
        return found

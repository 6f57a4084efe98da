"""Copies of images, and advice on them: a patch is painted out, or pasted in from another picture.

The copies also tell a cause from its company. A stamp that only happens to be on most pictures of wolves does not
move the black box when it is painted out or pasted in, and is then no concept for a rule.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from random import Random
from typing import Any, Self

import numpy as np
import pandas as pd

from eermstat.rules.language.cells import Floats, Ints, Mask
from eermstat.rules.spaces.gallery import Example
from eermstat.rules.spaces.image_forms import ImageForm, as_array
from eermstat.rules.spaces.image_reader import Embed, ImageReader
from eermstat.rules.spaces.lenses import Singles, covered, lenses_for
from eermstat.rules.spaces.objects import FIRST_EDIT, ORIGIN, SEED, Edit, ObjectSpace, indicators
from eermstat.rules.spaces.patches import Patch, best_radius, distance_maps, learn_patches, roots

EMBEDDING_BUDGET = 4_000  # since the patches of every copy must be embedded
BATCH_VALUES = 20_000_000
BACKDROP = 25  # the pictures without a patch, whose median paints it out
FOCUS = 0.8  # each concept is changed this many times as often as the one before it
CAUSAL = 0.25  # the share of a patch's association with an outcome that changing it must bring about
EXAMPLES = 3


class ImageSpace(ObjectSpace[ImageReader]):
    """``palette`` is the patches as first learned. They make the copies, which must not change afterwards."""

    def __init__(self, data: Any, embed: Embed | None = None) -> None:
        form = ImageForm.of(data)
        super().__init__(ImageReader(as_array(form.first).shape, embed=embed, form=form), data)
        self.batch = min(self.batch, max(BATCH_VALUES // self.objects[0].size, 1))
        self.budget = self.budget if embed is None else EMBEDDING_BUDGET
        self.palette = self.reader
        self._distances: dict[tuple[int, ...], Singles] = {}  # by row of codes, to each patch of the palette
        self._hits: dict[int, list[Any]] = {}  # for a real image and each of those, its near patches as bits

    def including(self, new: Any) -> tuple[Self, Ints, pd.Index]:
        space, rows, index = super().including(new)
        space._distances = {}
        space._hits = dict(self._hits)
        return space, rows, index

    def prepared(self, rows: Ints, labels: Ints, rng: np.random.Generator) -> Self:
        origins = rows[:, ORIGIN]
        images = [self.objects[origin] for origin in origins]
        low = float(min(image.min() for image in images))
        high = float(max(image.max() for image in images))
        reader = replace(self.reader, scale=(low, high if high > low else low + 1))
        lenses = lenses_for(reader.shape, reader.embed is not None)
        patches = learn_patches(lenses, reader.pictures(images), labels, rng)

        space = copy(self)
        space.palette = replace(reader, patches=patches)
        space._distances = {}
        space._hits = {}
        space._coverages = [patch.lens.coverage(reader.shape) for patch in patches]
        space._locate(origins.tolist())
        distances = space._measured(rows)
        near = distances <= [patch.radius for patch in patches]
        space._holders = [
            origins[own][np.argsort(far[own], kind="stable")] for own, far in zip(near.T, distances.T)
        ]
        space._backdrops = [
            space._median(origins[np.argsort(own, kind="stable")[:BACKDROP]]) for own in near.T
        ]
        space.reader = space._reader_of(patches)
        return space

    def _median(self, origins: Ints) -> np.ndarray:
        images = np.sort([self.objects[origin] for origin in origins], axis=0)
        return images[len(images) // 2]

    def _locate(self, origins: Sequence[int]) -> None:
        """Find where the patches lie in some real images."""
        new = [origin for origin in dict.fromkeys(origins) if origin not in self._hits]
        patches = self.palette.patches
        if not (new and patches):
            return
        waiting = iter(new)
        for some in self.palette.pictures([self.objects[origin] for origin in new]).chunks():
            maps = distance_maps(patches, some)
            hits = [np.packbits(squares <= patch.radius**2, axis=1) for squares, patch in zip(maps, patches)]
            least = roots(np.transpose([squares.min(axis=1) for squares in maps]))
            for i, origin in zip(range(len(least)), waiting):
                self._hits[origin] = [bits[i] for bits in hits]
                self._distances[(origin,)] = least[i]

    def _pixels(self, origin: int, concept: int) -> Mask:
        """Where a real image has a patch of the palette."""
        self._locate([origin])
        rows, columns = self._coverages[concept]
        hits = np.unpackbits(self._hits[origin][concept], count=rows.shape[1] * columns.shape[1])
        return covered(hits, (rows, columns))

    def _measured(self, rows: Ints) -> Singles:
        """Each row's distance to each patch of the palette."""
        keys = [tuple(np.trim_zeros(row, "b").tolist()) or (0,) for row in rows]
        new = sorted({key: place for place, key in enumerate(keys) if key not in self._distances}.items())
        for start in range(0, len(new), self.batch):
            some, places = zip(*new[start : start + self.batch])
            self._distances.update(zip(some, self.palette.distances(self.inputs(rows[list(places)]))))
        return np.array([self._distances[key] for key in keys]).reshape(len(rows), len(self.palette.patches))

    def frame(self, rows: Ints) -> pd.DataFrame:
        return self.reader.frame_at(
            self._measured(rows)[:, [patch.number - 1 for patch in self.reader.patches]]
        )

    def _painted(self, image: np.ndarray, pixels: Mask, source: np.ndarray) -> np.ndarray:
        return np.where(pixels[..., None], source, image)

    def varied(self, origin: int, donor: int, random: Random) -> np.ndarray:
        image = self.objects[origin]
        concepts = range(len(self.palette.patches))
        if not concepts:
            return image
        for concept in random.choices(concepts, [FOCUS**rank for rank in concepts], k=random.randint(1, 2)):
            if (pixels := self._pixels(origin, concept)).any():
                plain = not self._pixels(donor, concept).any()
                image = self._painted(
                    image, pixels, self.objects[donor] if plain else self._backdrops[concept]
                )
            elif len(holders := self._holders[concept]):
                holder = holders[random.randrange(len(holders))]
                image = self._painted(image, self._pixels(holder, concept), self.objects[holder])
        return image

    def refined(self, rows: Ints, labels: Ints) -> Self:
        """Fit each radius to the copies too, and keep the patches that move the black box."""
        distances = self._measured(rows)
        targets = indicators(labels)
        real = (rows[:, SEED] == 0) & ~rows[:, FIRST_EDIT:].any(axis=1)
        sources = pd.Series(np.flatnonzero(real), rows[real, ORIGIN])[rows[:, ORIGIN]].to_numpy()
        kept = []
        for patch, far in zip(self.palette.patches, distances.T):
            radius, target, _ = best_radius(far, targets)
            if _is_cause((far <= radius).astype(float), targets[target], sources, real):
                kept.append(replace(patch, radius=radius))
        space = copy(self)
        space.reader = self._reader_of(kept)
        return space

    def _reader_of(self, patches: Sequence[Patch]) -> ImageReader:
        low, high = self.palette.scale
        examples = {}
        for patch in patches:
            concept = patch.number - 1
            holders = self._holders[concept]
            examples[patch.name] = []
            for holder in holders[
                np.unique(np.arange(EXAMPLES) * len(holders) // (2 * EXAMPLES))[: len(holders)]
            ]:
                pixels = self._pixels(holder, concept)
                painted = self._painted(self.objects[holder], pixels, self._backdrops[concept])
                before, after = (
                    ((i.astype(np.float32) - low) / (high - low)) for i in (self.objects[holder], painted)
                )
                examples[patch.name].append(Example(before, pixels, after))
        return replace(self.palette, patches=patches, examples=examples)

    def possible_edits(self, origin: int) -> list[Edit]:
        """An edit's ``how`` is the pixels to change, and the picture to take them from."""
        edits = []
        for patch in self.reader.patches:
            concept = patch.number - 1
            name = patch.name
            if (pixels := self._pixels(origin, concept)).any():
                how = pixels, self._backdrops[concept]
                words = f"paint out {name}"
                edits.append(
                    Edit(concept, name, name, True, False, words, how, -1, pixels.mean(), removes=True)
                )
            else:
                for holder in self._holders[concept][:EXAMPLES]:
                    how = self._pixels(holder, concept), self.objects[holder]
                    edits.append(
                        Edit(concept, name, name, False, True, f"paste in {name}", how, 1, how[0].mean())
                    )
        return edits

    def edited(self, item: np.ndarray, edits: Sequence[Edit]) -> np.ndarray:
        for edit in edits:
            item = self._painted(item, *edit.how)
        return item


def _is_cause(present: Floats, target: Floats, sources: Ints, real: Mask) -> bool:
    """Whether a concept moves the target between a copy and its source, as it does between real pictures."""
    changed = present - present[sources]
    effect = changed @ (target - target[sources]) / max(changed @ changed, 1)
    centred = present[real] - present[real].mean()
    association = centred @ target[real] / max(centred @ centred, 1e-9)
    return bool(effect > CAUSAL * max(association, 0))

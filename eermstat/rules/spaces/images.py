"""Copies of images, and advice on them: a patch is painted out, or pasted in from another picture."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from random import Random
from typing import Any, Self

import numpy as np
import pandas as pd

from eermstat.progress import start_pass
from eermstat.rules.blackbox.reader import Illustration
from eermstat.rules.language.cells import Ints
from eermstat.rules.language.conditions import Condition
from eermstat.rules.spaces.image_forms import ImageForm, as_array
from eermstat.rules.spaces.image_reader import Embed, ImageReader
from eermstat.rules.spaces.lenses import Singles, lenses_for
from eermstat.rules.spaces.objects import ORIGIN, SEED, Edit, ObjectSpace, indicators, known_name
from eermstat.rules.spaces.palette import Palette, painted
from eermstat.rules.spaces.patch_choice import chosen_patches
from eermstat.rules.spaces.patches import Patch, learn_patches

EMBEDDING_BUDGET = 4_000  # since the patches of every copy must be embedded
BATCH_VALUES = 20_000_000
FOCUS = 0.8  # each thing is changed this many times as often as the more telling one before it
FLOOR = 0.02  # so that even the least telling is tried
PASTES = 3  # the pictures from which advice tries to paste a patch in


class ImageSpace(ObjectSpace[ImageReader]):
    """The ``palette`` has all the patches as first learned, and makes the copies. Rules see one for each thing."""

    palette: Palette

    def __init__(self, data: Any, embed: Embed | None = None) -> None:
        form = ImageForm.of(data)
        super().__init__(ImageReader(as_array(form.first).shape, embed=embed, form=form), data)
        self.batch = min(self.batch, max(BATCH_VALUES // self.objects[0].size, 1))
        self.budget = self.budget if embed is None else EMBEDDING_BUDGET
        self._distances: dict[int, Singles] = {}  # from a row, by its key, to each patch of the palette
        self._shown: Mapping[int, Patch] = {}  # the patch by which rules see a thing

    def including(self, new: Any) -> tuple[Self, Ints, pd.Index]:
        space, rows, index = super().including(new)
        space._distances = {}  # the numbers of new images are used again
        return space, rows, index

    def prepared(self, rows: Ints, labels: Ints, rng: np.random.Generator) -> Self:
        images = self.inputs(rows)
        low = float(min(image.min() for image in images))
        high = float(max(image.max() for image in images))
        reader = replace(self.reader, scale=(low, high if high > low else low + 1))
        patches = learn_patches(
            lenses_for(reader.shape, reader.embed is not None), reader.pictures(images), labels, rng
        )
        space = copy(self)
        space.palette = Palette(replace(reader, patches=patches), images)
        space._distances = dict(zip(self.keys(rows).tolist(), space.palette.distances))
        return space._showing(
            {number: patches[thing[0]] for number, thing in enumerate(space.palette.things)}
        )

    def refined(self, rows: Ints, labels: Ints) -> Self:
        real = rows[:, SEED] == 0
        origins = pd.Series(np.flatnonzero(real), rows[real, ORIGIN])[rows[:, ORIGIN]].to_numpy()
        changes = (self._changed_things(Random(seed)) if seed else [] for seed in rows[:, SEED].tolist())
        alone = np.array([things[0] if len(set(things)) == 1 else -1 for things in changes])
        return self._showing(
            chosen_patches(self.palette, self._measured(rows), indicators(labels), origins, alone)
        )

    def _showing(self, patches: Mapping[int, Patch]) -> Self:
        space = copy(self)
        space._shown = patches
        named = [replace(patch, number=thing + 1) for thing, patch in patches.items()]
        examples = {patch.name: self.palette.examples(patch.number - 1) for patch in named}
        space.reader = replace(self.palette.reader, patches=named, examples=examples)
        return space

    def _measured(self, rows: Ints) -> Singles:
        """Each row's distance to each patch of the palette. Copies of one image are read together."""
        reader = self.palette.reader
        keys = self.keys(rows).tolist()
        new = [
            place
            for place in np.argsort(rows[:, ORIGIN], kind="stable")
            if keys[place] not in self._distances
        ]
        reach = start_pass(len(new), "images")
        for start in range(0, len(new), self.batch):
            if reach:
                reach(start)
            some = new[start : start + self.batch]
            self._distances.update(
                zip((keys[place] for place in some), reader.distances(self.inputs(rows[some])))
            )
        return np.array([self._distances[key] for key in keys]).reshape(len(rows), len(reader.patches))

    def frame(self, rows: Ints) -> pd.DataFrame:
        return self.reader.frame_at(
            self._measured(rows)[:, [patch.number - 1 for patch in self._shown.values()]]
        )

    def _changed_things(self, random: Random) -> list[int]:
        things = range(len(self.palette.things))
        chances = [FOCUS**thing + FLOOR for thing in things]
        return random.choices(things, chances, k=random.randint(1, 2)) if things else []

    def varied(self, origin: int, donor: int, random: Random) -> np.ndarray:
        """Painting out has two fillings, lest the model react to one of them."""
        palette = self.palette
        image = own = self.objects[origin]
        other = self.objects[donor]
        for thing in self._changed_things(random):
            if (pixels := palette.pixels(own, thing)).any():
                lent = random.random() < 0.5 and not palette.pixels(other, thing).any()
                image = painted(image, pixels, other if lent else palette.filling(own, pixels, thing))
            else:
                holder = random.choice(palette.holders[thing])
                image = painted(image, palette.pixels(holder, thing), holder)
        return image

    def illustrations(self, row: Ints, conditions: Sequence[Condition]) -> list[Illustration]:
        """The image itself where it has a patch, and otherwise the patch's average."""
        image = self.objects[row[ORIGIN]]
        examples = {
            patch.name: [self.palette.example(image, patch.number - 1)]
            for patch in self.reader.named_by(conditions)
            if self.palette.pixels(image, patch.number - 1).any()
        }
        return replace(self.reader, examples=examples).illustrations(conditions)

    def subject(self, name: str) -> str:
        return known_name(name, [patch.name for patch in self.reader.patches], "patch named")

    def possible_edits(self, origin: int) -> list[Edit]:
        """An edit's ``how`` is the pixels to change, and the picture to take them from."""
        edits = []
        for thing, name in zip(self._shown, (patch.name for patch in self.reader.patches)):
            if (pixels := self.palette.pixels(self.objects[origin], thing)).any():
                how = pixels, self.palette.filling(self.objects[origin], pixels, thing)
                words = f"paint out {name}"
                edits.append(
                    Edit(thing, name, name, True, False, words, how, -1, pixels.mean(), removes=True)
                )
                continue
            for holder in self.palette.holders[thing][:PASTES]:
                pixels = self.palette.pixels(holder, thing)
                edits.append(
                    Edit(
                        thing, name, name, False, True, f"paste in {name}", (pixels, holder), 1, pixels.mean()
                    )
                )
        return edits

    def edited(self, item: np.ndarray, edits: Sequence[Edit]) -> np.ndarray:
        for edit in edits:
            item = painted(item, *edit.how)
        return item

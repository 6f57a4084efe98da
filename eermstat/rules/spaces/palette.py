"""The learned patches as things to paint with: where each lies in the real images, and what paints it out."""

from collections.abc import Sequence

import numpy as np

from eermstat.rules.language.cells import Ints, Mask
from eermstat.rules.spaces.gallery import Example
from eermstat.rules.spaces.image_reader import ImageReader
from eermstat.rules.spaces.lenses import Singles, covered
from eermstat.rules.spaces.patches import distance_maps, roots

TOGETHER = 0.85  # the share of the pictures that counts as nearly all
OVERLAP = 0.1  # the share of their pixels that two patches have in common, if they show one thing
COMPARED = 30  # the pictures in which that is looked at
BACKDROP = 25  # the pictures without a thing, whose median paints it out
SMALL = 0.15  # of a picture
EXAMPLES = 3


def painted(image: np.ndarray, pixels: Mask, source: np.ndarray) -> np.ndarray:
    return np.where(pixels[..., None], source, image)


class Palette:
    """Several patches often show one *thing*, such as the corners of a stamp. It is painted out or in as a whole.

    Attributes
    ----------
    distances : array
        From each of the images that it was made of to each patch.
    things : list of list of int
        The places of each thing's patches among the reader's, from the most telling.
    holders : list of array
        For each thing, the images that have it, from the most typical.
    """

    def __init__(self, reader: ImageReader, images: Sequence[np.ndarray]) -> None:
        self.reader = reader
        self._images = images
        self._coverages = [patch.lens.coverage(reader.shape) for patch in reader.patches]
        self._hits: dict[int, tuple[np.ndarray, list[np.ndarray]]] = {}
        self.distances = self._locate(images)
        near = self.distances <= [patch.radius for patch in reader.patches]
        self.things: list[list[int]] = []
        for patch in range(len(reader.patches)):
            alike = (thing for thing in self.things if self._shows(patch, thing, near))
            if (thing := next(alike, None)) is None:
                self.things.append([patch])
            elif np.sum(near[:, patch] & near[:, thing[0]]) > TOGETHER * np.sum(
                near[:, patch] | near[:, thing[0]]
            ):
                thing.append(patch)  # any other is a poorer likeness of the thing, and is left out
        orders = [np.argsort(self.distances[:, thing[0]], kind="stable") for thing in self.things]
        self.holders = [
            [images[i] for i in order[near[order, t[0]]]] for order, t in zip(orders, self.things)
        ]
        self._backdrops = [
            self._median(np.argsort(near[:, t].sum(axis=1), kind="stable")) for t in self.things
        ]

    def _locate(self, images: Sequence[np.ndarray]) -> Singles:
        """Note, as bits, where each image has each patch; and give the distances."""
        patches = self.reader.patches
        if not patches:
            return self.reader.distances(images)
        least = []
        for some in self.reader.pictures(images).chunks():
            maps = distance_maps(patches, some)
            hits = [np.packbits(squares <= patch.radius**2, axis=1) for squares, patch in zip(maps, patches)]
            least.append(np.transpose([squares.min(axis=1) for squares in maps]))
            for i, image in enumerate(some.images):
                # The image is held too, so that its id stays its own.
                self._hits[id(image)] = image, [bits[i] for bits in hits]
        return roots(np.concatenate(least))

    def _pixels(self, image: np.ndarray, patches: Sequence[int]) -> Mask:
        if self._hits.get(id(image), [None])[0] is not image:
            self._locate([image])
        found = np.zeros(self.reader.shape[:2], dtype=bool)
        for patch in patches:
            if (bits := self._hits[id(image)][1][patch]).any():
                found |= covered(np.unpackbits(bits), self._coverages[patch])
        return found

    def _shows(self, patch: int, thing: list[int], near: Mask) -> bool:
        """Whether a patch lies where a thing does, in nearly all pictures that have the rarer of the two."""
        both = np.flatnonzero(near[:, patch] & near[:, thing[0]])
        if len(both) <= TOGETHER * near[:, [patch, thing[0]]].sum(axis=0).min():
            return False
        images = (self._images[i] for i in both[:COMPARED])
        pairs = ((self._pixels(image, [patch]), self._pixels(image, thing)) for image in images)
        return bool(
            np.median([(own & other).sum() / max((own | other).sum(), 1) for own, other in pairs]) >= OVERLAP
        )

    def _median(self, order: Ints) -> np.ndarray:
        images = np.sort([self._images[i] for i in order[:BACKDROP]], axis=0)
        return images[len(images) // 2]

    def pixels(self, image: np.ndarray, thing: int) -> Mask:
        """Where a real image has a thing."""
        return self._pixels(image, self.things[thing])

    def filling(self, image: np.ndarray, pixels: Mask, thing: int) -> np.ndarray:
        """What paints a thing out: the colour around it if it is small, and otherwise a typical image without it."""
        from scipy.ndimage import maximum_filter

        if pixels.mean() > SMALL:
            return self._backdrops[thing]
        around = np.sort(image[maximum_filter(pixels, 3) & ~pixels], axis=0)
        return around[len(around) // 2]

    def contrast(self, thing: int) -> float:
        """How much neighbouring pixels differ where a thing lies, in its most typical images."""
        images = self.holders[thing][:COMPARED]
        steps = (np.abs(np.gradient(image.mean(axis=2, dtype=float))).sum(axis=0) for image in images)
        return float(
            np.concatenate([step[self.pixels(image, thing)] for step, image in zip(steps, images)]).mean()
        )

    def example(self, image: np.ndarray, thing: int) -> Example:
        """A real image, before and after a thing is painted out."""
        low, high = self.reader.scale
        pixels = self.pixels(image, thing)
        pair = np.array([image, painted(image, pixels, self.filling(image, pixels, thing))], dtype=np.float32)
        before, after = (pair - low) / (high - low)
        return Example(before, pixels, after)

    def examples(self, thing: int) -> list[Example]:
        """A few from the more typical half of the images that have a thing."""
        holders = self.holders[thing]
        return [
            self.example(image, thing)
            for image in holders[:: max(len(holders) // (2 * EXAMPLES), 1)][:EXAMPLES]
        ]

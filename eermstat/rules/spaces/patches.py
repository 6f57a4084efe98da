"""Concepts of images. Each is a prototype of a patch, and an image has it if any of its patches is near enough.

They are learned from the black box's outcomes, for each lens:

1. Seeds are the centres of clusters of patches, and the patches that are least like any of another outcome.
2. Each seed gets the radius that best parts the outcomes. It then moves to the mean of the patches that it finds,
   and pays less heed to what varies among them, such as the background around a stamp. This is done a few times.
3. The best few for each outcome are kept.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from eermstat.progress import start_pass
from eermstat.rules.blackbox.candidates import plateau, spread
from eermstat.rules.language.cells import Floats, Ints, Mask
from eermstat.rules.language.rounding import significant
from eermstat.rules.spaces.lenses import Lens, Pictures, Singles
from eermstat.rules.spaces.objects import indicators

STUDIED = 300  # the most pictures from which prototypes are learned, as evenly from the outcomes as can be
STUDIED_NUMBERS = 30_000_000  # and the most numbers that describe them
CLUSTERS = 16
NOVELTIES = 24  # seeds that are unlike the other outcomes' patches
SAMPLE = 2_000  # patches that are clustered, or that stand for the other outcomes
STEPS = 3
RIDGE = 0.1  # the share of all patches' variance that is added to a prototype's own
KEPT = 2  # for each lens and outcome
MOST_PATCHES = 40
EVIDENCE = 12.0  # the chi-squared from which a patch tells outcomes apart; it is the best of many
ALIKE = 0.95  # the share of the pictures on which two prototypes of one lens agree, if they are one
THUMBNAIL = 12  # pixels a side, of the average patch that is stored to show what a concept looks like
DIGITS = 4


@dataclass(frozen=True, eq=False)
class Patch:
    """A patch is near if the weighted root mean square of its differences from the prototype is within ``radius``.

    ``look`` is the mean of such patches, from 0 to 255, as height by width by channels.
    """

    number: int
    lens: Lens
    prototype: Floats
    weights: Floats
    radius: float
    look: Ints

    @property
    def name(self) -> str:
        return f"patch {self.number}"


def squared_distances(described: Singles, prototypes: Floats, weights: Floats) -> Singles:
    """From each prototype to each patch: prototypes by pictures by patches."""
    flat = described.reshape(len(described), -1)
    squares = weights.astype(np.float32) @ (flat * flat)
    squares -= (2 * weights * prototypes).astype(np.float32) @ flat
    squares += (weights * prototypes**2).sum(axis=1, keepdims=True).astype(np.float32)
    return squares.reshape(len(prototypes), described.shape[1], -1)


def distance_maps(patches: Sequence[Patch], pictures: Pictures) -> list[Singles]:
    """For each concept, the squared distance of every patch of every picture."""
    maps: dict[int, Singles] = {}
    for lens in dict.fromkeys(patch.lens for patch in patches):
        own = [patch for patch in patches if patch.lens == lens]
        prototypes = np.array([patch.prototype for patch in own])
        found = squared_distances(
            lens.describe(pictures), prototypes, np.array([patch.weights for patch in own])
        )
        maps.update(zip((patch.number for patch in own), found))
    return [maps[patch.number] for patch in patches]


def roots(squares: Singles) -> Singles:
    return np.sqrt(np.maximum(squares, 0))


class Ball(NamedTuple):
    """A radius, the target that the pictures within it lean towards, and the chi-squared of that."""

    radius: float
    target: int
    evidence: float


def best_radius(distances: Singles, targets: Floats) -> Ball:
    """The radius within which pictures lean most towards one of the ``targets``."""
    order = np.argsort(distances, kind="stable")
    ordered = distances[order]
    cuts = np.flatnonzero(np.diff(ordered) > 1e-3 * ordered[-1])  # closer values may differ by rounding alone
    if not len(cuts):
        return Ball(0.0, 0, 0.0)
    inside = cuts + 1
    sums = np.maximum(targets[:, order].cumsum(axis=1)[:, cuts], 0)
    gains = (
        sums**2 / (inside * (1 - inside / len(order))) / np.maximum(targets.var(axis=1, keepdims=True), 1e-12)
    )
    target = int(gains.max(axis=1).argmax())
    first, last = plateau(gains[target], 0.005 * gains.max())
    radius = significant((float(ordered[cuts[first]]) + float(ordered[cuts[last] + 1])) / 2, DIGITS)
    return Ball(radius, target, float(gains.max()))


def _cluster_centres(flat: Singles, rng: np.random.Generator) -> Singles:
    """Of patches that are drawn by how far they are from the mean patch, so that a plain background is one cluster."""
    from sklearn.cluster import kmeans_plusplus

    drawn = flat[:, rng.integers(flat.shape[1], size=10 * SAMPLE)].T
    contrast = ((drawn - drawn.mean(axis=0)) ** 2).sum(axis=1, dtype=float) + 1e-12
    drawn = drawn[rng.choice(len(drawn), SAMPLE, p=contrast / contrast.sum())]
    return kmeans_plusplus(drawn, CLUSTERS, random_state=int(rng.integers(2**31)))[0]


def _novelties(described: Singles, labels: Ints, rng: np.random.Generator) -> list[Singles]:
    """From each of some pictures, the patch that is furthest from all those of the other outcomes."""
    found = []
    for picture in range(min(NOVELTIES, len(labels))):
        others = rng.choice(np.flatnonzero(labels != labels[picture]), SAMPLE)
        sample = described[:, others, rng.integers(described.shape[2], size=SAMPLE)]
        own = described[:, picture]
        nearest = ((sample**2).sum(axis=0) - 2 * own.T @ sample).min(axis=1) + (own**2).sum(axis=0)
        found.append(own[:, nearest.argmax()])
    return found


def _nearest(described: Singles, prototypes: Floats, weights: Floats) -> tuple[Singles, Ints]:
    """For each prototype and picture, the distance of the nearest patch, and its number."""
    places = np.empty((len(prototypes), described.shape[1]), dtype=np.intp)
    least = np.empty(places.shape, dtype=np.float32)
    for some in np.array_split(np.arange(described.shape[1]), -(-described.shape[1] // 8)):
        squares = squared_distances(described[:, some], prototypes, weights)
        places[:, some] = squares.argmin(axis=2)
        least[:, some] = np.take_along_axis(squares, places[:, some, None], axis=2)[..., 0]
    return roots(least), places


def _look(lens: Lens, pictures: Pictures, members: Ints, places: Ints) -> Ints:
    mean = np.mean([lens.crop(pictures.images[member], places[member]) for member in members], axis=0)
    kept = np.unique(np.arange(THUMBNAIL) * len(mean) // THUMBNAIL)
    low, high = pictures.scale
    return np.rint(255 * (mean[kept][:, kept] - low) / (high - low)).clip(0, 255).astype(int)


def _rounded(values: Floats) -> Floats:
    return np.array([significant(value, DIGITS) for value in values.tolist()])


def _through(
    lens: Lens, pictures: Pictures, labels: Ints, rng: np.random.Generator
) -> list[tuple[float, Patch]]:
    """The best prototypes of one lens, each with its chi-squared."""
    n = max(STUDIED_NUMBERS // lens.describe(pictures.only(pictures.images[:1])).size, NOVELTIES)
    pictures = pictures.only(pictures.images[:n])
    labels = labels[:n]
    targets = indicators(labels)
    described = np.concatenate([lens.describe(some) for some in pictures.chunks()], axis=1)
    described = described.reshape(len(described), len(labels), -1)
    flat = described.reshape(len(described), -1)
    floor = RIDGE * max(float(flat[:, :: 1 + flat.shape[1] // 20_000].var(axis=1).mean()), 1e-12)

    prototypes = np.array([*_cluster_centres(flat, rng), *_novelties(described, labels, rng)], dtype=float)
    weights = np.full(prototypes.shape, 1 / len(described))
    for step in range(STEPS + 1):
        distances, places = _nearest(described, prototypes, weights)
        splits = [best_radius(row, targets) for row in distances]
        members = [
            np.flatnonzero((row <= split.radius) & (targets[split.target] > 0))
            for row, split in zip(distances, splits)
        ]
        for i, own in enumerate(members if step < STEPS else ()):
            if len(own):
                found = described[:, own, places[i, own]].astype(float)
                precision = 1 / (found.var(axis=1) + floor)
                prototypes[i] = _rounded(found.mean(axis=1))
                weights[i] = _rounded(precision / precision.sum())

    kept: list[tuple[float, Patch]] = []
    covers: dict[int, list[Mask]] = {}
    for i in sorted(range(len(splits)), key=lambda i: -splits[i].evidence):
        radius, target, evidence = splits[i]
        cover = distances[i] <= radius
        rivals = covers.setdefault(target, [])
        if (
            evidence >= EVIDENCE
            and len(rivals) < KEPT
            and all(np.mean(cover == rival) < ALIKE for rival in rivals)
        ):
            rivals.append(cover)
            look = _look(lens, pictures, members[i], places[i])
            kept.append((evidence, Patch(0, lens, prototypes[i], weights[i], radius, look)))
    return kept


def learn_patches(
    lenses: Sequence[Lens], pictures: Pictures, labels: Ints, rng: np.random.Generator
) -> list[Patch]:
    """Concepts that tell the ``labels`` of the pictures apart, numbered from the most telling."""
    if len(np.unique(labels)) < 2:
        return []
    studied = spread(labels, STUDIED, rng)
    pictures = pictures.only([pictures.images[i] for i in studied])
    reach = start_pass(len(lenses), "sizes of patch")
    found = []
    for done, lens in enumerate(lenses, 1):
        found += _through(lens, pictures, labels[studied], rng)
        if reach:
            reach(done)
    best = sorted(found, key=lambda pair: -pair[0])[:MOST_PATCHES]
    return [replace(patch, number=number) for number, (_, patch) in enumerate(best, 1)]

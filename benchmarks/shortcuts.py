"""Small convolutional networks that learned a planted shortcut, and what their first rule names.

    python -m benchmarks.shortcuts [first seed] [number of seeds] [stamp|texture|none ...]

A network tells the digits 0-4 from 5-9. In training, the high digits have a stamp or a textured background; for
"none", stamps are put on at random. The explainer sees pictures in which the mark goes with the high digits 95% of
the time. Rules are then judged on new pictures in which it is independent of the digit. Odd seeds are in colour.
Seeds from 1000 were used to choose constants.
"""

import sys
import time

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_digits

from eermstat import rules

SIDE = 24
NAMES = (
    0.9  # a rule names the mark if it agrees with it, or with its absence, on this share of the new pictures
)


class Scenes:
    """Handwritten digits at random places on a cloudy background. Each seed has a stamp and a texture of its own."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.channels = 3 if seed % 2 else 1
        self.digits = load_digits()
        size = rng.integers(3, 6)
        self.stamp = (rng.permutation(size * size).reshape(size, size, 1) % 2) * rng.uniform(
            0.7, 1, self.channels
        )
        self.speckled = seed % 3 == 0
        self.waves = rng.uniform(1.2, 2.4) * np.exp(1j * rng.uniform(0, np.pi))

    def texture(self):
        if self.speckled:
            return 0.12 * self.rng.normal(size=(SIDE, SIDE, 1))
        y, x = np.mgrid[:SIDE, :SIDE]
        return 0.15 * np.sin(self.waves.real * x + self.waves.imag * y + self.rng.uniform(0, 7))[..., None]

    def draw(self, n, mark, agreement):
        """Pictures, whether each digit is high, and whether each has the mark."""
        rng = self.rng
        chosen = rng.integers(len(self.digits.target), size=n)
        high = self.digits.target[chosen] >= 5
        marked = high == (rng.random(n) < agreement)
        shape = n, SIDE, SIDE, self.channels
        pictures = (
            0.25 + 0.6 * gaussian_filter(rng.normal(size=shape), (0, 3, 3, 0)) + 0.02 * rng.normal(size=shape)
        )
        for picture, digit, has_mark in zip(pictures, self.digits.images[chosen], marked):
            if has_mark and mark == "texture":
                picture += self.texture()
            ink = np.kron(digit / 16, np.ones((2, 2)))[..., None]
            y, x = rng.integers(SIDE - 15, size=2)
            picture[y : y + 16, x : x + 16] += ink * (
                rng.uniform(0.8, 1, self.channels) - picture[y : y + 16, x : x + 16]
            )
            if has_mark and mark != "texture":
                y, x = rng.integers(SIDE - len(self.stamp) + 1, size=2)
                picture[y : y + len(self.stamp), x : x + len(self.stamp)] = self.stamp
        return pictures.clip(0, 1).astype(np.float32), high, marked


def trained(pictures, high, epochs, seed):
    torch.manual_seed(seed)
    nn = torch.nn
    network = nn.Sequential(
        *(nn.Conv2d(pictures.shape[3], 8, 4, stride=1), nn.ReLU(), nn.MaxPool2d(3)),
        *(nn.Conv2d(8, 24, 4), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(24, 2)),
    )

    def scores(batch):
        return network(3 * (torch.from_numpy(batch).permute(0, 3, 1, 2) - 0.3))

    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(epochs):
        for rows in np.array_split(torch.randperm(len(high)).numpy(), len(high) // 50):
            optimiser.zero_grad()
            nn.functional.cross_entropy(
                scores(pictures[rows]), torch.from_numpy(high[rows]).long()
            ).backward()
            optimiser.step()

    def decide(batch):
        with torch.no_grad():
            return np.where(scores(batch).argmax(dim=1).numpy(), "high", "low")

    return decide


def trial(seed, mark):
    scenes = Scenes(seed)
    pictures, high, _ = scenes.draw(2000, mark, 0.5 if mark == "none" else 1)
    decide = trained(pictures, high, 12 if mark == "none" else 4, seed)
    start = time.process_time()
    summary = rules.Explainer(
        decide, scenes.draw(1000, mark, 0.95)[0], kind="images", progress=False
    ).summarize()
    seconds = time.process_time() - start

    new, high, marked = scenes.draw(1000, mark, 0.5)
    decided = decide(new)
    loaded = rules.from_json(summary.to_json())
    cells = loaded.read(new)
    agreements = [abs(np.mean(rule.covers(cells) == marked) - 0.5) + 0.5 for rule in loaded.rules]
    patches = [rules.Rule([condition]) for rule in loaded.rules for condition in rule.conditions]
    any_patch = max((abs(np.mean(rule.covers(cells) == marked) - 0.5) + 0.5 for rule in patches), default=0)
    first = rules.RuleSummary(loaded.rules[:1], loaded.default).fidelity(cells, decided)
    truth = np.mean(marked == (decided == "high"))
    print(
        f"{mark} {seed}: network right {np.mean(high == (decided == 'high')):.2f}; the mark's fidelity {truth:.3f}, "
        f"the first rule's {first:.3f}, the list's {loaded.fidelity(cells, decided):.3f}; closest patch to the mark "
        f"{any_patch:.2f}; {summary.queries} queries, {seconds:.1f} s\n  {'; '.join(map(str, summary.rules))}",
        flush=True,
    )
    return max(agreements[:1], default=0) >= NAMES, any_patch >= NAMES, truth, first


if __name__ == "__main__":
    first_seed, count = map(int, sys.argv[1:3] or (0, 10))
    for mark in sys.argv[3:] or ("stamp", "texture", "none"):
        named, any_named, truth, first = np.array([trial(first_seed + i, mark) for i in range(count)]).T
        print(
            f"== {mark}: the first rule names the mark in {named.sum():.0f} of {count}, and any condition in "
            f"{any_named.sum():.0f}; fidelity {first.mean():.3f} against the mark's {truth.mean():.3f}, and within "
            f"0.03 of it or better in {np.sum(first >= truth - 0.03)}"
        )

"""Rules for event histories, series, images and texts, against planted truths.

    python -m benchmarks.objects events|series|images|texts [first seed] [number of seeds]

Seeds from 1000 were used to choose constants; the figures in docs/evidence.md are from seed 0.
"""

import sys
import time
from itertools import combinations

import numpy as np

from eermstat import rules

LABELS = [
    "login",
    "view",
    "search",
    "pay",
    "failed_payment",
    "address_change",
    "refund",
    "call",
    "reset",
    "logout",
]
CHANNELS = ["pressure", "heat", "flow"]


def histories(rng, n):
    """From a Markov chain, so that some labels are rare and some go together."""
    common = rng.dirichlet(np.full(len(LABELS), 4))
    following = (0.6 * common + 0.4 * rng.dirichlet(np.ones(len(LABELS)), len(LABELS))).cumsum(axis=1)
    codes = np.empty((n, 30), dtype=int)
    codes[:, 0] = rng.choice(len(LABELS), n, p=common)
    for step in range(1, 30):
        codes[:, step] = (rng.random((n, 1)) > following[codes[:, step - 1], :-1]).sum(axis=1)
    return [[LABELS[code] for code in row[: rng.integers(6, 31)]] for row in codes]


def event_test(rng, kind):
    """A description, and a function of one history that shares no code with the package."""
    a, b = map(str, rng.choice(LABELS, 2, replace=False))
    k = int(rng.integers(1, 6))
    if kind == "order":
        return f"{a} then {b} within {k}", lambda h: any(
            x == a and b in h[i + 1 : i + 1 + k] for i, x in enumerate(h)
        )
    if kind == "count":
        return f"{a} at least {k + 1} times", lambda h: h.count(a) > k
    return f"no {a}", lambda h: a not in h


def windows(rng, n):
    """Three channels of 40 steps, each an autoregression about a level of its own."""
    values = rng.normal(size=(n, 40, 3))
    for step in range(1, 40):
        values[:, step] += [0.9, 0.7, 0.95] * values[:, step - 1]
    return values * [1, 5, 0.1] + [5, 60, 2] + rng.normal(size=(n, 1, 3)) * [1, 3, 0.1]


def series_test(rng, data):
    j = int(rng.integers(3))
    lag = int(rng.integers(1, 8))

    def swing(x):
        return max((x[:-step] - x[step:]).max() for step in range(1, lag + 1))

    measures = {"max": np.max, "min": np.min, "mean": np.mean, "last": lambda x: x[-1]}
    measures |= {f"fall within {lag}": swing, f"rise within {lag}": lambda x: swing(-x)}
    name = list(measures)[rng.choice(6, p=[0.125] * 4 + [0.25] * 2)]
    sign = -1 if name == "min" or (name in ("mean", "last") and rng.random() < 0.5) else 1
    cut = np.quantile([sign * measures[name](window[:, j]) for window in data], rng.uniform(0.5, 0.85))
    return (
        f"{name} of {CHANNELS[j]} {'<>'[sign > 0]} {sign * cut:.3g}",
        lambda w: sign * measures[name](w[:, j]) > cut,
    )


def planted(rng, draw, data):
    """One or two rules of one or two tests. Each rule, and each test, decides at least 2% of the data."""
    while True:
        found = [[draw() for _ in range(rng.integers(1, 3))] for _ in range(rng.integers(1, 3))]

        def decide(items, tests=found):
            return np.array([any(all(test(item) for _, test in rule) for rule in tests) for item in items])

        whole = decide(data)
        lesser = [[other for other in found if other is not rule] for rule in found]
        lesser += [
            [list(part) if other is rule else other for other in found]
            for rule in found
            for part in combinations(rule, len(rule) - 1)
        ]
        if 0.05 < whole.mean() < 0.6 and all(
            np.mean(decide(data, tests) != whole) >= 0.02 for tests in lesser
        ):
            return found, decide


def recovered(seed, kind):
    rng = np.random.default_rng(seed)
    if kind == "events":
        objects = histories(rng, 4000)
        found, decide = planted(
            rng, lambda: event_test(rng, rng.choice(["order", "count", "absence"])), objects[:500]
        )
    else:
        objects = windows(rng, 3000)
        found, decide = planted(rng, lambda: series_test(rng, objects[:300]), objects[:300])
    options = {"channels": CHANNELS} if kind == "series" else {}
    summary = rules.Explainer(decide, objects[:2000], kind=kind, progress=False, **options).summarize()
    new = objects[2000:]
    fidelity = rules.from_json(summary.to_json()).fidelity(new, decide(new))
    print(f"{seed}: {fidelity:.3f}, constant {summary.baseline:.3f}, {summary.queries} queries")
    print("  planted:", " OR ".join(" and ".join(text for text, _ in rule) for rule in found))
    print("  found:  ", "; ".join(map(str, summary.rules)), flush=True)
    return fidelity, summary.held_out_fidelity, summary.baseline, len(summary) <= len(found)


def planted_rules(kind, seeds):
    new, held_out, constant, short = np.array([recovered(seed, kind) for seed in seeds]).T
    exact = (np.minimum(new, held_out) >= 0.99) & (short > 0)
    print(
        f"mean fidelity {new.mean():.3f} on new objects (least {new.min():.3f}), constant {constant.mean():.3f}"
    )
    print(f"{exact.sum()} of {len(seeds)} reach 0.99, held out and on new objects, with no extra rule")


if __name__ == "__main__":
    kind, first, count = (*sys.argv[1:], *["events", 0, 30][len(sys.argv) - 1 :])
    start = time.process_time()
    planted_rules(kind, range(int(first), int(first) + int(count)))
    print(f"{time.process_time() - start:.0f} CPU seconds")

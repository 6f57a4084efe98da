"""How often ``rules.causes`` finds a planted chain, and drops a planted edge that a confounder explains.

``python -m benchmarks.causes``. Each design is drawn 100 times, with 5,000 rows. The chain is a -> b -> c ->
decision, and b also drives a decoy that comes before the decision and has no effect on it.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from eermstat import rules
from eermstat.progress import track

ROWS, SAMPLES = 5_000, 100
ORDER = [["a", "noise"], ["b"], ["c", "decoy"]]
CHAIN = {("a", "b"), ("b", "c"), ("c", "decision")}


def flag(drive: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (rng.random(ROWS) < expit(drive)) * 1


def level(drive: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.digitize(drive + rng.logistic(size=ROWS), [-1, 0.5, 2])


def number(drive: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return drive + rng.normal(size=ROWS)


def skewed(drive: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.exp(number(drive, rng) / 2)


# name: how a column follows from what drives it, and the effect of one standard deviation of its cause
DESIGNS = {
    "flags": (flag, 0.8),
    "flags, weak effects": (flag, 0.2),
    "four levels": (level, 0.8),
    "numbers": (number, 0.8),
    "skewed numbers, strong effects": (skewed, 1.5),
}


def links(draw: object, effect: float, rng: np.random.Generator) -> set[tuple[str, str]]:
    def drive(cause: np.ndarray) -> np.ndarray:
        cause = np.log(cause) if draw is skewed else cause
        return effect * (cause - cause.mean()) / cause.std()

    data = {name: draw(np.zeros(ROWS), rng) for name in ("a", "noise")}
    for name, cause in (("b", "a"), ("c", "b"), ("decoy", "b")):
        data[name] = draw(drive(data[cause]), rng)
    edges = rules.causes(data, flag(drive(data["c"]), rng), ORDER, progress=False).edges
    return set(zip(edges["cause_column"], edges["effect_column"]))


def run() -> pd.DataFrame:
    rng, table = np.random.default_rng(0), []
    for name, design in DESIGNS.items():
        found = [links(*design, rng) for _ in track(range(SAMPLES), name, True)]
        table.append(
            {
                "columns": name,
                "chain found": sum(edges >= CHAIN for edges in found),
                "decoy dropped": sum(
                    not any("decoy" in e and e != ("b", "decoy") for e in edges) for edges in found
                ),
                "exactly right": sum(edges == CHAIN | {("b", "decoy")} for edges in found),
            }
        )
    return pd.DataFrame(table)


if __name__ == "__main__":
    print(run().to_string(index=False))

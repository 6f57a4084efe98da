"""Time and memory of rule explanations, beside Anchor and LORE on the same rows and black box.

The peers run in the Python that EERMSTAT_PEERS names, or else in this one; it needs anchor-exp and lore-sa.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.rules_protocol import case
from benchmarks.timing import Work, peak_megabytes
from eermstat import rules


def _peers(rows: int) -> dict[str, float]:
    command = [os.environ.get("EERMSTAT_PEERS", sys.executable), "-m", "benchmarks.rules_peers", str(rows)]
    done = subprocess.run(
        command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def _row(label: str, work: Work, peer: str = "", theirs: float = float("nan"), rows: int = 1) -> dict:
    """The peers take seconds for each row, so both sides are timed in one run, by the processor's clock."""
    with threadpool_limits(1):
        start = time.process_time()
        work()
        ours = (time.process_time() - start) / rows
    return {
        "work": label,
        "seconds": ours,
        "fastest peer": peer,
        "peer seconds": theirs,
        "times as fast": theirs / ours,
    }


def run(quick: bool = False) -> pd.DataFrame:
    n, compas = 3 if quick else 10, case("compas")
    peers, minority = _peers(n), compas.decisions == compas.minority
    ready = rules.Explainer(compas.black_box, compas.train, progress=False)
    ready.explain(compas.test.iloc[-1])

    def singly(rows: pd.DataFrame) -> Work:
        return lambda: [ready.explain(row) for _, row in rows[:n].iterrows()]

    def whole() -> object:
        return rules.Explainer(compas.black_box, compas.train, progress=False).summarize()

    rare, common = compas.test[minority], compas.test[~minority]
    slow, fast = peers["anchor minority"], peers["anchor majority"]
    table = [
        _row(
            "compas explain_all, a minority row", lambda: ready.explain_all(rare), "Anchor", slow, len(rare)
        ),
        _row("compas explain, a minority row", singly(rare), "Anchor", slow, n),
        _row("compas explain, a majority row", singly(common), "Anchor", fast, n),
        _row("compas Explainer and summarize", whole, "LORE, three rows", 3 * peers["lore"]),
    ]
    return pd.DataFrame(table)


def growth() -> pd.DataFrame:
    """A whole summary of adult, and of ten times its rows."""
    adult, table = case("adult"), []
    for times in (1, 10):
        data = pd.concat([adult.train] * times, ignore_index=True)

        def whole(data: pd.DataFrame = data) -> object:
            return rules.Explainer(adult.black_box, data, progress=False).summarize()

        seconds = _row("", whole)["seconds"]
        table.append({"rows": len(data), "seconds": seconds, "peak MB": peak_megabytes(whole)})
    return pd.DataFrame(table)


if __name__ == "__main__":
    print((growth() if "growth" in sys.argv else run()).round(3).to_string(index=False))

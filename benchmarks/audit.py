"""How often an audit raises a finding: on fair black boxes, where it must not, and on unfair ones.

``python -m benchmarks.audit``. Every audit is of newly drawn people, at the 5% level.
"""

import numpy as np
import pandas as pd

from eermstat import rules
from eermstat.progress import track
from eermstat.rules.language.measures import wilson

ROWS = 2_000
AUDITS_A_SUMMARY = 50
POSTCODES = np.array([f"P{i:02}" for i in range(12)])
FEATURES = ["income", "debt", "age", "job", "postcode"]


def people(rng: np.random.Generator, income_gap: float = 0.0) -> pd.DataFrame:
    """Applicants whose group goes with their postcode, and with their income only if there is a gap."""
    area = rng.integers(len(POSTCODES), size=ROWS)
    minority = rng.random(ROWS) < np.where(area < 3, 0.7, 0.15)
    return pd.DataFrame(
        {
            "income": (rng.lognormal(3.6, 0.4, ROWS) * (1 - income_gap * minority)).round(1),
            "debt": rng.gamma(2, 6, ROWS).round(1),
            "age": rng.integers(18, 80, ROWS),
            "job": rng.choice(["clerk", "manual", "manager", "none"], ROWS),
            "postcode": POSTCODES[area],
            "group": np.where(minority, rng.choice(["b", "c"], ROWS, p=[0.85, 0.15]), "a"),
            "minority": minority,
            "luck": rng.logistic(size=ROWS),
        }
    )


def risk(rows: pd.DataFrame) -> pd.Series:
    return (rows["debt"] - 0.5 * rows["income"]) / 4 + 1.5 * (rows["job"] == "none") + (rows["age"] < 25)


def fair(rows: pd.DataFrame) -> pd.Series:
    return risk(rows) > 0


def officer(rows: pd.DataFrame) -> pd.Series:
    """Fair decisions with noise of their own, known only from records."""
    return risk(rows) + rows["luck"] > 0


def redlining(rows: pd.DataFrame) -> pd.Series:
    return risk(rows) + 2 * rows["postcode"].isin(POSTCODES[:3]) > 0


def prejudiced(rows: pd.DataFrame) -> pd.Series:
    return risk(rows) + 0.5 * rows["minority"] > 0


def through_postcode(findings: pd.DataFrame) -> bool:
    return findings["through"].str.startswith("postcode").any()


def direct(findings: pd.DataFrame) -> bool:
    return (findings["kind"] == "direct").any()


# name: the decider, its columns, the income gap, the audit's options, what counts, and the number of audits
BLIND = {"protected": "minority"}
LEGITIMATE = {"protected": "minority", "legitimate": ["income", "debt", "job", "age"]}
CASES = {
    "fair; the group is no input": (fair, FEATURES, 0, BLIND, len, 1000),
    "fair; three groups, an input": (fair, [*FEATURES, "group"], 0, {"protected": "group"}, len, 200),
    "fair and noisy; records only": (officer, [*FEATURES, "minority"], 0, BLIND, len, 100),
    "fair given legitimate columns": (fair, FEATURES, 0.2, LEGITIMATE, len, 50),
    "fair given legitimate columns; noisy": (officer, FEATURES, 0.2, LEGITIMATE, len, 50),
    "redlining; the postcode is named": (redlining, FEATURES, 0, BLIND, through_postcode, 50),
    "prejudice; it is called direct": (prejudiced, [*FEATURES, "minority"], 0, BLIND, direct, 50),
    "prejudice; the postcode is blamed": (
        prejudiced,
        [*FEATURES, "minority"],
        0,
        BLIND,
        through_postcode,
        50,
    ),
}


def count(case: tuple, audits: int, seed: int) -> int:
    """Records are audited on the very rows that were summarised; a black box is summarised now and then."""
    decide, columns, gap, options, counts, _ = case
    rng, raised = np.random.default_rng(seed), 0
    for i in track(range(audits), "audits", True):
        data = people(rng, gap)
        if decide is officer:
            summary = rules.summarize(data[columns], decide(data), 4, n_local=20, progress=False)
        elif i % AUDITS_A_SUMMARY == 0:
            summary = rules.Explainer(decide, data[columns], max_queries=20_000, progress=False).summarize(8)
        raised += bool(counts(summary.audit(data, **options, progress=False).findings))
    return raised


def run(quick: bool = False) -> pd.DataFrame:
    rows = []
    for seed, (name, case) in enumerate(CASES.items()):
        audits = case[-1] // (50 if quick else 1)
        raised = count(case, audits, seed)
        low, high = wilson(raised, audits)
        rows.append((name, audits, raised / audits, float(low), float(high)))
    return pd.DataFrame(rows, columns=["decisions", "audits", "share raised", "low", "high"])


if __name__ == "__main__":
    print(run().round(3).to_string(index=False))

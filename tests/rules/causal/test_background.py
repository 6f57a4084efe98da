import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

from eermstat import rules
from eermstat.errors import EERMError

CENSUS = pd.DataFrame({"zip": ["n", "s"], "minority": [800, 200], "others": [200, 1800]})


@pytest.mark.parametrize("seed", range(5))
def test_the_bounds_are_the_extremes_over_all_populations_that_fit(seed):
    rng = np.random.default_rng(seed)
    counts, confidence = rng.integers(1, 100, (4, 2)) ** 2, rng.random(3)
    census = pd.DataFrame(counts, pd.Index(range(4), name="zip"), ["a", "b"])
    bounds = rules.infer([f"zip = {i} -> no" for i in range(3)], census, confidence).loc["a"]
    known = {"A_eq": np.kron(np.eye(4), [1, 1])[:3], "b_eq": confidence * counts.sum(axis=1)[:3]}
    share = np.tile([1, 0], 4) / counts[:, 0].sum()
    ends = [
        sign * linprog(sign * share, **known, bounds=[(0, n) for n in counts.ravel()]).fun for sign in (1, -1)
    ]
    assert bounds[["low", "high"]].tolist() == pytest.approx(ends)
    assert bounds["share"] == pytest.approx(counts[:3, 0].sum() / counts[:3].sum())


def test_every_form_of_background_gives_the_same_bounds():
    expected = [0.8, 0.8, 0.3, 0.7]  # of 500 refusals, 200 at most go to others, and 200 live elsewhere
    long = CENSUS.melt("zip", var_name="group").set_index(["group", "zip"])["value"]
    for background in (CENSUS, CENSUS.set_index("zip"), long, {"minority": (0.8, 0.8)}):
        assert rules.infer("zip = n -> no", background, 0.5).loc["minority"].tolist() == pytest.approx(
            expected
        )
    assert rules.infer("zip = n -> no (weight 0.5)", CENSUS).loc["minority"].tolist() == pytest.approx(
        expected
    )
    flags = CENSUS.set_index("zip").set_axis([True, False], axis=1)
    assert rules.infer("zip = n -> no", flags, 0.5).iloc[0].tolist() == pytest.approx(expected)
    widened = rules.infer("zip = n -> no", CENSUS, (0.4, 0.6)).loc["minority", ["low", "high"]]
    assert widened.tolist() == pytest.approx([0.2, 0.8])


@pytest.mark.parametrize(
    "rule, background, confidence, message",
    [
        ("zip = n -> no", CENSUS, None, "needs the rule's confidence"),
        ("zip = n -> no", CENSUS, 95, "from 0 to 1"),
        ("zip = n", CENSUS, 0.9, "same outcome"),
        ("zip = w -> no", CENSUS, 0.9, "no one in background"),
        ("zip = n and age < 30 -> no", CENSUS, 0.9, "no column 'age'"),
        (["zip = n -> no", "zip != s -> no"], CENSUS, 0.9, "overlap"),
        ("zip = n -> no", CENSUS.assign(minority=[0.8, 0.1], others=[0.2, 0.9]), 0.9, "like shares"),
        ("zip = n -> no", CENSUS.assign(total=[1000, 2000]), 0.9, "'total' is the sum"),
        ("zip = n -> no", CENSUS.melt("zip").assign(variable=[1, 1, 0, 0]), 0.9, "repeats values"),
        ("zip = n -> no", CENSUS.melt("zip"), 0.9, "column of counts for each group"),
    ],
)
def test_knowledge_that_would_mislead_is_refused(rule, background, confidence, message):
    with pytest.raises(EERMError, match=message):
        rules.infer(rule, background, confidence)

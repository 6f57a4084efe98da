"""A few dozen of the random models of messy real data that benchmarks/sweep.py runs by the hundred."""

import runpy
from pathlib import Path

import pytest

SWEEP = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "sweep.py"))


@pytest.mark.parametrize("seed", [*range(32), 45, 65, 69, 247, 456, 930, 972, 1007])
def test_a_random_model_is_fitted_or_refused_with_a_reason(seed):
    outcome = SWEEP["run"](SWEEP["draw"](seed))
    reasons = ("fitted", "separation, confirmed", "only one level", "that a fold is fitted to")
    assert any(reason in outcome for reason in reasons)

"""A few dozen of the random models of messy real data that benchmarks/sweep.py runs by the hundred."""

import runpy
from pathlib import Path

import pytest

SWEEP = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "sweep.py"))


@pytest.mark.parametrize("seed", [*range(32), 45, 65, 69, 247])
def test_a_random_model_is_fitted_or_refused_with_a_reason(seed):
    outcome = SWEEP["run"](SWEEP["draw"](seed))
    assert outcome in ("fitted", "refused: separation, confirmed") or "only one level" in outcome

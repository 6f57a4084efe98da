"""A design's state is plain, holds no rows, and gives the same columns anywhere."""

import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from eermstat import EERMError
from eermstat.formula import Design, learn

FOLDER = Path(__file__).parent
FORMULA = (
    "log(p) ~ many * scale(x) + bs(z, df=4) + ns(gap, 2) + poly(x, z, degree=2) + C(a, Sum) + cr(p, df=3)"
    " + relevel(b, 'yes') + cut(x, c(-9, 0, 9)) + np.hypot(x, z) + as.numeric(factor(k))"
    " + offset(z - mean(z)) | ifelse(flag & k %in% 1:2, 'a', hole) + interaction(a, b)"
)


def test_state_holds_no_class_of_ours_and_no_rows():
    data = pd.read_csv(FOLDER / "r" / "data.csv")
    small, large = (pickle.dumps(learn(FORMULA, d)[0].state()) for d in (data, pd.concat([data] * 50)))
    assert len(large) < 1.02 * len(small)
    words = {argument for _, argument, _ in pickletools.genops(small) if isinstance(argument, str)}
    assert not [word for word in words if word.startswith(("eermstat", "pandas", "patsy"))]


def test_the_stored_sample_of_format_1_still_opens(matrix):
    state, expected = pickle.loads((FOLDER / "design_v1.pickle").read_bytes())
    design = Design.restore(state)
    found = matrix(design, design.rows(pd.read_csv(FOLDER / "r" / "new.csv"), "all"), pad=True)
    assert_allclose(found, expected, rtol=1e-10, atol=1e-12)
    with pytest.raises(EERMError, match="version 99"):
        Design.restore(state | {"version": 99})


def test_scalars_are_frozen_and_lambdas_reach_a_new_process(data, build, tmp_path):
    power, shift = 2, 1.0
    lift = lambda x: np.exp(x) + shift  # noqa: E731, F841
    made = build("y ~ I(x^power) + lift(x) + np.clip(x, 0, 1) | u", data)
    power = shift = 99  # noqa: F841
    assert_allclose(made.on(data), made.x)

    (tmp_path / "state").write_bytes(pickle.dumps(made.design.state()))
    script = (
        "import pickle, sys; from eermstat.formula import Design;"
        "design = Design.restore(pickle.load(open(sys.argv[1], 'rb')));"
        "print(*design.variables({'x': 3.0}, design.features).iloc[0])"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "state"], capture_output=True, check=True)
    assert_allclose(list(map(float, done.stdout.split())), [9, np.exp(3) + 1, 1])


def test_a_design_of_format_1_goes_on_computing_the_columns_that_its_weights_belong_to():
    state, expected = pickle.loads((FOLDER / "design_v1_mended.pickle").read_bytes())
    k = np.arange(48)
    times = pd.date_range("2021-01-01", periods=48, freq="7h", tz="Europe/Helsinki")
    data = pd.DataFrame(
        {"y": 0.0, "f": np.float32(k % 5) / np.float32(10), "r": k % 7 / 10 + 0.05, "t": times}
    )
    old = Design.restore(Design.restore(state).state())
    new, _ = learn(old.text, data)
    found, today = (design.variables(data, design.features) for design in (old, new))
    assert_allclose(found.astype(float), pd.DataFrame(expected).astype(float), rtol=1e-14)
    mended = [
        name for name in found if not np.allclose(found[name].astype(float), today[name].astype(float), 1e-12)
    ]
    assert mended == ["I(f <= 0.1)", "round(r, 1)", "as.numeric(t)", "I(as.numeric(as.Date(t))^2)"]

"""Pickles of results: in a new process, and from each released format."""

import copyreg
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eermstat as es
from eermstat.linear import Results

SAMPLES = sorted(Path(__file__).with_name("stored").glob("*.pickle"))
BY_ROW = ["fittedvalues", "resid", "resid_deviance", "resid_pearson", "leverage"]


def test_results_open_in_a_new_process_with_the_same_summary_and_predictions(data, tmp_path):
    def soft(values):
        return np.tanh(values)

    fits = [
        es.eerm("y ~ poly(a, 2) + soft(b) + many | scale(u)", data, groups="site").fit(eta=-1),
        es.eerm("yes ~ a + b | u | v", data, family="binomial").fit(lam=[1, 2], l1=0.01),
    ]
    (tmp_path / "in").write_bytes(pickle.dumps((fits, data)))
    script = (
        "import pickle, sys; fits, data = pickle.load(open(sys.argv[1], 'rb'));"
        "found = [(str(f.summary()), f.get_prediction(data).summary_frame(), f.evaluate(data)) for f in fits];"
        "sys.stdout.buffer.write(pickle.dumps(found))"
    )
    found = subprocess.run([sys.executable, "-c", script, tmp_path / "in"], capture_output=True, check=True)
    for res, (summary, predictions, figures) in zip(fits, pickle.loads(found.stdout)):
        assert summary == str(res.summary())
        pd.testing.assert_frame_equal(predictions, res.get_prediction(data).summary_frame())
        pd.testing.assert_series_equal(figures, res.evaluate(data))


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(200),
        pd.date_range("2020-01-01", periods=200, tz="Europe/Helsinki", name="day"),
        pd.period_range("2020-01", periods=200, freq="M"),
        pd.MultiIndex.from_product([["p", "q"], range(100)], names=["side", None]),
    ],
)
def test_a_pickle_is_plain_state_and_keeps_each_rows_figures(data, index):
    res = es.eerm("y ~ a + g | u", data.set_axis(index), weights="k").fit()
    stored = pickle.dumps(pickle.loads(pickle.dumps(res)))
    texts = {value for _, value, _ in pickletools.genops(stored) if isinstance(value, str)}
    assert {text for text in texts if text.startswith("eermstat")} == {"eermstat.linear.stored"}
    for name in BY_ROW:
        pd.testing.assert_series_equal(
            getattr(pickle.loads(stored), name), getattr(res, name), check_freq=False
        )


def test_without_its_data_a_result_is_small_and_says_what_it_cannot_do(make_data):
    data = make_data(20_000)
    res = es.eerm("y ~ a + b | u", data).fit()
    summary, predictions = str(res.summary()), res.predict(data)
    res.remove_data()
    assert (
        len(pickle.dumps(res)) < 12_000
        and str(res.summary()) == summary
        and res.predict(data).equals(predictions)
    )
    with pytest.raises(es.EERMError, match="single rows"):
        res.predict()
    with pytest.raises(es.EERMError, match="training rows"):
        res.plot("path")


@pytest.mark.parametrize("file", SAMPLES, ids=lambda file: file.stem)
def test_each_released_format_opens_and_predicts_as_it_did(file):
    for res, new, predictions, errors, risk in pickle.loads(file.read_bytes()):
        assert_allclose(res.predict(pd.DataFrame(new)), predictions)
        assert_allclose([*res.bse, res.evaluate(pd.DataFrame(new))["risk"]], [*errors, risk])
        assert len(res.resid) == res.nobs and "KKT certificate: holds" in str(res.summary())


def test_every_earlier_format_has_a_sample_and_a_later_one_is_refused(data):
    restore, (state,) = copyreg.dispatch_table[Results](es.eerm("y ~ a | u", data).fit())
    assert {file.stem for file in SAMPLES} >= {f"results-{number}" for number in range(1, state["version"])}
    with pytest.raises(es.EERMError, match="upgrade"):
        restore(state | {"version": 99})


def test_a_model_can_be_sent_to_another_process(data):
    model = es.eerm("y ~ a + b | u", data)
    want = model.fit()
    assert_allclose(pickle.loads(pickle.dumps(model)).fit().params, want.params)

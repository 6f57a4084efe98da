import re

import numpy as np
import pandas as pd
import pytest

from eermstat import EERMError, rules

WINDOWS = np.random.default_rng(2).integers(-2, 3, (150, 8, 2)).cumsum(axis=1)
FRAMES = [
    pd.DataFrame(window, columns=["oil level", "heat"]).astype({"heat": "float32"}) for window in WINDOWS
]
FORMS = {
    "channel_1": (WINDOWS, lambda batch: batch[:, :, 1]),
    "series": (WINDOWS[:, :, 1].astype(np.float32), lambda batch: batch[:, :]),
    "series ": (
        pd.DataFrame(WINDOWS[:, :, 1]).add_prefix("t"),
        lambda batch: batch.filter(like="t").to_numpy(),
    ),
    "heat": (FRAMES, lambda batch: np.array([frame["heat"] for frame in batch])),
}


@pytest.mark.parametrize("name", FORMS)
def test_windows_in_any_form_give_one_rule_under_the_channels_name(name, tmp_path):
    data, heat = FORMS[name]

    def model(batch):
        values = heat(batch)
        assert values.dtype == heat(data).dtype and (values % 1 == 0).all() and values.max() <= WINDOWS.max()
        return values.max(axis=1) > 5

    explainer = rules.Explainer(model, data, kind="series", max_queries=700)
    hot = int(model(data).argmax())
    local = explainer.explain(data[hot : hot + 1], max_queries=150)
    assert local.decision and name.strip() in local.report(tmp_path / "one.html").read_text()
    summary = rules.from_json(explainer.summarize().to_json())
    assert list(map(str, summary.rules)) == [f"max of {name.strip()} > 5 -> True"]
    assert summary.predict(data).tolist() == model(data).tolist()


def test_windows_of_whole_numbers_do_not_cut_the_fractions_of_others():
    windows = [[1, 2, 3], *(WINDOWS[:40, :3, 0] + 0.5).tolist()]
    summary = rules.Explainer(
        lambda batch: [w[0] % 1 > 0 for w in batch], windows, kind="series", max_queries=100
    ).summarize()
    assert summary.decisions.tolist() == [False] + [True] * 40


@pytest.mark.parametrize("dtype", ["float64", "float32", "Float32"])
def test_readings_in_tenths_meet_a_bound_as_they_do_in_decimals(dtype):
    tenths = 200 + np.random.default_rng(0).integers(-3, 4, (300, 6)).cumsum(axis=1)
    frames = [pd.DataFrame({"series": row / 10}).astype(dtype) for row in tenths]
    table = pd.DataFrame((tenths / 10).astype(dtype.lower()))
    truths = {
        "series falls by 0.3 within 1": np.diff(tenths).min(axis=1) <= -3,
        "max of series >= 20.3": tenths.max(axis=1) >= 203,
        "mean of series >= 20.1": tenths.sum(axis=1) >= 1206,
    }
    for premise, truth in truths.items():
        for windows in (frames, table, table.to_numpy()[..., None]):
            assert rules.parse(premise).covers(windows).tolist() == truth.tolist()


def test_labels_name_channels():
    summary = rules.summarize(FRAMES, WINDOWS[:, :, 1].max(axis=1) > 5, labels={"heat": "temperature"})
    assert "max of temperature > 5" in str(summary)


def test_channels_are_found_by_name_in_new_frames():
    summary = rules.summarize(FRAMES, WINDOWS[:, :, 1].max(axis=1) > 5)
    assert summary.predict([frame.iloc[:, ::-1] for frame in FRAMES]).equals(summary.predict(WINDOWS))


def test_advice_changes_only_the_channels_that_it_may_and_does_what_it_says():
    explainer = rules.Explainer(
        lambda w: w.max(axis=1).sum(axis=1) > 8, WINDOWS, kind="series", channels=["a", "b"], max_queries=2000
    )
    window = np.array([[0, 1, 5, 1, 0, 0, 0, 0], [0, 0, 0, 0, 1, 2, 4, 1]]).T
    (advice,) = explainer.explain(window, immutable="b", counterfactuals=1).counterfactuals
    assert advice.example.T.tolist() == [[0, 1, 4, 1, 0, 0, 0, 0], window[:, 1].tolist()]
    assert re.match(
        "keep a at 4 or less|lower a by 1 at step 3|shrink the swings of a about its mean by 25%",
        advice.advice,
    )


def test_windows_with_gaps_keep_their_rule():
    windows = np.where(np.random.default_rng(0).random(WINDOWS.shape) < 0.1, np.nan, WINDOWS)
    found = rules.Explainer(
        lambda w: (w[:, :, 0] < -5).any(axis=1), windows, kind="series", max_queries=700
    ).summarize()
    assert list(map(str, found.rules)) == ["min of channel_0 <= -6 -> True"]


@pytest.mark.parametrize(
    "data, options, message",
    [
        (WINDOWS, {"kind": None}, 'pass kind="images", "series"'),
        (WINDOWS[:0], {}, "no windows"),
        (WINDOWS[:, :1], {}, "at least 2 steps"),
        (WINDOWS[0, :, 0], {}, "a window must be real numbers"),
        ([[[1, 2], [3]], [[1, 2], [3, 4]]], {}, "in rows of one length"),
        (WINDOWS + 1j, {}, "must be real numbers"),
        (np.zeros((2, 3), "M8[D]"), {}, "must be real numbers"),
        (np.ma.masked_equal([[1, 2], [3, 4]], 2), {}, "NaN for any gap"),
        (WINDOWS[..., :0], {}, "has shape (8, 0)"),
        (WINDOWS, {"channels": 3}, "have 2 channels"),
        (WINDOWS[..., None], {}, "has shape (8, 2, 1)"),
        ([[1, 2, 3], [1, 2]], {}, "ragged"),
        ([FRAMES[0], FRAMES[1][["heat"]]], {}, "lacks the channels ['oil level']"),
        ([FRAMES[0].assign(unit="kg")] * 2, {}, "must hold numbers"),
        (np.full((2, 3), np.inf), {}, "infinite"),
        (np.full((2, 3), np.nan), {}, "is missing"),
        (np.zeros((2, 100_001)), {}, "the limit is 100,000"),
        (np.zeros((2, 3, 201)), {}, "the limit is 200"),
        (WINDOWS, {"channels": ["a"]}, "have 2 channels"),
        (WINDOWS, {"embed": len}, "embed is for kind='images'"),
    ],
)
def test_bad_windows_are_refused_before_any_query(data, options, message):
    with pytest.raises(EERMError, match=re.escape(message)):
        rules.Explainer(pytest.fail, data, **{"kind": "series"} | options)

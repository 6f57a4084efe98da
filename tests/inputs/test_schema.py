import numpy as np
import pandas as pd
import pytest

from eermstat import DataError
from eermstat.formula import learn
from eermstat.inputs.schema import Schema

FRAME = pd.DataFrame(
    {
        "unit price": np.int8([1, 2, 3, 4]),
        "text": ["b", "a", "c", "a"],
        "declared": pd.Categorical(["lo", "hi", "lo", "hi"], ["unused", "lo", "hi"]),
        "flag": [True, False, True, True],
    }
)


def test_a_schema_reads_columns_as_a_formula_does_and_opens_from_a_stored_design():
    design, _ = learn("y ~ . | 1", FRAME.assign(y=0.0))
    schema = Schema.learn(FRAME)
    pd.testing.assert_frame_equal(schema.read(FRAME[1:3]), design.variables(FRAME[1:3], design.features))
    assert Schema.restore(design.state()) == Schema.restore(schema.state()) == schema


@pytest.mark.parametrize(
    ("column", "words"),
    [
        ([1, None, 3, 4], r"'x' is missing in 1 row \(at position 1\)"),
        ([1, 2, np.inf, 4], "'x' is infinite"),
        (["1.5", "2.5", "?", "4"], r'(?s)numbers stored as text.*astype\("category"\)'),
        (pd.date_range("2020", periods=4), "cannot use 'x': it holds dates"),
    ],
)
def test_refusals_speak_of_no_formula(column, words):
    with pytest.raises(DataError, match=words):
        Schema.learn(pd.DataFrame({"x": column}))

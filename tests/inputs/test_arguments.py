import numpy as np
import pytest

from eermstat import EERMError
from eermstat.inputs.arguments import choice, generator, number, seed, share, small_seed, whole_number
from eermstat.inputs.state import StateFormat

MAKERS = [np.random.default_rng, np.random.RandomState, np.random.PCG64, np.random.SeedSequence, np.int64]


@pytest.mark.parametrize("make", MAKERS)
def test_every_kind_of_random_state_repeats_and_leaves_the_global_state_alone(make):
    before = np.random.get_state()[1:3]  # noqa: NPY002
    assert seed(make(1)) == seed(make(1)) != seed(make(2))
    np.random.RandomState(small_seed(make(1)))
    assert generator(None).random() == np.random.default_rng(0).random()
    np.testing.assert_equal(np.random.get_state()[1:3], before)  # noqa: NPY002


@pytest.mark.parametrize(
    "check",
    [
        lambda: seed(-1),
        lambda: seed(1.5),
        lambda: seed("1"),
        lambda: seed(np.random),
        lambda: whole_number("random_state", True, 0),
        lambda: whole_number("random_state", 2.0, 0),
        lambda: whole_number("random_state", 6, 0, 5),
        lambda: share("random_state", 1),
        lambda: share("random_state", "0.5"),
        lambda: number("random_state", np.nan),
        lambda: choice("random_state", "c", ["a", "b"]),
    ],
)
def test_a_refusal_names_the_argument_and_what_was_given(check):
    with pytest.raises(EERMError, match="random_state must .*; got "):
        check()


def test_stored_state_passes_through_each_later_migration_and_a_newer_one_is_refused():
    steps = (lambda state: {"n": state["n"] + 1}, lambda state: {"n": state["n"] * 10})
    today = StateFormat("box", steps)
    stored = [StateFormat("box", steps[:known]).stamp({"n": 1}) for known in range(3)]
    assert [today.read(state)["n"] for state in stored] == [20, 10, 1]
    with pytest.raises(EERMError, match="version 3.*upgrade"):
        StateFormat("box").read(stored[2])

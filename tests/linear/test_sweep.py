"""A seeded part of benchmarks/sweep.py, which crosses every feature with the others on messy real data."""

import re
from itertools import combinations, product

import pytest

from benchmarks.sweep import Cell, case_of, pairs, run, triple
from benchmarks.sweep_axes import AXES

# What has no meaning, or what the drawn rows cannot give. Any other refusal is a feature that has stopped working.
REFUSALS = re.compile(
    "exposure multiplies|takes no offset|cannot be reached|no standard errors|no measures of influence|only one level"
    "|cvxpy has no expression|not given as a cvxpy expression|in memory|most of Cox's risk|nothing but features"
    "|one person's judgement|intercept's place|predicts a class and no chance|perfect separation|no row has"
    "|no finite weights are best"  # as under hinge loss, where a level of the signal has only one class
)
ONCE_FAILED = [221, 244, 246, 266]
CELLS = [
    *pairs()[::10],
    *(pairs()[seed] for seed in ONCE_FAILED),
    *map(triple, [*range(10_000, 10_030), 10_305, 10_434, 10_847, 10_849, 11_190, 11_219]),
]


def test_every_pair_of_choices_on_different_axes_has_a_cell():
    chosen = [(cell.response, *cell.data_options, cell.form, cell.penalty, cell.step) for cell in pairs()]
    for one, other in combinations(range(len(AXES)), 2):
        assert {(each[one], each[other]) for each in chosen} == set(product(AXES[one], AXES[other]))


@pytest.mark.parametrize("cell", CELLS, ids=lambda cell: str(cell.seed))
def test_a_cell_is_done_or_refused_for_a_known_reason(cell):
    outcome = run(cell)
    assert outcome == "done" or REFUSALS.search(outcome), outcome


def test_separated_classes_have_an_infinite_slope_beside_levels_of_one_class():
    """The refit takes the features' part of a predictor far past the number that stands for an infinite effect."""
    case = case_of(Cell("probit", ("large known factor",), "default", "none", "page", 11096))
    assert case.fit(case.model()).calibration_slope == float("inf")

"""Sums by group, where several groupings share one reading of the rows."""

import numpy as np
from numpy.testing import assert_allclose

from eermstat.linear.fit.groups import Grouped, sums_by_group


def test_crossed_groupings_have_the_sums_of_each_alone():
    rng = np.random.default_rng(0)
    addends = rng.normal(size=(400, 3))
    addends[7, 1] = np.nan
    groupings = [
        Grouped(rng.integers(size, size=400), size, str) for size in (6, 1, 3, 6, 6, 6, 3_000, 2, 50)
    ]
    for groups, sums in zip(groupings, sums_by_group(groupings, addends), strict=True):
        assert_allclose(sums.T, [np.bincount(groups.codes, each, groups.size) for each in addends.T])

import numpy as np
from numpy.testing import assert_allclose
from statsmodels.stats.multitest import multipletests

from eermstat.multiplicity import holm


def test_holm_is_that_of_the_tests_that_were_made():
    rng = np.random.default_rng(0)
    raw = np.where(rng.random(30) < 0.3, np.nan, rng.random(30) ** 4)
    made = ~np.isnan(raw)
    assert_allclose(holm(raw)[made], multipletests(raw[made], method="holm")[1])
    assert np.isnan(holm(raw)[~made]).all()
    assert len(holm([])) == 0

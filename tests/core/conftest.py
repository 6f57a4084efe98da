import numpy as np
import pytest

from eermstat.core.data.columns import Columns
from eermstat.core.data.moments import reduce_rows
from eermstat.core.data.sample import Batch, InMemory, Sample
from eermstat.core.geometry.canonical import Layout
from eermstat.core.objective import class_risks  # noqa: F401  (registers its objective)
from eermstat.core.objective.losses import Squared
from eermstat.core.objective.setting import Setting
from eermstat.core.solve.optimiser import Optimiser


def _optimiser_of(x, u, y, loss=None, groups=None):
    loss = loss or Squared()
    rows, count = x.shape
    dense = np.vstack([np.ones(rows), x.T, u, y])
    batch = Batch(Columns(dense), 1.0 * y, None, None, groups, 0)
    sample = Sample(InMemory([batch]), rows, rows, None if groups is None else groups.max() + 1)
    layout = Layout(
        np.zeros(len(dense)), len(dense), np.arange(count + 1), (np.array([0, count + 1]),), count + 2, None
    )
    names = loss.weight_names(["Intercept", *(f"x{at}" for at in range(count))])
    return Optimiser.of(Setting(layout, loss, names, ["u"]), sample, reduce_rows(sample, len(dense)))


@pytest.fixture(scope="session")
def optimiser_of():
    """The programs of arrays: features ``x`` beside a constant, a signal ``u`` and a response ``y``."""
    return _optimiser_of

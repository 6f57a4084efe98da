from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from eermstat.formula import caller_scope, learn


def _matrix(design, rows, pad=False):
    """All columns of the design, written out and uncentred."""

    def expand(block):
        pieces = [block.dense.T]
        for codes, values, width in block.indicators:
            ones = codes[:, None] == np.arange(width)
            pieces.append(ones if values is None else ones * values[:, None])
        return np.hstack(pieces) + design.centre

    table = rows.collect(expand, range(design.width), pad=pad)
    return table.compute() if rows.lazy else table


def _part(design, rows, part=None, pad=False):
    part = part or design.features
    return _matrix(design, rows, pad)[part.columns].set_axis(part.names, axis=1)


@pytest.fixture(scope="session")
def matrix():
    return _matrix


@pytest.fixture(scope="session")
def build():
    """Learn a formula, in the scope of the test, and write out its parts as frames."""

    def build(text, data, **options):
        design, rows = learn(text, data, scope=caller_scope(), **options)
        full = _matrix(design, rows)
        return SimpleNamespace(
            design=design,
            rows=rows,
            x=_part(design, rows),
            u=_part(design, rows, design.signals[0]),
            y=full[design.response.column],
            offset=0.0 if design.offset is None else full[design.offset],
            on=lambda new: _part(design, design.rows(new), pad=True),
        )

    return build


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    size = 60
    return pd.DataFrame(
        {
            "y": rng.normal(size=size),
            "x": rng.normal(size=size),
            "z": rng.uniform(1, 5, size),
            "u": rng.integers(0, 4, size),
            "g": np.resize(["b", "a", "c"], size),
            "h": np.resize(["p", "q"], size),
            "flag": rng.random(size) < 0.5,
        }
    )

"""Seconds that Anchor and LORE take on compas, printed as JSON. It needs anchor-exp and lore-sa."""

import json
import sys
import time
from collections.abc import Callable, Collection

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.rules_protocol import Case, case


def _mean_seconds(explain: Callable[..., object], rows: Collection) -> float:
    start = time.process_time()
    for row in rows:
        explain(row)
    return (time.process_time() - start) / len(rows)


def anchor(one: Case, rows: pd.DataFrame) -> float:
    from anchor.anchor_tabular import AnchorTabularExplainer

    names = list(one.train)
    levels = {name: np.unique(column) for name, column in one.train.select_dtypes(exclude="number").items()}

    def coded(frame: pd.DataFrame) -> np.ndarray:
        return frame.assign(**{n: np.searchsorted(levels[n], frame[n]) for n in levels}).to_numpy(dtype=float)

    def predict(codes: np.ndarray) -> np.ndarray:
        columns = {n: levels[n][x.astype(int)] if n in levels else x for n, x in zip(names, codes.T)}
        return one.black_box.predict(pd.DataFrame(columns)).astype(int)

    categories = {names.index(name): list(values) for name, values in levels.items()}
    explainer = AnchorTabularExplainer(["0", "1"], names, coded(one.train), categories)
    return _mean_seconds(lambda row: explainer.explain_instance(row, predict, threshold=0.95), coded(rows))


def lore(one: Case, rows: pd.DataFrame) -> float:
    from lore_sa.bbox.sklearn_classifier_bbox import sklearnBBox
    from lore_sa.dataset import TabularDataset
    from lore_sa.lore import TabularGeneticGeneratorLore

    class OnArrays:
        def predict(self, values: np.ndarray) -> np.ndarray:
            return one.black_box.predict(pd.DataFrame(values, columns=one.train.columns)).astype(str)

    labelled = one.train.assign(decision=one.black_box.predict(one.train).astype(str))
    labelled = labelled.astype(dict.fromkeys(labelled.select_dtypes(exclude="number"), object))
    explainer = TabularGeneticGeneratorLore(sklearnBBox(OnArrays()), TabularDataset(labelled, "decision"))
    return _mean_seconds(explainer.explain_instance, [row for _, row in rows.iterrows()])


if __name__ == "__main__":
    compas, n = case("compas"), int(sys.argv[1])
    minority = compas.decisions == compas.minority
    with threadpool_limits(1):
        found = {
            "anchor minority": anchor(compas, compas.test[minority][:n]),
            "anchor majority": anchor(compas, compas.test[~minority][:n]),
            "lore": lore(compas, compas.test[minority][: max(n // 3, 1)]),
        }
    print(json.dumps(found))

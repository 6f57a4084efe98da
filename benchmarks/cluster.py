"""A fit on more data than the cluster has memory: two workers of 1 GB, and 4 GB of rows in Parquet."""

import sys
import tempfile
import threading
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster

import eermstat as es

ROWS, COLUMNS = 250_000, 20
SLOPES = np.linspace(-1, 1, COLUMNS)
FORMULA = "y ~ . | u"


def write(folder, parts):
    """Parquet files with known slopes. Returns their size in memory."""
    size = 0
    for number in range(parts):
        rng = np.random.default_rng(number)
        x = rng.normal(size=(ROWS, COLUMNS))
        codes = rng.integers(10, size=ROWS)
        frame = (
            pd.DataFrame(x).add_prefix("x").assign(g=pd.array(list("abcdefghij"), dtype="string").take(codes))
        )
        frame = frame.assign(
            y=x @ SLOPES + codes / 10 + rng.normal(size=ROWS), u=x[:, 0] + rng.normal(size=ROWS)
        )
        frame.to_parquet(folder / f"{number:03}.parquet", use_dictionary=["g"], compression=None)
        size += frame.memory_usage(deep=True).sum()
    return size


def watch(client, peaks, done):
    workers = [psutil.Process(worker.pid) for worker in client.cluster.workers.values()]
    while not done.wait(0.05):
        peaks.append(max(worker.memory_info().rss for worker in workers))


def larger_than_memory(client, folder, size):
    peaks, done, start = [], threading.Event(), time.perf_counter()
    threading.Thread(target=watch, args=(client, peaks, done)).start()
    model = es.eerm(FORMULA, dd.read_parquet(folder))
    res = model.fit(explainability=0.5)
    seconds = time.perf_counter() - start
    done.set()
    return {
        "GB in memory": size / 1e9,
        "rows": res.nobs,
        "seconds": seconds,
        "peak worker GB": max(peaks) / 1e9,
        "worst error of ERM's slopes": np.abs(model.fit(lam=0).params.filter(like="x") - SLOPES).max(),
    }


def restarted(client, folder):
    """The worst relative difference from the in-memory fit, when a worker is restarted in mid-fit."""
    files = sorted(folder.glob("*.parquet"))[:8]
    want = es.eerm(FORMULA, pd.concat(map(pd.read_parquet, files))).fit()
    model = es.eerm(FORMULA, dd.read_parquet(files))
    restart = threading.Timer(0.3, client.restart_workers, [list(client.nthreads())[:1]])
    restart.start()
    res = model.fit()
    restart.join()
    return np.abs(np.array([res.params / want.params, res.bse / want.bse]) - 1).max()


def run(quick: bool = False) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        size = write(folder, 8 if quick else 92)
        options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "1GB", "dashboard_address": None}
        with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
            row = larger_than_memory(client, folder, size)
            return pd.DataFrame([row | {"difference after a restart": restarted(client, folder)}])


if __name__ == "__main__":
    print(run("--quick" in sys.argv).T.to_string(header=False, float_format="{:.3g}".format))

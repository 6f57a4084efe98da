"""An epoch of Adam with `Surprise`, as a multiple of the same epoch without it, beside a penalty written by hand.

The networks have two hidden layers, 20 inputs, and batches of 128 rows, on one thread.
"""

import time

import pandas as pd
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from eermstat.neural import Surprise

BATCH = 128


class ByHand(nn.Linear):
    def forward(self, out, signal):
        return (out - super().forward(signal)).square().mean()


PENALTIES = {
    "none": nn.Identity,
    "by hand": lambda: ByHand(1, 1),
    "lam": Surprise,
    "eta": lambda: Surprise(eta=-3),
    "calibrate": lambda: Surprise(calibrate=True),
}


def trainer(width, name, batches):
    network = nn.Sequential(
        nn.Linear(20, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1)
    )
    penalty = PENALTIES[name]()
    optimiser = torch.optim.Adam([*network.parameters(), *penalty.parameters()])

    def epoch():
        start = time.process_time()
        for x, y, u in batches:
            out = network(x)
            loss = nn.functional.mse_loss(out, y)
            optimiser.zero_grad()
            (loss if name == "none" else loss + penalty(out, u)).backward()
            optimiser.step()
        return time.process_time() - start

    return epoch


def run(quick: bool = False) -> pd.DataFrame:
    torch.set_num_threads(1)
    rows = 4_096 if quick else 16_384
    loader = DataLoader(TensorDataset(*torch.randn(rows, 22).split([20, 1, 1], 1)), BATCH, shuffle=True)
    table = []
    for width, source in [(64, "DataLoader"), (64, "tensors"), (256, "tensors")]:
        epochs = {
            name: trainer(width, name, list(loader) if source == "tensors" else loader) for name in PENALTIES
        }
        least = pd.DataFrame([{name: epoch() for name, epoch in epochs.items()} for _ in range(6)]).min()
        table.append({"width": width, "batches from": source, **(least / least["none"]).drop("none")})
    return pd.DataFrame(table)


if __name__ == "__main__":
    print(run().round(2).to_string(index=False))

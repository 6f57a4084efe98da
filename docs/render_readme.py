"""Draw docs/readme.png: predictions for held-out patients of the SUPPORT study, against the physician's best guess.

It reads the data of vignettes/ratings.py, from the folder that EERMSTAT_DATA names, and splits it in the same way.
"""

import os
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from scipy.special import expit

import eermstat as es

DOCS = Path(__file__).resolve().parent

if __name__ == "__main__":
    patients = pd.read_csv(Path(os.environ["EERMSTAT_DATA"]) / "people" / "support.csv.gz")
    patients = patients.sample(frac=1, random_state=0)
    train = patients[: len(patients) // 2]
    test = patients[len(patients) // 2 :].dropna(subset="estimate").sort_index()
    model = es.eerm("died ~ . | estimate", train, family="binomial", missing="impute")
    fits = {
        "Ordinary fit": model.fit(lam=0),
        "Three findings shown": model.fit(show=3),
        "Consulted": model.consult().fit(),
    }

    plt.switch_backend("agg")
    figure, axes = plt.subplots(1, 3, figsize=(8, 2.8), sharex=True, sharey=True, layout="constrained")
    for ax, (name, fit) in zip(axes, fits.items()):
        log_odds = fit.predict(test, which="linear")
        guess = log_odds - fit.reasons(test, top=None).groupby("row")["contribution"].sum()
        ax.scatter(100 * expit(guess), 100 * expit(log_odds), s=3, alpha=0.3, color="#0072B2", linewidths=0)
        ax.axline((0, 0), slope=1, color="0.3", linewidth=0.8)
        ax.set(xlim=(0, 100), ylim=(0, 100))
        ax.set_title(f"{name}: AUC {fit.evaluate(test)['auc']:.3f}", fontsize=9)
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("predicted chance of death, %")
    axes[1].set_xlabel("the best guess from what the physician knows, %")
    figure.savefig(DOCS / "readme.png", dpi=100, metadata={"Software": None})

"""Draw the README's picture: python docs/images/intervals.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import bayesnb as bnb

SHOWN_ROWS = 7
TRAINING_ROWS = (20, 300)

X, y = bnb.datasets.load_penguins()
X = X[["bill_length_mm", "bill_depth_mm", "flipper_length_mm"]].dropna()
X = X.iloc[np.random.default_rng(0).permutation(len(X))]
y = y[X.index]

# Held-out birds, evenly spread over the first model's probabilities.
held_out = X[max(TRAINING_ROWS) :]
models = [bnb.NaiveBayes().fit(X[:rows], y[:rows]) for rows in TRAINING_ROWS]
chances = models[0].predict_proba(held_out)[:, 0]
nearest = [np.abs(chances - chance).argmin() for chance in np.linspace(1, 0, SHOWN_ROWS)]
shown = held_out.iloc[list(dict.fromkeys(nearest))]

figure, panels = plt.subplots(1, 2, figsize=(8.4, 3.1), layout="constrained", sharey=True)
for ax, model, rows in zip(panels, models, TRAINING_ROWS, strict=True):
    bnb.plots.intervals(model, shown, "Adelie", labels=y[shown.index], random_state=0, ax=ax)
    ax.set_title(f"Learned from {rows} penguins", loc="left", fontsize=11)
    ax.set(xlabel="P(Adelie), with its 90% interval", ylabel="")
panels[0].set_ylabel("a new penguin's true species")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=130)

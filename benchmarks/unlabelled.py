"""What unlabelled rows add to 20 labelled ones."""

import numpy as np
import protocol
from timing import heading, line

import bayesnb as bnb

TABLES = "iris", "wine", "breast-w", "vote", "heart-c", "tic-tac-toe"
LABELLED, ROWS, SEEDS = 20, 220, range(2)


def measures(X, y, seed):
    X, y, *test = protocol.split(X, y, ROWS, seed)
    few = np.where(np.arange(len(y)) < LABELLED, y, None)
    sampled = bnb.MCMCNaiveBayes(draws=200, tune=200, chains=2, random_state=seed)
    return [
        protocol.measure(bnb.NaiveBayes(), X[:LABELLED], y[:LABELLED], *test),
        protocol.measure(sampled, X, few, *test),
        protocol.measure(bnb.NaiveBayes(), X, y, *test),
    ]


if __name__ == "__main__":
    folder = protocol.arguments(__doc__).parse_args().data
    heading("Log loss / accuracy", "20 labels", "With the unlabelled rows", "All labelled")
    for name, X, y in protocol.data_sets(folder, "tabular"):
        if name in TABLES:
            runs = [measures(X, y, seed) for seed in SEEDS]
            means = np.mean([[(m["log_loss"], m["accuracy"]) for m in run] for run in runs], axis=0)
            line(name, *(f"{loss:.2f} / {accuracy:.2f}" for loss, accuracy in means))

"""Log scores to probabilities."""

import numpy as np

from bayesnb.kernels import kernel
from bayesnb.support.numerics import Array


@kernel
def softmax(scores: Array) -> Array:
    """Normalise each row, in place."""
    n_rows, n_classes = scores.shape
    for i in range(n_rows):
        top, total = scores[i, 0], 0.0
        for k in range(1, n_classes):
            top = max(top, scores[i, k])
        for k in range(n_classes):
            scores[i, k] = np.exp(scores[i, k] - top)
            total += scores[i, k]
        for k in range(n_classes):
            scores[i, k] /= total
    return scores

"""The fast paths of the Multinomial family."""

import numpy as np
from scipy import sparse

from bayesnb.priors.dirichlet_tables import DirichletTables
from bayesnb.support.blocks import in_threads
from bayesnb.support.indexing import replace_own
from bayesnb.support.numerics import Array, log_rising
from bayesnb.tables.target import Target


def _arrays(matrix: sparse.csr_array) -> tuple[Array, Array, Array]:
    # Unsigned, the compiled code need not test every index for being negative.
    words = matrix.indices.view(f"u{matrix.indices.itemsize}")
    return matrix.indptr, words, matrix.data


def count_by_class(matrix: sparse.csr_array, target: Target) -> Array | None:
    """Count words, a class at a time: threads then share no table, and each stays in cache."""
    from bayesnb.kernels.multinomial import count_words

    counts = np.zeros((target.n_classes, matrix.shape[1]))

    def of_class(k: int) -> bool:
        return count_words(
            _arrays(matrix), np.flatnonzero(target.codes == k), target.weights, counts[k]
        )

    return counts.T if all(list(in_threads(of_class, range(target.n_classes)))) else None


def plug_in_scores(matrix: sparse.csr_array, logs: Array) -> Array:
    from bayesnb.kernels.multinomial import weighted_sums

    return weighted_sums(_arrays(matrix), logs)


class RisingTable:
    """The Dirichlet-multinomial's log-gamma terms, tabulated deeper for commoner words."""

    def __init__(self, tables: DirichletTables) -> None:
        self.counts, self.shapes = map(np.ascontiguousarray, (tables.counts, tables.posterior))
        self.totals = (tables.totals + tables.prior_totals)[0]
        share = self.shapes.sum(axis=1) / self.totals.sum()
        depth = np.minimum(200 * np.sqrt(share), 256).astype(np.intp)
        self.deeper = len(share) + np.append(0, depth.cumsum())
        words = np.repeat(np.arange(len(share)), depth)
        x = 2 + len(share) + np.arange(len(words)) - self.deeper[words]
        repeats = log_rising(self.shapes[words], x[:, None])
        self.table = np.vstack([np.log(self.shapes), repeats, np.zeros(len(self.totals))])

    def scores(self, matrix: sparse.csr_array, left_out: Array | None) -> Array:
        from bayesnb.kernels.multinomial import left_out_rising, log_risings, rising_sums

        scores, lengths = rising_sums(_arrays(matrix), self.table, self.deeper, self.shapes)
        distinct, which = np.unique(lengths, return_inverse=True)
        of_length = np.tile(self.totals, len(distinct))
        log_risings(of_length, distinct.repeat(len(self.totals)), len(of_length))
        scores -= of_length.reshape(len(distinct), -1)[which]
        if left_out is None:
            return scores
        own = left_out_rising(_arrays(matrix), left_out, self.counts, self.shapes)
        return replace_own(
            scores, left_out, own - log_rising(self.totals[left_out] - lengths, lengths)
        )

"""A Gaussian process on a text's vector from an encoder, which knows what the words mean.

Its prior mean is the cosine between the text and each class's description. Beside it stands the
cosine to each class's centroid, which starts at the description. Rows overrule both as they come.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesnb.calibration.members import Member
from bayesnb.calibration.sources import Shares
from bayesnb.calibration.weights import SourceScores, Spreads, Weighting
from bayesnb.ensemble.character_grams import MOST_TEXTS
from bayesnb.ensemble.gaussian_process import GaussianProcess
from bayesnb.ensemble.training import Candidate, Outcome, Training, Unsuited
from bayesnb.families import Cells
from bayesnb.support.checks import shown, unknown, warn
from bayesnb.support.numerics import Array, divide
from bayesnb.tables import Column, Table
from bayesnb.tables.encoders import TextEncoder, unit_length
from bayesnb.tables.target import Target, find_labels

# A bound on time.
MOST_ROWS = 2500
# These were chosen on other splits of the English sets than those of benchmarks/meaning.py.
SHARPNESS, NOISE = 2.1, 0.05
WEIGHTS = 8.0, 8.0  # The prior's weights on the process and on the centroids' cosines.
SPREADS = Spreads(temperature=0.4, weight=0.4)
# Words need rows to learn from. So in the stack's prior, this member has one vote at this many rows
# a class, more with fewer, and never under the least.
ROWS_OF_A_VOTE, LEAST_VOTES = 20, 0.4
EVEN_ROWS = 8.0  # The rows a class that the prior on the classes' shares is worth.
DESCRIPTION_ROWS = 2.0  # What a description is worth in a centroid.
# A text is further from a description than from texts of its class, so a class with no rows needs
# its prior mean multiplied by this.
ROWLESS_FACTOR = 2.0
# A few texts show whether an encoder has changed. Rounding moves a vector far less than this.
CHECKED_TEXTS, LARGEST_CHANGE = 4, 0.01
# A label with none of these, such as 0 or "B2", says nothing of its class.
_WORD = re.compile(r"[^\W\d_]{2}|[\u2e80-\ud7ff]")


class Meaning(NamedTuple):
    """Stands for a text's meaning, which an explanation lists apart from its words."""

    column: Column


def fit_members(training: Training) -> Iterator[Outcome]:
    if training.encoder is None:
        return
    table, target = training.table, training.target
    columns = [term.columns[0] for term in training.terms if term.cells is Cells.TEXTS]
    if not columns:
        warn("encoder is not used, since no column is read as text. Give one the family Text.")
        yield Unsuited("meaning", "it needs a column of text")
    for column in columns[:MOST_TEXTS]:
        texts = _texts(table, column)
        used = training.shuffled(np.unique(texts, return_inverse=True)[1][None])[:MOST_ROWS]
        source, left_out = MeaningScores.fit(
            column, training.encoder, texts[used], target.rows(used), training.descriptions
        )
        name = "meaning" if len(columns) == 1 else f"meaning of {column}"
        votes = max(LEAST_VOTES, ROWS_OF_A_VOTE * target.n_classes / len(used))
        yield training.calibrated(name, source, used, left_out, WEIGHTS, SPREADS)._replace(
            votes=votes
        )


def of_descriptions(
    column: Column, encoder: TextEncoder, nobody: Target, descriptions: Any
) -> Member:
    """Give the member as it is before any rows."""
    source, scores = MeaningScores.fit(column, encoder, np.zeros(0, object), nobody, descriptions)
    prior = np.zeros(nobody.n_classes), np.log(WEIGHTS), np.ones(2), SPREADS
    return Member.fit("meaning", source, SourceScores.plain(scores), nobody, *prior)[0]


def _texts(table: Table, column: Column) -> Array:
    def text(cell: Any) -> str:
        words = cell if isinstance(cell, str) else " ".join(map(str, () if cell is None else cell))
        return " ".join(words.split())

    return np.array(list(map(text, table.objects(column))), object)


def _described(labels: Array, descriptions: Any) -> list[str]:
    """Give each class's description, or else its name as words, or else nothing."""
    names = [re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", x) if isinstance(x, str) else "" for x in labels]
    texts = [name if _WORD.search(name) else "" for name in names]
    if not isinstance(descriptions, Mapping | None):
        raise TypeError(
            f"descriptions must be a dict from class to text; got {shown(descriptions)}."
        )
    for label, text in (descriptions or {}).items():
        if not isinstance(text, str):
            raise TypeError(f"The description of {shown(label)} must be a text; got {shown(text)}.")
        if (place := find_labels(labels, [label])[0]) >= 0:
            texts[place] = text
        else:
            warn(f"A description is not used yet. {unknown('class', label, labels.tolist())}")
    return [" ".join(text.split()) for text in texts]


def _centroids(points: Array, target: Target, start: Array) -> tuple[Array, Array]:
    """Give each class's mean direction, and each point's cosines to those without its group."""
    sums, groups = start + target.sums(points).T, target.group_codes()
    pairs, pair = np.unique(groups * target.n_classes + target.codes, return_inverse=True)
    group, label = divmod(pairs, target.n_classes)
    without = sums[label] - Target(pairs, pair, target.weights).sums(points).T
    cosines = points @ unit_length(sums).T
    row, left = np.nonzero(groups[:, None] == group)
    cosines[row, label[left]] = (points @ unit_length(without).T)[row, left]
    return unit_length(sums), cosines


@dataclass(frozen=True, eq=False)
class MeaningScores:
    """One text column as two sources: the process, and the cosines to the `centroids`.

    The prior mean is a text's vector times `directions`. Both are (classes, dimensions). The
    encoder must still turn `checked_texts` into `checked_vectors`.
    """

    column: Column
    encoder: TextEncoder
    checked_texts: tuple[str, ...]
    checked_vectors: Array
    directions: Array
    centroids: Array
    process: GaussianProcess | None

    @classmethod
    def fit(
        cls, column: Column, encoder: TextEncoder, texts: Array, target: Target, descriptions: Any
    ) -> tuple["MeaningScores", Array]:
        """Return the source, and the rows' left-out scores: (rows, classes, 2)."""
        every = np.array([*_described(target.labels, descriptions), *texts], object)
        if not (filled := every != "").any():
            raise ValueError(
                "With no texts to learn from, the classes need names that say what they are. "
                "Give descriptions."
            )
        found = encoder.vectors(every[filled].tolist())
        vectors = np.zeros((len(every), found.shape[1]))
        vectors[filled] = found
        names, points = np.split(vectors, [target.n_classes])
        usual = divide(names.sum(axis=0), np.sum(named := filled[: target.n_classes]))
        names[~named] = usual
        directions = names - usual
        centroids, cosines = _centroids(points, target, DESCRIPTION_ROWS * names)
        process, left_out = None, points @ directions.T
        if len(points):
            process, left_out = GaussianProcess.fit(points, target, SHARPNESS, NOISE, left_out)
            # The process takes the classes' shares at face value, which a few rows do not earn.
            counts = target.totals()
            chance = counts / counts.sum() - (counts + EVEN_ROWS) / (counts + EVEN_ROWS).sum()
            process, left_out = replace(process, mean=process.mean - chance), left_out - chance
            # Other classes' rows would explain away a class that has only its description.
            rowless = counts == 0
            process.coefficients[:, rowless] = 0.0
            process.mean[rowless] = -chance[rowless]
            directions[rowless] *= ROWLESS_FACTOR ** min(1.0, counts.max() / EVEN_ROWS)
        checked = np.linspace(0, len(found) - 1, CHECKED_TEXTS).astype(int)
        check = tuple(every[filled][checked]), found[checked]
        source = cls(column, encoder, *check, directions, centroids, process)
        return source, np.stack([left_out, cosines], axis=2)

    @cached_property
    def checked_encoder(self) -> TextEncoder:
        now, then = self.encoder.vectors(self.checked_texts), self.checked_vectors
        if now.shape != then.shape or np.linalg.norm(now - then, axis=1).max() > LARGEST_CHANGE:
            raise ValueError(
                "The encoder has changed: it gives other vectors than it did in training. Load the "
                "model with the one that it had, or fit it again."
            )
        return self.encoder

    def _points(self, table: Table) -> tuple[Array, Array]:
        """Give the rows that have a text, and those texts' vectors."""
        texts = _texts(table, self.column)
        rows = np.flatnonzero((texts != "") & (self.column not in table.hidden))
        vectors = self.checked_encoder.vectors(texts[rows].tolist())
        return rows, vectors.reshape(len(rows), self.directions.shape[1])

    def scores(self, table: Table) -> SourceScores:
        rows, points = self._points(table)
        result = np.zeros((table.n_rows, len(self.directions), 2))
        if self.process is not None:
            result[..., 0] = self.process.mean
            result[rows, :, 0] = self.process.scores(points) if len(rows) else 0.0
        result[rows] += np.stack([points @ self.directions.T, points @ self.centroids.T], axis=2)
        return SourceScores.plain(result)

    def scores_and_variances(self, table: Table) -> tuple[SourceScores, Array]:
        scored, (rows, points) = self.scores(table), self._points(table)
        variances = np.zeros(scored.values.shape)
        if self.process is not None:
            variances[rows, :, 0] = self.process.scores_and_variances(points)[1]
        return scored, variances

    def shared_weights(self, weights: Array) -> Array:
        return weights

    def shares(self, table: Table, weighting: Weighting) -> Shares:
        filled, empty = (self.scores(each).values for each in (table, table.hiding([self.column])))
        yield Meaning(self.column), (filled - empty) @ weighting.plain_weights


CANDIDATE = Candidate(fit_members, lambda n_classes: MOST_ROWS)

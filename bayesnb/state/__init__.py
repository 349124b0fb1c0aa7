"""All that a fitted model knows, as one immutable value that adds and subtracts."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb.families import Cells, Term, is_joint
from bayesnb.families.contract import FamilyTerm
from bayesnb.families.statistics import MOST_COUNTS, check_counts
from bayesnb.priors.estimates import Estimate
from bayesnb.state.classes import Classes
from bayesnb.support.blocks import blocks
from bayesnb.support.checks import listed, shown, unknown
from bayesnb.support.numerics import Array
from bayesnb.tables import Column, Columns, Table
from bayesnb.tables.convert import TOKEN_LISTS, as_table
from bayesnb.tables.target import Target, find_labels, join_labels

DRAW_CELLS = 2**20


@dataclass(frozen=True, eq=False)
class Schema:
    """The training columns, why some are dropped, and why "auto" chose as it did for others."""

    columns: Columns
    named: bool
    token_rows: bool = False
    dropped: dict[Column, str] = field(default_factory=dict)
    reasons: dict[Column, str] = field(default_factory=dict)
    deciles: dict[Column, Array] = field(default_factory=dict)

    def match(self, table: Table, model: str, one_text: bool = False) -> Table:
        """Match frames by name, and the rest by position. `one_text` admits bare texts."""
        if table.columns == self.columns:
            return table
        if table.named and self.named:
            given, known = set(table.columns), set(self.columns)
            absent = [c for c in self.columns if c not in given and c not in self.dropped]
            extra = [c for c in table.columns if c not in known]
            faults = [f"lacks the column(s) {listed(absent)}"] if absent else []
            faults += [f"has the unknown column(s) {listed(extra)}"] if extra else []
            if faults:
                hint = " Give None for a cell that is empty." if absent and not extra else ""
                raise ValueError(f"X {' and '.join(faults)}.{hint}")
            return table
        if len(table.columns) == len(self.columns):
            return table.renamed(self.columns)
        used = tuple(column for column in self.columns if column not in self.dropped)
        if table.documents and one_text and len(used) == 1:
            return table.renamed(used)
        raise ValueError(
            f"X has {len(table.columns)} features, but {model} is expecting "
            f"{len(self.columns)} features as input: {listed(self.columns)}."
        )


@dataclass(frozen=True, eq=False)
class State:
    """A column that is in no term and not dropped has had no value yet."""

    schema: Schema
    classes: Classes
    terms: tuple[Term, ...]

    def __post_init__(self) -> None:
        terms = tuple(term.labelled(self.classes.labels) for term in self.terms)
        object.__setattr__(self, "terms", terms)

    def check_labels(self) -> None:
        """Refuse a prior that names an unknown class, once no more classes are expected."""
        for term in self.with_declared().parts():
            term.check_labels()

    def undecided(self) -> Columns:
        if not self.terms and not self.schema.dropped:
            return self.schema.columns
        settled = sum(len(term.columns) for term in self.terms) + len(self.schema.dropped)
        if settled == len(self.schema.columns):
            return ()
        known = {column for term in self.terms for column in term.columns} | {*self.schema.dropped}
        return tuple(column for column in self.schema.columns if column not in known)

    def parts(self) -> list[FamilyTerm]:
        """List the terms with any graph taken apart into its columns."""
        return [part for term in self.terms for part in term.parts()]

    def warn_of_fit(self) -> None:
        for term in self.parts():
            term.warn_of_fit()

    def term_of(self, column: Column) -> tuple[FamilyTerm, Column]:
        """Find the term that holds a column or group of columns, and its name there."""
        for term in self.parts():
            if column in term.line_names or column in term.names:
                return term, column
            if is_joint(term.family) and (column == tuple(term.columns) or column in term.columns):
                return term, term.names[0]
        if column in self.schema.columns:
            raise ValueError(f"Column {shown(column)} is dropped or has had no value.")
        raise unknown("column", column, self.schema.columns)

    def read(self, X: Any, model: str = "the model") -> Table:
        """Wrap rows, and match their columns to the training ones."""
        one_text = len(self.terms) == 1 and self.terms[0].cells is Cells.TEXTS
        text_only = one_text and len(self.schema.columns) == 1
        table = as_table(X, text_only=text_only, token_rows=self.schema.token_rows)
        return self.schema.match(table, model, one_text)

    def read_row(self, row: Any) -> Table:
        """Read a row given on its own, or as a table of one row."""
        if isinstance(row, pd.Series):
            by_name = self.schema.named and any(key in self.schema.columns for key in row.index)
            row = [row.to_dict() if by_name else row.tolist()]
        elif pd.api.types.is_scalar(row):
            row = [row] if isinstance(row, str) else [[row]]
        elif isinstance(row, list | tuple):
            nested = row and all(isinstance(cell, (*TOKEN_LISTS, dict)) for cell in row)
            row = row if nested else [row]
        elif (isinstance(row, np.ndarray) or sparse.issparse(row)) and row.ndim == 1:
            row = row.reshape(1, -1)
        table = self.read(row)
        if table.n_rows != 1:
            raise ValueError(f"row must be one row; got {table.n_rows:,}.")
        return table

    def families(self, reusable: bool = True) -> dict[Column, Any]:
        """Map each column to its family, "drop", or None while it has had no value."""
        settled: dict[Column, Any] = {}
        for term in self.terms:
            settled |= term.reusable_families(self.schema.columns) if reusable else term.by_column()
        settled |= dict.fromkeys(self.schema.dropped, "drop")
        return {column: settled.get(column) for column in self.schema.columns}

    def features(self) -> dict[Any, Any]:
        """Spell out the `features` argument that gives other rows these same families."""
        features: dict[Any, Any] = dict.fromkeys(self.schema.dropped, "drop")
        for term in self.parts():
            keys = [tuple(term.columns)] if is_joint(term.family) else term.columns
            features |= dict.fromkeys(keys, term.family)
        return features

    def observe(self, table: Table, target: Target) -> Self:
        """Return a state like this one, with the statistics of these rows alone."""
        classes = replace(self.classes, labels=target.labels, counts=target.totals())
        terms = tuple(term.observe(table, target) for term in self.terms)
        return replace(self, classes=classes, terms=terms)

    def with_empty_cells(self, term: Term) -> Term:
        """Count the rows so far, which had no value for a term, if that is evidence in it."""
        seen = np.flatnonzero(self.classes.counts)
        if not (len(seen) and getattr(term, "keeps_missing", False)):
            return term
        table = as_table(np.full((len(seen), len(term.columns)), np.nan)).renamed(term.columns)
        target = Target(self.classes.labels, seen.astype(np.int32), self.classes.counts[seen])
        return term.plus(term.observe(table, target))

    def on(self, labels: Array) -> Self:
        classes, positions = self.classes.on(labels)
        if np.array_equal(positions, np.arange(len(self.classes))):
            return replace(self, classes=classes)
        _check_size(self.parts(), len(labels))
        terms = tuple(term.with_classes(positions) for term in self.terms)
        return replace(self, classes=classes, terms=terms)

    def with_declared(self) -> Self:
        return self.on(join_labels(self.classes.labels, self.classes.declared))

    def plus(self, other: Self) -> Self:
        labels = join_labels(self.classes.labels, other.classes.labels)
        _check_size([*self.parts(), *other.parts()], len(labels))
        mine, theirs = self.on(labels), other.on(labels)
        classes = replace(
            mine.classes,
            counts=mine.classes.counts + theirs.classes.counts,
            declared=join_labels(mine.classes.declared, theirs.classes.declared),
        )
        schema = replace(
            self.schema,
            dropped=other.schema.dropped | self.schema.dropped,
            reasons=other.schema.reasons | self.schema.reasons,
        )
        return type(self)(schema, classes, _add_terms(mine, theirs))

    def minus(self, other: Self) -> Self:
        """Subtract a state that `observe` made from this one."""
        classes = self.classes.minus(other.classes)
        if not classes.counts.any():
            raise ValueError("Cannot forget these rows: the model would have no rows left.")
        terms = tuple(a.minus(b) for a, b in zip(self.terms, other.terms, strict=True))
        stays = (classes.counts > 0) | (find_labels(classes.declared, classes.labels) >= 0)
        schema = replace(self.schema, deciles={})  # They may be the forgotten rows' values.
        return type(self)(schema, classes, terms).on(classes.labels[stays])

    def scaled(self, factor: float) -> Self:
        classes = replace(self.classes, counts=self.classes.counts * factor)
        return replace(self, classes=classes, terms=tuple(t.scaled(factor) for t in self.terms))

    def check_mergeable(self, other: Self) -> None:
        labels = join_labels(self.classes.labels, other.classes.labels)
        a, b = (state.classes.on(labels)[0] for state in (self, other))
        if a.fixed != b.fixed or not np.allclose(a.dirichlet.prior, b.dirichlet.prior, 1e-12, 0):
            raise ValueError("Cannot merge: the models differ in class_prior.")
        mine, theirs = self.families(reusable=False), other.families(reusable=False)
        if odd := mine.keys() ^ theirs.keys():
            raise ValueError(f"Cannot merge: only one model has the column(s) {listed(odd)}.")
        for column, family in mine.items():
            if None not in (family, theirs[column]) and family != theirs[column]:
                raise ValueError(
                    f"Cannot merge: column {shown(column)} is {family!r} in one model and "
                    f"{theirs[column]!r} in the other. Give one the families_ of the other."
                )

    @cached_property
    def _log_priors(self) -> dict[Estimate, Array]:
        return {}

    def log_prior(self, estimate: Estimate) -> Array:
        """Return log P(class), having checked once that the estimate exists."""
        if estimate not in self._log_priors:
            self.classes.check(estimate)
            for term in self.terms:
                term.check(estimate)
            self._log_priors[estimate] = self.classes.log_prior(estimate)
        return self._log_priors[estimate]

    def joint(self, table: Table, estimate: Estimate, left_out: Target | None = None) -> Array:
        """Return log p(row, class): the one quantity that every prediction derives from."""
        prior = self.log_prior(estimate)
        if left_out is not None:
            prior = self.classes.log_prior(estimate, left_out.codes)
        total = None
        for term in self.terms:
            scores = term.scores(table, estimate, left_out)
            if left_out is not None and np.isnan(scores).any():
                raise ValueError(
                    "Only training rows of weight 1 or more can be left out, but a value in "
                    f"{listed(term.columns)} was not learned with its row's class."
                )
            scores += prior if total is None else total
            total = scores
        return np.zeros((table.n_rows, len(self.classes))) + prior if total is None else total

    def ignored(self, table: Table) -> Array:
        """Count each row's missing and unseen values: (2, rows)."""
        counts = np.zeros((2, table.n_rows), dtype=int)
        for term in self.terms:
            counts += term.ignored(table)
        for column in self.undecided():
            counts[(table.labels(column)[0] >= 0).astype(int), np.arange(table.n_rows)] += 1
        return counts

    def draw_joint(self, table: Table, chosen: Array, rng: np.random.Generator) -> Array:
        """Draw log p(row, class | θ), (rows, classes, draws), with θ conditioned on the row."""
        total = self.classes.draw(chosen, rng)
        for term in self.terms:
            data = term.encoded(table)
            # As many draws at a time as keeps the parameters small.
            size = (term.draw_size(data) + table.n_rows) * term.n_classes
            for part in blocks(chosen.shape[1], size, DRAW_CELLS):
                total[:, :, part] += term.draw(data, chosen[:, part], rng)
        return total

    def cumulants(self, table: Table) -> tuple[Array, Array | float]:
        """Return those of `draw_joint`, (rows, components, 2, 3, classes), and P(component)."""
        shares: Array | float = 1.0
        total = np.broadcast_to(self.classes.cumulants, (table.n_rows, 1, 2, 3, len(self.classes)))
        for term in self.terms:
            with np.errstate(invalid="ignore", over="ignore"):
                total = term.summed_cumulants(table) + total
            shares = term.component_shares(table) * shares
        return total, shares


def _check_size(parts: list[Any], n_classes: int) -> None:
    """Refuse terms that would hold too many counts once they are added up."""
    for kind in (Cells.TEXTS, Cells.LABELS):
        terms = [term for term in parts if term.cells is kind]
        if sum(len(term.counts) for term in terms) * n_classes <= MOST_COUNTS:
            continue
        levels: dict[Column, set[Any]] = {}
        for term in terms:
            for column, labels in zip(term.columns, term.labels(), strict=True):
                levels.setdefault(column, set()).update(labels)
        for columns in [[column] for column in levels] if kind is Cells.TEXTS else [list(levels)]:
            check_counts(columns, sum(len(levels[column]) for column in columns), n_classes)


def _add_terms(one: State, other: State) -> tuple[Term, ...]:
    """Add term to term, splitting those whose columns were settled by different batches."""
    mine, theirs = one.terms, other.terms
    if [term.columns for term in mine] == [term.columns for term in theirs]:
        return tuple(a.plus(b) for a, b in zip(mine, theirs, strict=True))
    homes = [{c: term for term in terms for c in term.columns} for terms in (mine, theirs)]
    groups: dict[tuple[Term, ...], list[Column]] = {}
    for column in homes[0] | homes[1]:
        holders = tuple(home[column] for home in homes if column in home)
        groups.setdefault(holders, []).append(column)
    added = []
    for terms, columns in groups.items():
        first, *second = (term.select(columns) for term in terms)
        lacking = other if columns[0] in homes[0] else one
        added.append(first.plus(second[0]) if second else lacking.with_empty_cells(first))
    return tuple(added)

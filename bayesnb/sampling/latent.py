"""Rows with no label: the class is summed out, which makes naive Bayes a latent class model."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.optimize import linear_sum_assignment, minimize

from bayesnb.calibration.kept_rows import KeptRows
from bayesnb.explain.importance import UsedTerm
from bayesnb.groups.copies import equal_rows
from bayesnb.priors.estimates import BAYES
from bayesnb.sampling import nuts
from bayesnb.sampling.containers import Group
from bayesnb.sampling.program import (
    CLASS_PREFIX,
    add_class_shares,
    add_proba,
    coordinates,
    draws_of,
    named_terms,
    symbolic_joint,
    too_large_to_sample,
)
from bayesnb.sampling.sampled import SampledPosterior
from bayesnb.state import State
from bayesnb.state.classes import Classes
from bayesnb.support.blocks import blocks
from bayesnb.support.checks import listed, warn
from bayesnb.support.deferred import pm, pt
from bayesnb.support.indexing import is_own
from bayesnb.support.numerics import Array, softmax
from bayesnb.tables import Table
from bayesnb.tables.target import Target

# The rows by which the classes of two draws are matched. More would only cost time.
MOST_MATCHED_ROWS = 200
# Enough to leave the point at which all classes are alike, and to come near a mode.
MOST_CLIMBING_STEPS = 200
# A chain is swapped if renumbering its classes makes it agree on this share more of the rows.
LEAST_SWAP = 0.05


def spread_over_classes(
    table: Table, target: Target, labels: Array, proba: Array | None = None
) -> tuple[Table, Target]:
    """List each unlabelled row once in every class, with a share of its weight: equal by default.

    `target` has one more class than the model, which stands for no label.
    """
    n_classes = len(labels)
    unknown, own = (target.codes == n_classes)[:, None], is_own(target.codes, n_classes)
    shares = np.where(unknown, 1 / n_classes if proba is None else proba, own)
    weights = shares * target.row_weights()[:, None]
    rows, codes = np.nonzero(weights)
    spread = Target(labels, codes.astype(np.int32), weights[rows, codes])
    return table.rows(rows), spread


@dataclass(frozen=True, eq=False)
class LatentPosterior(SampledPosterior):
    """`rows` are the distinct training rows, whose last class stands for no label.

    The state's statistics share each unlabelled row equally among the classes. They serve only to
    list the levels, and to scale the default priors.
    """

    rows: KeptRows = field(kw_only=True)

    @cached_property
    def exact(self) -> State:
        classes = self.state.classes
        if self.drawn_shares is not None:
            classes = classes.with_prior(self.drawn_shares.mean(axis=0))
        return replace(self.state, classes=classes, terms=())

    @cached_property
    def described(self) -> State:
        """Count each unlabelled row in each class by its posterior probability."""
        table, labels = self.rows.table(self.state.schema), self.state.classes.labels
        parts = blocks(table.n_rows, self.n_draws * len(labels), 2**20)
        proba = np.vstack([self._class_proba(table.rows(rows)).mean(axis=0) for rows in parts])
        table, target = spread_over_classes(table, self.rows.target, labels, proba)
        return super().described.observe(table, target)

    def _class_proba(self, table: Table) -> Array:
        """Give P(class | row, θ): (draws, rows, classes)."""
        return softmax(self._by_draw(table) + self.exact.log_prior(BAYES), axis=2)

    def used_terms(self) -> list[UsedTerm]:
        pairs = zip(self.described.parts(), self.sampled.values(), strict=True)
        return [UsedTerm(term, None, draws) for term, (_, draws) in pairs]

    def with_classes(self, classes: Classes) -> Self:
        if not classes.fixed:
            raise ValueError(
                "With unknown labels, a Dirichlet class prior changes every parameter, so it needs "
                "a new fit. with_class_prior can take fixed probabilities."
            )
        return super().with_classes(classes)

    def to_pymc(self, table: Table | None = None) -> Any:
        return _build_pymc(self.state, self.rows, table)


def _build_pymc(state: State, rows: KeptRows, scored: Table | None = None) -> Any:
    """Give each distinct row one term: its probability, summed over the classes it may be in."""
    table, n_classes, terms = rows.table(state.schema), len(state.classes), named_terms(state)
    known = np.flatnonzero(rows.classes < n_classes)
    unknown = np.flatnonzero(rows.classes == n_classes)
    with pm.Model(coords=coordinates(state, scored)) as model:
        logs = add_class_shares(state.classes)
        parameters = {prefix: term.add_priors(prefix) for prefix, term in terms.items()}
        joint = symbolic_joint(logs, terms, parameters, table)
        summed = pt.logsumexp(joint[unknown], axis=1)
        pm.Potential("unlabelled_likelihood", (rows.weights[unknown] * summed).sum())
        if len(known):
            own = joint[known, rows.classes[known]]
            pm.Potential("labelled_likelihood", (rows.weights[known] * own).sum())
        if scored is not None:
            add_proba(symbolic_joint(logs, terms, parameters, scored))
    return model


def sample_with_unknown_labels(
    state: State, table: Table, target: Target, arguments: dict[str, Any], rng: np.random.Generator
) -> LatentPosterior:
    """Sample every parameter. `state` has learned the rows as `spread_over_classes` lists them."""
    if not state.terms:
        raise ValueError("No column carries evidence, so unlabelled rows cannot be used.")
    if huge := too_large_to_sample(state):
        raise ValueError(
            f"With unknown labels every parameter is sampled, and "
            f"{listed(named_terms(state)[huge[0]].names)} has too many levels or words for that. "
            "Drop it, or fit on the labelled rows alone."
        )
    equal = equal_rows(state.terms, table, target)
    first = np.unique(equal, return_index=True)[1]
    distinct = Target(target.labels, target.codes[first], np.bincount(equal, target.row_weights()))
    rows = KeptRows.of(state.schema, table.rows(first), distinct)
    model = _build_pymc(state, rows)
    start = {"initvals": _near_a_mode(model, rng)}
    if arguments["nuts_sampler"] == "pymc":  # Jitter could carry a chain to swapped classes.
        start["init"] = "adapt_diag"
    groups = nuts.unchecked_sample(model, start | arguments, rng)
    groups["posterior"] = _unswapped(_posterior(state, groups, rows))
    nuts.check_draws(groups, model.coords)
    return _posterior(state, groups, rows)


def _posterior(state: State, groups: dict[str, Group], rows: KeptRows) -> LatentPosterior:
    shares = draws_of(groups["posterior"], CLASS_PREFIX).get("probability")
    return LatentPosterior(state, groups, (), shares, rows=rows)


def _near_a_mode(model: Any, rng: np.random.Generator) -> Any:
    """Climb from the priors' centre, so that the labels and priors decide which class is which."""
    from pymc.blocking import DictToArrayBijection

    density = model.logp_dlogp_function(ravel_inputs=True)
    density.set_extra_values({})
    point = model.initial_point()
    centre = DictToArrayBijection.map({v.name: point[v.name] for v in model.continuous_value_vars})

    def loss(x: Array) -> tuple[float, Array]:
        value, slope = density(x)
        return (-value, -slope) if np.isfinite(value) else (1e100, 0 * x)

    start = centre.data + rng.normal(0, 0.001, len(centre.data))
    options = {"maxiter": MOST_CLIMBING_STEPS}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
    return DictToArrayBijection.rmap(centre._replace(data=found.x))


def _unswapped(posterior: LatentPosterior) -> Group:
    """Renumber the classes of any draws that disagree with the others on which is which."""
    state, rows, drawn = posterior.state, posterior.rows, posterior.groups["posterior"]
    heaviest = np.argsort(-rows.weights, kind="stable")[:MOST_MATCHED_ROWS]
    proba = posterior._class_proba(rows.table(state.schema).rows(heaviest))
    chains, draws = posterior.shape
    weights = rows.weights[heaviest, None]
    named = _tells_classes_apart(state, rows)
    # A whole chain is swapped or not. But where nothing names the classes, any draw may be.
    units = proba.reshape(chains, draws, *proba.shape[1:]).mean(axis=1) if named else proba
    best = 0
    if "lp" in (statistics := posterior.groups["sample_stats"]):
        scores = statistics["lp"][1]
        best = int((scores.mean(axis=1) if named else scores).argmax())
    overlaps = np.einsum("rk,url->ukl", weights * units[best], units)
    orders = np.array([linear_sum_assignment(each, maximize=True)[1] for each in overlaps])
    if not named:
        warn(
            "Nothing says which class is which, so the names on the classes that were found are "
            "arbitrary. Label a few rows of each class, or give a column a prior for each class."
        )
    else:
        # Classes that hardly differ in any chain are matched by noise.
        matched = np.take_along_axis(overlaps, orders[..., None], 2)[..., 0].sum(axis=1)
        gain = matched - overlaps.trace(axis1=1, axis2=2)
        orders[gain < LEAST_SWAP * weights.sum()] = np.arange(orders.shape[1])
        if (orders != orders[best]).any():
            warn(
                "The chains disagree on which class is which. They were matched to the most "
                "probable one, whose names may still be wrong. Label more rows, or make the priors "
                "by class stronger."
            )
    orders = orders.reshape(chains, -1, orders.shape[1])

    def reordered(dims: tuple[str, ...], values: Array) -> Array:
        if dims[-1] != "class":
            return values
        order = orders.reshape(*orders.shape[:2], *[1] * (values.ndim - 3), -1)
        return np.take_along_axis(values, order, axis=-1)

    return {name: (dims, reordered(dims, values)) for name, (dims, values) in drawn.items()}


def _tells_classes_apart(state: State, rows: KeptRows) -> bool:
    """Whether swapping any two classes changes the posterior, as labels or priors make it."""
    labelled = np.isin(np.arange(len(state.classes)), rows.classes)
    prior = state.classes.dirichlet.prior[:, 0]
    by_class = any(term.prior_differs_by_class for term in state.parts())
    return by_class or len(set(prior[~labelled])) == np.count_nonzero(~labelled)

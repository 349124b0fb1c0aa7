"""Naive Bayes fitted by NUTS."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesnb.estimators.base import FittedAtOnce
from bayesnb.estimators.exporting import ExportsToPyMC
from bayesnb.estimators.generative import GenerativeClassifier
from bayesnb.families.base import empty_terms
from bayesnb.families.categorical import Categorical
from bayesnb.models.classes import Classes
from bayesnb.models.planning import first_table
from bayesnb.models.state import State
from bayesnb.priors.estimates import BAYES
from bayesnb.results.explanation import Lines, lines_of
from bayesnb.results.importance import UsedTerm
from bayesnb.results.sampled_lines import drawn_prior_lines, sampled_lines
from bayesnb.results.summary import HEADINGS, summary_frame
from bayesnb.sampling import program
from bayesnb.sampling.containers import to_container
from bayesnb.sampling.fitting import (
    group_level_columns,
    sample_by_group,
    sample_posterior,
    too_large_to_sample,
)
from bayesnb.sampling.group_results import grouped_lines, grouped_summary
from bayesnb.sampling.grouped import GroupedPosterior
from bayesnb.sampling.posterior import SampledPosterior
from bayesnb.support.checks import check_fraction, check_whole, listed, shown, unknown, warn
from bayesnb.support.numerics import Array, softmax
from bayesnb.tables.table import Table
from bayesnb.tables.target import Target, labelled_rows

FEWEST_DRAWS_A_ROW = 50


class MCMCNaiveBayes(GenerativeClassifier, FittedAtOnce, ExportsToPyMC):
    """Naive Bayes fitted by sampling, for groups, `StudentT` and `HierarchicalDirichlet`.

    Other columns may stand beside those, and are worked out exactly. The model cannot be updated:
    fit it again.

    Parameters
    ----------
    features, class_prior, smoothing
        As for `NaiveBayes`.
    draws, tune, chains, target_accept, progressbar
        As for `pymc.sample`.
    random_state : int or Generator, optional
    group : column name, optional
        The column that says which site, branch or annotator a row is from. Class shares and the
        columns' parameters then vary by group, around a population's. An unseen or missing group
        gets the population's prediction.

    Examples
    --------
    >>> import bayesnb as bnb
    >>> bnb.MCMCNaiveBayes({"body_mass_g": bnb.StudentT()}, draws=500)
    MCMCNaiveBayes(draws=500, features={'body_mass_g': StudentT()})
    """

    def __init__(
        self,
        features: Any = None,
        *,
        class_prior: Any = None,
        smoothing: float | str = 1.0,
        draws: int = 1000,
        tune: int = 1000,
        chains: int = 4,
        target_accept: float = 0.9,
        progressbar: bool = False,
        random_state: Any = None,
        group: Any = None,
    ) -> None:
        self.features = features
        self.class_prior = class_prior
        self.smoothing = smoothing
        self.draws = draws
        self.tune = tune
        self.chains = chains
        self.target_accept = target_accept
        self.progressbar = progressbar
        self.random_state = random_state
        self.group = group

    @property
    def _posterior(self) -> SampledPosterior | GroupedPosterior:
        return self._fitted("_learned")

    @property
    def _state(self) -> State:
        return self._posterior.state

    @property
    def idata_(self) -> Any:
        """The posterior draws and the sampler's statistics, for ArviZ."""
        return to_container(self._posterior.groups, self._posterior.coordinates())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Sample the posterior, and warn if the draws cannot be trusted."""
        settings = {
            "draws": check_whole("draws", self.draws),
            "tune": check_whole("tune", self.tune, least=0),
            "chains": check_whole("chains", self.chains),
            "target_accept": check_fraction("target_accept", self.target_accept),
            "progressbar": self.progressbar,
        }
        table = first_table(X, self.features)
        blank = self._blank(table)
        table, target = labelled_rows(table, y, sample_weight)
        state = self._start_with_group(blank, table, target).observe(table, target).with_declared()
        state.check_labels()
        state.log_prior(BAYES)
        rng = np.random.default_rng(self.random_state)
        if self.group is None:
            self._learned: Any = sample_posterior(state, rng, **settings)
        else:
            target = target.among(state.classes.labels)
            self._learned = sample_by_group(state, table, target, rng, **settings)
        return self

    def _start_with_group(self, blank: State, table: Table, target: Target) -> State:
        """Start the terms. That of the groups' column, if there is one, comes last."""
        if self.group is None:
            return self._start_terms(blank, table, target)
        if not pd.api.types.is_hashable(self.group) or self.group not in table.columns:
            raise unknown("column for group", self.group, table.columns)
        (grouping,) = empty_terms(Categorical(), table, (self.group,), target, 1.0)
        grouping = grouping.with_classes(np.full(len(blank.classes), -1))
        blank = replace(blank, terms=(grouping,))
        state = self._start_terms(blank, table, target)
        if columns := group_level_columns(state, table, target, self.group):
            reason = f"it has one value in each group of {shown(self.group)}"
            warn(
                f"Dropped {listed(columns)}: a column with one value in each group of "
                f"{shown(self.group)} says nothing that the group does not."
            )
            schema = replace(blank.schema, dropped=dict.fromkeys(columns, reason))
            state = self._start_terms(replace(blank, schema=schema), table, target)
        return replace(state, terms=(*state.terms[1:], grouping))

    def _change_class_prior(self, class_prior: Any, classes: Classes) -> None:
        if isinstance(self._posterior, GroupedPosterior) and not classes.fixed:
            raise ValueError(
                "With group, with_class_prior takes probabilities, which then hold in every "
                "group. For another Dirichlet on the population's shares, fit again."
            )
        self.class_prior = class_prior
        state = replace(self._state, classes=classes)
        stale = {} if isinstance(self._posterior, GroupedPosterior) else {"drawn_shares": None}
        self._learned = replace(self._learned, state=state, **stale)

    def estimate_prevalence(self, X: Any, ci_prob: float = 0.9) -> pd.DataFrame:
        """Estimate the class shares among unlabelled rows, as `NaiveBayes` does."""
        if isinstance(self._posterior, GroupedPosterior) and not self._state.classes.fixed:
            # The shares are what is asked for, so each group's own must not count as evidence.
            even = np.full(len(self.classes_), 1 / len(self.classes_))
            return self.with_class_prior(even).estimate_prevalence(X, ci_prob)
        return super().estimate_prevalence(X, ci_prob)

    def to_pymc(self, X: Any = None, y: Any = None) -> Any:
        """Return the `pymc.Model`, as `NaiveBayes.to_pymc` does. With `group` it takes no rows."""
        if not isinstance(self._posterior, GroupedPosterior):
            return super().to_pymc(X, y)
        if X is not None or y is not None:
            raise ValueError(
                "With group, to_pymc takes no rows: the groups' own parameters are integrated out "
                "of its model. Call to_pymc() for the population's."
            )
        return self._posterior.to_pymc()

    def _on_statistics(self, table: Table | None) -> Any:
        """With no rows to score, a huge vocabulary is left out, as it is of `idata_`."""
        huge = too_large_to_sample(self._state) if table is None else ()
        return program.build_pymc(self._state, table, leave_out=huge)

    def _scores(self, table: Table) -> Array:
        if isinstance(self._posterior, GroupedPosterior):
            return self._posterior.joint(table)
        joint, effective = self._posterior.joint(table)
        if (effective < FEWEST_DRAWS_A_ROW).any():
            warn(
                f"The weight of {np.sum(effective < FEWEST_DRAWS_A_ROW)} row(s) rests on few draws "
                f"(as few as {effective.min():.0f} of {self._posterior.n_draws}), so their "
                "probabilities and intervals are rough. Raise draws, look at those rows with "
                "score_samples, or use NaiveBayes, which is exact."
            )
        return joint

    def _cumulants(self, table: Table) -> tuple[Array, Array | float] | None:
        if isinstance(self._posterior, GroupedPosterior) or not self._posterior.all_exact:
            return None
        return self._state.cumulants(table)

    def _draw_scores(self, table: Table, chosen: Array, rng: np.random.Generator) -> Array:
        return self._posterior.draw_joint(table, chosen, rng)

    def _lines(
        self,
        table: Table,
        scores: Array,
        pair: Array,
        ci_prob: float,
        draws: int | None,
        rng: np.random.Generator,
    ) -> list[Lines]:
        posterior, options = self._posterior, (pair, ci_prob, draws, rng)
        if isinstance(posterior, GroupedPosterior):
            return grouped_lines(posterior, table, softmax(scores), *options)
        exact, sampled = posterior.exact, list(posterior.sampled.values())
        prior, *lines = lines_of(exact, table, BAYES, softmax(scores), *options)
        if posterior.drawn_shares is not None:
            prior = drawn_prior_lines(prior, posterior.drawn_shares, pair, ci_prob)
        rest = exact.joint(table, BAYES)
        lines += sampled_lines(sampled, posterior.class_offsets, table, rest, *options)
        return [prior, *lines]

    def _used_terms(self) -> list[UsedTerm]:
        if isinstance(self._posterior, GroupedPosterior):
            return super()._used_terms()
        draws: dict[Any, Any] = dict(self._posterior.sampled.values())
        return [UsedTerm(t, None, None if t.conjugate else draws[t]) for t in self._state.parts()]

    def summary(self, ci_prob: float = 0.9) -> pd.DataFrame:
        """Tabulate each parameter's posterior mean and interval, as `NaiveBayes.summary` does.

        With `group`, a parameter has a line for the population and one for each `group`. `alone`
        is what the group's own rows say, and `pull`, from 0 to 1, the population's weight in it.
        """
        tails = [(1 - check_fraction("ci_prob", ci_prob)) / 2, (1 + ci_prob) / 2]
        if isinstance(self._posterior, GroupedPosterior):
            return grouped_summary(self._posterior, ci_prob)
        rows = []
        for term, parameters in self._posterior.sampled.values():
            family = type(term.family).__name__
            prior = "sampled" if self._posterior.given else str(term.family.prior or "default")
            for name, (_, labels) in term.axes().items():
                values = parameters[name]
                figures = np.stack([values.mean(axis=0), *np.quantile(values, tails, axis=0)], -1)
                rows += [
                    (label, family, prior, name, self.classes_[k], *figures[j, k])
                    for j, label in enumerate(labels)
                    for k in range(len(self.classes_))
                ]
        exact = summary_frame(self._posterior.exact, BAYES, ci_prob)
        if (shares := self._posterior.drawn_shares) is not None:
            of_classes = exact.index[: shares.shape[1]]
            exact.loc[of_classes, "prior"] = "sampled"
            exact.loc[of_classes, ["lower", "upper"]] = np.quantile(shares, tails, axis=0).T
        sampled = pd.DataFrame(rows, columns=HEADINGS).reindex(columns=exact.columns, fill_value="")
        sampled = sampled.astype(exact.dtypes)
        return pd.concat([exact[exact["family"] != "undecided"], sampled], ignore_index=True)

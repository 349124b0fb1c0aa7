"""Naive Bayes fitted by NUTS."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesnb.estimators.base import FittedAtOnce
from bayesnb.estimators.exporting import ExportsToPyMC
from bayesnb.estimators.generative import GenerativeClassifier
from bayesnb.families.counted import CountedTerm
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
from bayesnb.sampling.nuts import run_nuts
from bayesnb.sampling.posterior import SampledPosterior, draws_of
from bayesnb.support.checks import check_fraction, check_whole, listed, warn
from bayesnb.support.numerics import Array, softmax
from bayesnb.tables.table import Table
from bayesnb.tables.target import labelled_rows

MOST_SAMPLED_COUNTS = 2000
FEWEST_DRAWS_A_ROW = 50


class MCMCNaiveBayes(GenerativeClassifier, FittedAtOnce, ExportsToPyMC):
    """Naive Bayes sampled by PyMC, for `StudentT` columns and `HierarchicalDirichlet` priors.

    Conjugate columns may stand beside those. Any with more than 2,000 probabilities, such as a
    real vocabulary, stay in closed form. The model cannot be updated: fit it again.

    Parameters
    ----------
    features, class_prior, smoothing
        As for `NaiveBayes`.
    draws, tune, chains, target_accept, progressbar
        As for `pymc.sample`.
    random_state : int or Generator, optional

    Attributes
    ----------
    idata_ : ArviZ's container
        The posterior draws and the sampler's statistics.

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

    @property
    def _posterior(self) -> SampledPosterior:
        return self._fitted("_learned")

    @property
    def _state(self) -> State:
        return self._posterior.state

    @property
    def idata_(self) -> Any:
        return to_container(self._posterior.groups, program.coordinates(self._state))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Sample the posterior, and warn if the draws cannot be trusted."""
        settings = {
            "draws": check_whole("draws", self.draws),
            "tune": check_whole("tune", self.tune, least=0),
            "chains": check_whole("chains", self.chains),
            "target_accept": check_fraction("target_accept", self.target_accept),
        }
        table = first_table(X, self.features)
        blank = self._blank(table)
        table, target = labelled_rows(table, y, sample_weight)
        state = self._start_terms(blank, table, target).observe(table, target).with_declared()
        state.check_labels()
        state.log_prior(BAYES)
        closed = _too_large_to_sample(state)
        model = program.build_pymc(state, leave_out=closed)
        if not model.free_RVs:
            raise ValueError("This model has nothing to sample. Use NaiveBayes.")
        rng = np.random.default_rng(self.random_state)
        groups = run_nuts(model, self.progressbar, random_seed=int(rng.integers(2**31)), **settings)
        for prefix, term in program.named_terms(state).items():
            if not term.conjugate:
                completed = term.complete(draws_of(groups["posterior"], prefix), rng)
                groups["posterior"] |= program.as_variables(prefix, term, completed, self.chains)
        self._learned = SampledPosterior(state, groups, closed)
        return self

    def _change_class_prior(self, class_prior: Any, classes: Classes) -> None:
        self.class_prior = class_prior
        state = replace(self._state, classes=classes)
        self._learned = replace(self._posterior, state=state, drawn_shares=None)

    def _on_statistics(self, table: Table | None) -> Any:
        """With no rows to score, it is the model that was sampled."""
        closed = self._posterior.closed if table is None else ()
        return program.build_pymc(self._state, table, leave_out=closed)

    def _scores(self, table: Table) -> Array:
        joint, effective = self._posterior.joint(table)
        if (effective < FEWEST_DRAWS_A_ROW).any():
            warn(
                f"The weight of {np.sum(effective < FEWEST_DRAWS_A_ROW)} row(s) rests on few draws "
                f"(as few as {effective.min():.0f} of {self._posterior.n_draws}), so their "
                "probabilities and intervals are rough. Raise draws, look at those rows with "
                "score_samples, or use NaiveBayes, which is exact."
            )
        return joint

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
        exact, sampled = posterior.exact, list(posterior.sampled.values())
        prior, *lines = lines_of(exact, table, BAYES, softmax(scores), *options)
        if posterior.drawn_shares is not None:
            prior = drawn_prior_lines(prior, posterior.drawn_shares, pair, ci_prob)
        rest = exact.joint(table, BAYES)
        lines += sampled_lines(sampled, posterior.class_offsets, table, rest, *options)
        return [prior, *lines]

    def _used_terms(self) -> list[UsedTerm]:
        draws: dict[Any, Any] = dict(self._posterior.sampled.values())
        return [UsedTerm(t, None, None if t.conjugate else draws[t]) for t in self._state.parts()]

    def summary(self, ci_prob: float = 0.9) -> pd.DataFrame:
        """Tabulate each parameter's posterior mean and interval, as `NaiveBayes.summary` does."""
        tails = [(1 - check_fraction("ci_prob", ci_prob)) / 2, (1 + ci_prob) / 2]
        rows = []
        for term, parameters in self._posterior.sampled.values():
            family, prior = type(term.family).__name__, str(term.family.prior or "default")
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


def _too_large_to_sample(state: State) -> tuple[str, ...]:
    closed = []
    for prefix, term in program.named_terms(state).items():
        if not isinstance(term, CountedTerm):
            continue
        if term.conjugate and term.counts.size > MOST_SAMPLED_COUNTS:
            closed.append(prefix)
        elif len(term.counts) > MOST_SAMPLED_COUNTS:
            raise ValueError(
                f"{listed(term.names)} has {len(term.counts):,} levels or words, and "
                f"HierarchicalDirichlet can sample at most {MOST_SAMPLED_COUNTS:,}. Give it a "
                'Dirichlet prior, or smoothing="evidence", and it stays in closed form.'
            )
    return tuple(closed)

"""Every kind of record that a model file may hold. docs/model-files.md defines their words.

A stored name never changes. If its attribute is renamed, give the field an `attribute`.
"""

import dataclasses
import re
from collections.abc import Mapping
from graphlib import TopologicalSorter
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from bayesnb import priors
from bayesnb.calibration import Calibration
from bayesnb.calibration.kept_rows import KeptRows
from bayesnb.calibration.members import Member, Stack
from bayesnb.calibration.misfit import Misfit
from bayesnb.calibration.ranges import Ranges
from bayesnb.calibration.sources import Source, TermScores
from bayesnb.calibration.weights import Weighting
from bayesnb.ensemble.boosting import BoostedTrees, Boosting
from bayesnb.ensemble.character_grams import GramScores
from bayesnb.ensemble.forest import Forest
from bayesnb.ensemble.gaussian_process import GaussianProcess
from bayesnb.ensemble.meaning import MeaningScores
from bayesnb.ensemble.points import Encoder, PointModel, PointScores
from bayesnb.ensemble.trees import Trees
from bayesnb.families import Term, hurdle, poisson
from bayesnb.families.contract import FamilyTerm
from bayesnb.families.dirichlet import bernoulli, binned, categorical, multinomial, text
from bayesnb.families.dirichlet.counts import Counts
from bayesnb.families.dirichlet.text import WordCounts
from bayesnb.families.distribution import Distribution, DistributionTerm
from bayesnb.families.normal import gaussian, log_normal, student_t
from bayesnb.families.normal.moments import DOUBLE, WHOLE, Moments
from bayesnb.families.poisson import EventCounts
from bayesnb.families.statistics import Sums
from bayesnb.families.summed import CellSums
from bayesnb.families.wishart import PoolingRules, multivariate_gaussian
from bayesnb.families.wishart.scatter import Scatter
from bayesnb.groups.index import GroupIndex
from bayesnb.networks import GraphTerm
from bayesnb.priors import NormalInverseWishart
from bayesnb.priors.estimates import Estimate, estimate_named
from bayesnb.sampling import Posterior
from bayesnb.sampling.grouped import GroupedPosterior
from bayesnb.sampling.latent import LatentPosterior
from bayesnb.sampling.sampled import SampledPosterior
from bayesnb.scorecard.binning import Characteristic, CodedBins
from bayesnb.scorecard.card import Card, Scale
from bayesnb.state import Schema, State
from bayesnb.state.classes import Classes
from bayesnb.storage.fields import Field, Record, numbers, optional
from bayesnb.storage.values import packed_cells, unpacked_cells
from bayesnb.support.numerics import SMALLEST
from bayesnb.tables.documents import TOKENIZERS
from bayesnb.tables.encoders import TextEncoder, text_encoder
from bayesnb.tables.levels import Bins, Levels, in_order
from bayesnb.tables.target import FOLDS


def word_for(public: type) -> str:
    """Spell a public name, which never changes, as a plain word: StudentT is student-t."""
    return re.sub("(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "-", public.__name__).lower()


def _settings(public: Any) -> dict[str, Record]:
    """Store a prior or a family as its arguments, which it checks itself."""
    arguments: Any = {f.name: Field(default=f.default) for f in dataclasses.fields(public)}
    return {word_for(public): Record(public, **arguments)}


def _family(family: type, term: type, statistics: type, **more: Any) -> dict[str, Record]:
    shared: Any = {
        "family": Field(family),
        "columns": COLUMNS,
        "class_labels": Field(tuple, attribute="classes"),
        "statistics": Field(statistics),
    }
    return {**_settings(family), f"{word_for(family)}-term": Record(term, **shared | more)}


def _distinct(labels: Any) -> bool:
    return isinstance(labels, range) or len(set(labels)) == len(labels)


def _columns_are_known(state: State, sizes: dict[str, int]) -> bool:
    known = state.schema.columns
    if [term.columns for term in state.terms] == [known]:
        return True
    used = [*state.schema.dropped, *(column for term in state.terms for column in term.columns)]
    return _distinct(used) and set(used) == set(filter(set(used).__contains__, known))


def _are_acyclic(graphs: Any) -> bool:
    orders = (TopologicalSorter(dict(enumerate(graph))).static_order() for graph in graphs)
    return all(sorted(order) == list(range(len(graphs[0]))) for order in orders)


def _leads_to_leaves(trees: Trees, sizes: dict[str, int]) -> bool:
    child, node = trees.child, np.arange(sizes["nodes"])
    onward = (node < child) & (child < len(node) - 1)
    return bool(np.where(child == node, trees.low >= trees.high, onward).all())


def _trees(kind: type[Trees], rules: dict[str, Any], **more: Any) -> Record:
    return Record(
        kind,
        trees=numbers(low=1, kinds="iu", attribute="n_trees"),
        column=numbers("nodes", 0, kinds="iu"),
        low=numbers("nodes"),
        high=numbers("nodes", high=np.inf),
        child=numbers("nodes", 0, kinds="iu"),
        gap_goes_right=optional(numbers("nodes", 0, 1, "b")),
        rules={
            "each tree needs a root": lambda trees, sizes: trees.n_trees <= sizes["nodes"],
            "every path must end in a leaf": _leads_to_leaves,
            **rules,
        },
        **more,
    )


def _variables_fit(drawn: Posterior) -> bool:
    lengths = {axis: len(labels) for axis, labels in drawn.coordinates().items()}
    for group, variables in drawn.groups.items():
        for name, (axes, values) in variables.items():
            shape = tuple(map(lengths.setdefault, axes, values.shape))
            if axes[:2] != ("chain", "draw") or (shape, len(axes)) != (values.shape, values.ndim):
                return False
            field = numbers(low=0) if name.endswith(NEVER_NEGATIVE) else numbers()
            if group == "posterior" and not field.valid(values):
                return False
    return drawn.n_draws > 0


def _draws_fit(drawn: SampledPosterior, sizes: dict[str, int]) -> bool:
    if drawn.class_offsets.shape != (drawn.n_draws, len(drawn.state.classes)):
        return False
    complete = all(term.axes().keys() <= found.keys() for term, found in drawn.sampled.values())
    return complete and _variables_fit(drawn) and len(drawn.exact.terms) == len(drawn.closed)


def _groups_fit(drawn: GroupedPosterior, sizes: dict[str, int]) -> bool:
    groups = len(drawn.grouping.counts) + 1
    for prefix, hierarchy in drawn.hierarchies.items():
        if not set(hierarchy.variables) <= drawn.populations[prefix].keys():
            return False
        if prefix in drawn.statistics:
            term, values = hierarchy.term, hierarchy.statistics
            *head, classes = hierarchy.statistics_of(term, term.statistics).shape
            if values.shape != (*head, groups, classes) or not numbers().valid(values):
                return False
    return _variables_fit(drawn) and drawn.statistics.keys() <= drawn.hierarchies.keys()


def _cells_fit(kept: KeptRows, sizes: dict[str, int]) -> bool:
    cells = kept.cells
    shapes = {(len(x), len(cells)) for x in cells} if isinstance(cells, tuple) else {cells.shape}
    return shapes == {(sizes["kept"], sizes["columns"])}


NEVER_NEGATIVE = "_probability", "_rate", "_variance", "_scale", "_nu", "_strength"
COLUMNS = Field(tuple | list | range, "columns", valid=_distinct)
CUTS = Field(tuple, valid=lambda cuts: (np.diff([-np.inf, *cuts, np.inf]) > 0).all())
POSITIVE = numbers(low=SMALLEST)
SMOOTHING = Field(Real | str, valid=lambda value: value == "evidence" or 0 < value < np.inf)
KEPT_VALUES: dict[str, Any] = {
    "values": numbers("rows columns", valid=lambda values: not np.isinf(values).any()),
    "weights": numbers("rows classes", 0, attribute="members"),
}
NORMAL = {
    "narrows_prior": Field(bool),
    "default_prior": Field(priors.NormalInverseGamma, valid=lambda prior: np.ndim(prior.mu) == 0),
    "most_variances": POSITIVE,
    "variance_floor": POSITIVE,
}

RECORDS = {
    **_settings(priors.Beta),
    **_settings(priors.Dirichlet),
    **_settings(priors.Gamma),
    **_settings(priors.HierarchicalDirichlet),
    **_settings(priors.NormalInverseGamma),
    **_settings(NormalInverseWishart),
    **_family(
        bernoulli.Bernoulli,
        bernoulli.BernoulliTerm,
        Counts,
        smoothing=SMOOTHING,
        rules={"the levels must be 0 and 1": lambda term, _: set(term.labels()) == {(0, 1)}},
    ),
    **_family(
        binned.Binned,
        binned.BinnedTerm,
        Counts,
        smoothing=SMOOTHING,
        even_prior=Field(bool, default=True),
        rules={
            "levels must be bins": lambda term, _: all(isinstance(x, Bins) for x in term.levels)
        },
    ),
    **_family(categorical.Categorical, categorical.CategoricalTerm, Counts, smoothing=SMOOTHING),
    **_family(gaussian.Gaussian, gaussian.GaussianTerm, Moments, **NORMAL),
    **_family(
        hurdle.Hurdle,
        hurdle.HurdleTerm,
        Counts,
        smoothing=SMOOTHING,
        rest=Field(FamilyTerm, own_axes=True),
        rules={
            "the levels must be 0 and 1": lambda term, _: set(term.gate.labels()) == {(0, 1)},
            "both parts must hold the same columns": lambda term, _: (
                tuple(term.columns) == tuple(term.rest.columns)
            ),
        },
    ),
    **_family(log_normal.LogNormal, log_normal.LogNormalTerm, Moments, **NORMAL),
    **_family(
        multivariate_gaussian.MultivariateGaussian,
        multivariate_gaussian.MultivariateGaussianTerm,
        Scatter,
        pooling=Field(PoolingRules),
        **{name: field for name, field in NORMAL.items() if name != "narrows_prior"},
    ),
    "pooling-rules": Record(
        PoolingRules,
        least_strength=POSITIVE,
        most_strength=POSITIVE,
        caution=POSITIVE,
        most_betas=POSITIVE,
    ),
    **_family(multinomial.Multinomial, multinomial.MultinomialTerm, Sums, smoothing=SMOOTHING),
    **_family(poisson.Poisson, poisson.PoissonTerm, EventCounts, default_shape=POSITIVE),
    **_family(student_t.StudentT, student_t.StudentTTerm, Moments, **KEPT_VALUES, **NORMAL),
    **_family(
        text.Text,
        text.TextTerm,
        WordCounts,
        columns=Field(COLUMNS.holds, "1"),
        smoothing=SMOOTHING,
        token_rules=Field(int, valid=TOKENIZERS.__contains__),
    ),
    "distribution": Record(
        Distribution,
        name=Field(str),
        parameters=Field(Mapping),
        build=lambda name, parameters: Distribution(name, **parameters),
    ),
    "distribution-term": Record(
        DistributionTerm,
        family=Field(Distribution),
        columns=COLUMNS,
        class_labels=Field(tuple, "classes", attribute="classes"),
        statistics=Field(Sums),
        **KEPT_VALUES,
        unstored={"draws": {}},
    ),
    # Statistics
    "column-sums": Record(Sums, sums=numbers("columns classes", 0, attribute="values")),
    "cell-sums": Record(CellSums, sums=numbers("columns sums classes", attribute="values")),
    "event-counts": Record(
        EventCounts,
        sums=numbers("columns 3 classes", attribute="values"),
        rules={"a count must not be negative": lambda counts, _: counts.values[:, :2].min() >= 0},
    ),
    "level-counts": Record(
        Counts,
        levels=Field(tuple, "columns", each=Levels),
        counts=numbers("levels classes", 0, attribute="values"),
        sizes=lambda counts: {"levels": counts.sizes.sum()},
    ),
    "levels": Record(
        Levels, labels=Field(tuple, valid=_distinct, attribute="values"), declared=Field(bool)
    ),
    "bins": Record(
        Bins,
        labels=Field(tuple, "bins", attribute="values"),
        cuts=CUTS,
        sizes=lambda bins: {"bins": len(bins.cuts) + 1 + (None in bins.values)},
        unstored={"declared": True},
    ),
    "moments": Record(
        Moments,
        count=numbers("columns classes", 0),
        mean=numbers("columns classes"),
        remainder=numbers("columns classes"),
        deviation=numbers("columns classes", 0),
        rounding=numbers("columns classes", 0),
        fingerprint=numbers("columns 2", -np.inf, np.inf),
        precision=numbers("columns", WHOLE, DOUBLE, "iu"),
    ),
    "scatter": Record(
        Scatter,
        moments=Field(Moments),
        correlation=numbers("columns columns classes", -1.001, 1.001),
        log_jacobian=numbers("classes"),
    ),
    "word-counts": Record(
        WordCounts,
        words=Field(
            dict,
            "words",
            attribute="vocabulary",
            store=tuple,
            load=lambda words: {word: row for row, word in enumerate(words)},
        ),
        counts=numbers("words classes", 0, attribute="values"),
    ),
    # The model of the classes and columns
    "joint-model": Record(
        State,
        schema=Field(Schema),
        classes=Field(Classes),
        terms=Field(tuple, each=Term),
        rules={"a column must be in the schema, and be used once": _columns_are_known},
    ),
    "schema": Record(
        Schema,
        columns=COLUMNS,
        named=Field(bool),
        token_rows=Field(bool),
        dropped=Field(dict),
        reasons=Field(dict, default={}),
        deciles=Field(
            dict,
            default={},
            valid=lambda each: all(x.shape == (9,) and np.isfinite(x).all() for x in each.values()),
        ),
    ),
    "classes": Record(
        Classes,
        labels=Field(np.ndarray, "classes", valid=_distinct),
        counts=numbers("classes", 0),
        declared=Field(np.ndarray, "declared"),
        prior=Field(np.ndarray, valid=numbers(low=0).valid),
        prior_labels=Field(np.ndarray | None, "priors"),
        fixed=Field(bool),
        name=Field(str | None),
        sizes=lambda classes: {"priors": classes.prior.size},
    ),
    "graph-term": Record(
        GraphTerm,
        columns=COLUMNS,
        margins=Field(tuple, each=categorical.CategoricalTerm),
        parents=Field(tuple, "graphs", valid=_are_acyclic, attribute="graphs"),
        log_weights=numbers("graphs", -np.inf),
        shrinkage=numbers(low=0),
        counts=numbers("cells classes", 0),
        sizes=lambda term: {"cells": term.layout.n_cells - term.layout.n_own_cells},
        rules={
            "the margins and each graph must hold the columns": lambda term, sizes: (
                list(term.columns) == [column for m in term.margins for column in m.columns]
                and set(map(len, term.graphs)) == {sizes["columns"]}
            )
        },
        unstored={"family": None},
    ),
    "draws": Record(
        SampledPosterior,
        model=Field(State, attribute="state"),
        groups=Field(dict),
        closed_form=Field(tuple, attribute="closed"),
        drawn_shares=optional(numbers("draws classes", 0)),
        given=Field(bool, default=False),
        rules={"the draws must fit the model in shape and range": _draws_fit},
    ),
    "latent-draws": Record(
        LatentPosterior,
        model=Field(State, attribute="state"),
        groups=Field(dict),
        drawn_shares=numbers("draws classes", 0, holds=np.ndarray | None),
        rows=Field(KeptRows),
        unstored={"closed": (), "given": False},
        rules={
            "the draws must fit the model in shape and range": _draws_fit,
            "one label must mean none": lambda _, sizes: sizes["labels"] == sizes["classes"] + 1,
        },
    ),
    "grouped-draws": Record(
        GroupedPosterior,
        model=Field(State, attribute="state"),
        by_group=Field(dict, attribute="statistics"),
        groups=Field(dict),
        rules={"the draws and statistics must fit the model in shape and range": _groups_fit},
    ),
    # Calibration
    "calibration": Record(
        Calibration,
        model=Field(State, attribute="state"),
        member=Field(Member),
        row_scores=numbers("rows", -np.inf, np.inf, attribute="scores"),
        row_classes=numbers("rows", 0, kinds="iu", attribute="truth"),
        row_weights=numbers("rows", 0, holds=np.ndarray | None, attribute="weights"),
        candidates=Field(tuple, each=tuple, attribute="notes"),
        row_log_proba=optional(numbers("rows classes", -np.inf, attribute="log_proba")),
        total_weight=optional(numbers(low=0)),
        kept_rows=optional(Field(KeptRows, attribute="kept")),
        fitted_weight=optional(numbers(low=0)),
        log_loss=optional(numbers(low=0)),
        misfit=optional(Field(Misfit)),
        ranges=optional(Field(Ranges)),
        row_groups=optional(numbers("rows", kinds="i", attribute="groups")),
        group_index=optional(Field(GroupIndex, attribute="index")),
        folds=Field(tuple, each=State, valid=lambda folds: len(folds) in (0, FOLDS), default=()),
        rules={"a row's class must exist": lambda fit, sizes: (fit.truth < sizes["classes"]).all()},
    ),
    "ranges": Record(
        Ranges,
        columns=Field(tuple, "ranges", valid=_distinct),
        low=numbers("ranges", valid=lambda values: values.dtype == float),
        high=numbers("ranges", valid=lambda values: values.dtype == float),
        points=Field(
            dict, valid=lambda each: all(len(x) and np.isfinite(x).all() for x in each.values())
        ),
        discrete=Field(frozenset, store=in_order, load=frozenset),
        rules={"a discrete column needs points": lambda r, _: r.discrete <= r.points.keys()},
    ),
    "group-index": Record(
        GroupIndex,
        salt=Field(bytes, valid=lambda salt: len(salt) == 16),
        digests=numbers("groups", 0, kinds="u"),
        rows=numbers("groups", 0, attribute="sizes"),
        likeness=numbers(low=0, high=1),
    ),
    "misfit": Record(
        Misfit,
        parameters=numbers(low=0),
        few_rows=numbers(low=0),
        many_classes=numbers(low=0),
        strong_signal=numbers(low=0),
        most_variance=POSITIVE,
        unseen_errors=POSITIVE,
        least_ratio=POSITIVE,
        rare_rows=numbers(low=0, default=0.0),
        measured=numbers(low=0, default=0.0),
    ),
    "member": Record(
        Member,
        name=Field(str),
        source=Field(Source),
        weighting=Field(Weighting),
        log_prior=numbers("classes", -np.inf, attribute="base"),
        products=optional(numbers("sources sources")),
    ),
    "weighting": Record(
        Weighting,
        centre=numbers("sources"),
        typical_lengths=numbers("texts"),
        mode=numbers("parameters"),
        precision_root=numbers("parameters parameters", attribute="root"),
        coupling=optional(numbers("sources", 0, 1)),
        prior_precision=optional(numbers("parameters", 0)),
        sizes=lambda w: {"classes": len(w.mode) - 1 - len(w.centre) - len(w.typical_lengths)},
    ),
    "stack": Record(
        Stack, members=Field(tuple, "sources", each=Member), sizes=lambda _: {"texts": 0}
    ),
    "term-scores": Record(
        TermScores,
        terms=Field(tuple, each=Term),
        estimate=Field(Estimate, store=lambda estimate: estimate.name, load=estimate_named),
        classes=Field(int, attribute="n_classes"),
        linear_nats=POSITIVE,
        impossible_nats=POSITIVE,
        most_weights_a_term=POSITIVE,
        sizes=lambda source: {
            "classes": source.n_classes,
            "sources": len(source.names()),
            "texts": sum(term.has_length for term in source.terms),
        },
    ),
    "point-scores": Record(
        PointScores,
        encoding=Field(Encoder, attribute="encoder"),
        learner=Field(PointModel, attribute="model"),
        sizes=lambda _: {"sources": 1, "texts": 0},
    ),
    "character-grams": Record(
        GramScores,
        column=Field(),
        grams=numbers("grams", 0, kinds="u", valid=lambda grams: (grams[1:] > grams[:-1]).all()),
        frequency=numbers("grams", 0),
        rows=numbers(low=0),
        mean=numbers("classes"),
        coefficients=numbers("grams classes"),
        variance=numbers(low=0),
        sizes=lambda _: {"sources": 1, "texts": 0},
    ),
    "meaning": Record(
        MeaningScores,
        column=Field(),
        encoder=Field(TextEncoder, store=lambda encoder: encoder.source, load=text_encoder),
        checked_texts=Field(tuple, "checked", each=str),
        checked_vectors=numbers("checked coordinates"),
        directions=numbers("classes coordinates"),
        centroids=numbers("classes coordinates"),
        process=Field(GaussianProcess | None),
        sizes=lambda _: {"sources": 2, "texts": 0},
    ),
    "kept-rows": Record(
        KeptRows,
        cells=Field(tuple | sparse.csr_array, store=packed_cells, load=unpacked_cells),
        labels=Field(np.ndarray, "labels", valid=_distinct),
        row_classes=numbers("kept", 0, kinds="iu", attribute="classes"),
        row_weights=numbers("kept", 0, attribute="weights"),
        categorical=Field(tuple, each=int),
        documents=Field(bool),
        row_groups=optional(numbers("kept", kinds="i", attribute="groups")),
        rules={
            "a row's class must exist": lambda kept, sizes: kept.classes.max() < sizes["labels"],
            "there must be a cell for each row and column": _cells_fit,
        },
    ),
    "card": Record(
        Card,
        scale=Field(Scale),
        characteristics=Field(tuple, each=Characteristic, attribute="columns"),
        points=numbers("lines", kinds="i"),
        rows=numbers("lines", 0),
        covariance=numbers("lines lines"),
        remainder=numbers(low=0),
        sizes=lambda card: {
            "lines": 1 + sum(len(column.values) for column in card.columns),
            "classes": 2,
            "sources": 1,
            "texts": 0,
        },
    ),
    "point-scale": Record(
        Scale,
        target=numbers(low=0, high=1, kinds="i"),
        points=numbers(),
        odds=POSITIVE,
        doubling=POSITIVE,
    ),
    "characteristic": Record(
        Characteristic,
        column=Field(),
        levels=Field(Levels),
        pooled=numbers(low=0, kinds="i"),
        rules={
            "a pooled level must exist": lambda c, _: c.pooled <= len(c.levels) * (not c.n_bins)
        },
    ),
    "coded-bins": Record(
        CodedBins,
        labels=Field(tuple, "bins", attribute="values"),
        cuts=CUTS,
        special=Field(tuple, each=float, valid=_distinct),
        sizes=lambda bins: {"bins": len(bins.cuts) + 1 + len(bins.special)},
        unstored={"declared": True},
    ),
    "point-encoding": Record(
        Encoder,
        numeric=Field(tuple, each=Term),
        categorical=Field(tuple, each=categorical.CategoricalTerm),
        centre=numbers("numbers"),
        scale=numbers("numbers", SMALLEST, np.inf),
        farthest_deviations=POSITIVE,
        missing_number=numbers(),
        marginalises=Field(bool, default=False),
        sizes=lambda encoder: {
            "numbers": sum(len(term.columns) for term in encoder.numeric),
            "inputs": len(encoder.ordered),
            "coordinates": encoder.n_coordinates,
        },
    ),
    "forest": _trees(
        Forest,
        counts=numbers(
            "nodes classes",
            0,
            holds=sparse.csr_array,
            store=sparse.csr_array.toarray,
            load=sparse.csr_array,
        ),
        leaf_prior_rows=POSITIVE,
        floor=numbers(low=0),
        rules={"a column must exist": lambda forest, sizes: forest.column.max() < sizes["inputs"]},
    ),
    "boosted-trees": _trees(
        BoostedTrees,
        value=numbers("nodes"),
        tree_class=numbers("trees", 0, kinds="iu"),
        baseline=numbers("classes"),
        level_ranks=numbers("levels"),
        level_starts=numbers("categorical", 0, kinds="iu"),
        rules={
            "each tree needs a class": lambda model, sizes: (
                model.n_trees == sizes["trees"] and model.tree_class.max() < sizes["classes"]
            ),
            "a level must exist": lambda model, sizes: (model.level_starts < sizes["levels"]).all(),
        },
    ),
    "boosting": Record(
        Boosting,
        folds=Field(tuple, each=BoostedTrees, valid=len),
        floor=numbers(low=SMALLEST),
        rules={
            "a column must exist": lambda model, sizes: all(
                max(fold.column.max() + 1, len(fold.level_starts)) <= sizes["inputs"]
                for fold in model.folds
            )
        },
    ),
    "gaussian-process": Record(
        GaussianProcess,
        points=numbers("points coordinates"),
        sharpness=numbers(low=0),
        mean=numbers("classes"),
        coefficients=numbers("points classes"),
        noise=numbers("points", 0, np.inf),
    ),
}
BY_TYPE = {record.kind: (tag, record) for tag, record in RECORDS.items()}

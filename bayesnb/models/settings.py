"""The parameters that a state was learned with, which `set_params` may since have left behind."""

from collections.abc import Mapping
from typing import Any

from bayesnb.families.base import Family
from bayesnb.families.counted import CountedTerm
from bayesnb.models.classes import Classes
from bayesnb.models.state import State
from bayesnb.networks.term import GraphTerm


def prior_strengths(state: State) -> dict[str, set[Any]]:
    """Collect the values of `smoothing` and `shrinkage` that the terms use."""
    counted = (term for term in state.parts() if isinstance(term, CountedTerm))
    return {
        "smoothing": {term.smoothing for term in counted if term.family.prior is None},
        "shrinkage": {term.shrinkage for term in state.terms if isinstance(term, GraphTerm)},
    }


def check_same_strengths(first: State, second: State) -> None:
    theirs = prior_strengths(second)
    for name, mine in prior_strengths(first).items():
        if mine and theirs[name] and len(values := mine | theirs[name]) > 1:
            raise ValueError(
                f"Cannot merge: the models were fitted with {name} "
                f"{' and '.join(sorted(map(str, values)))}. A new value needs a new fit."
            )


def changed_since_fit(state: State, model: Any) -> list[str]:
    """Name the model's parameters that no longer describe its state."""
    same = {
        name: all(value == getattr(model, name) for value in values)
        for name, values in prior_strengths(state).items()
    }
    same["class_prior"] = _prior_of(Classes.start(model.class_prior)) == _prior_of(state.classes)
    same["features"] = _has_families(state, model.features)
    return [name for name in same if not same[name]]


def _prior_of(classes: Classes) -> tuple[bool, Any]:
    """A file of format 1 holds a labelled prior in the order that it was given."""
    prior, labels = classes.prior.tolist(), classes.prior_labels
    return classes.fixed, prior if labels is None else dict(zip(labels, prior, strict=True))


def _has_families(state: State, features: Any) -> bool:
    if not isinstance(features, Mapping):
        return not isinstance(features, Family) or all(
            term.family == features for term in state.parts()
        )
    learned = state.features()
    return all(
        family in (None, "auto", learned.get(column, family))
        for key, family in features.items()
        for column in (key if isinstance(key, tuple | range) and key not in learned else [key])
    )

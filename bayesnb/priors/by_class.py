"""A prior for each class, by label."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bayesnb.priors.distributions import Dirichlet, HierarchicalDirichlet, class_axis, for_levels
from bayesnb.support.checks import shown
from bayesnb.support.labelled import FrozenDict, plain_labels


class PriorsByClass(FrozenDict):
    """A class that it does not name gets its family's default prior."""

    def __init__(self, priors: Mapping[Any, Any]) -> None:
        super().__init__(dict(zip(plain_labels(priors), priors.values(), strict=True)))
        for label, prior in self.items():
            if isinstance(prior, HierarchicalDirichlet) or class_axis(prior) is not None:
                raise ValueError(
                    f"The prior of class {shown(label)} must be for it alone; got {prior!r}."
                )

    @property
    def classes(self) -> tuple[Any, ...]:
        return tuple(self)


def each_prior(prior: Any) -> list[Any]:
    """List the priors in a family's `prior` argument."""
    return list(prior.values()) if isinstance(prior, Mapping) else [prior] * (prior is not None)


def map_priors(prior: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(prior, Mapping):
        return PriorsByClass({label: change(each) for label, each in prior.items()})
    return prior and change(prior)


def for_all_levels(prior: Any, labels: Sequence[Any], subject: str) -> Any:
    """Lay out, for these levels, every Dirichlet that labels its concentrations."""
    return map_priors(
        prior, lambda p: for_levels(p, labels, subject) if isinstance(p, Dirichlet) else p
    )

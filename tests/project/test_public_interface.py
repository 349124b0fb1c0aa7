"""Every name, argument and flag of a release still works. More may be added."""

import json
from pathlib import Path

import pytest
from public_interface import arguments, interface

import bayesnb as bnb

RELEASES = sorted((Path(__file__).parent / "releases").glob("*.json"))


def parse(spelled):
    """Return the names that go by position, all names, and those that must be given."""
    words = spelled.split()
    first_star = next((n for n, word in enumerate(words) if word[0] == "*"), len(words))
    names = [word.rstrip("=") for word in words]
    required = {word for word in words if word[0] != "*" and word[-1] != "="}
    return names[:first_star], set(names) - {"*"}, required


def takes_every_old_call(old, new):
    if old is None or new is None:
        return old is new
    (old_order, old_names, old_required), (order, names, required) = parse(old), parse(new)
    return order[: len(old_order)] == old_order and names >= old_names and required <= old_required


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_the_interface_of_each_release_is_kept(release):
    old, new = json.loads(release.read_text(encoding="utf-8")), interface()
    assert {"NaiveBayes.fit", "plots.reliability", "$ bayesnb fit --target VALUE"} <= old.keys()
    assert sorted(old.keys() - new.keys()) == []
    # These were attributes that only raised an error, so no call of them ever worked.
    for refusal in "AutoBayes.partial_fit", "Calibrated.partial_fit":
        if old[refusal] is None:
            del old[refusal]
    assert {n: (old[n], new[n]) for n in old if not takes_every_old_call(old[n], new[n])} == {}


@pytest.mark.parametrize(
    ("function", "kept"),
    [
        (lambda a, b=5, *, c=6: 0, True),
        (lambda a=0, b=1, d=3, *, e=4, c=2: 0, True),
        (lambda a, b=1, c=2: 0, True),
        (lambda a, d=3, b=1, *, c=2: 0, False),
        (lambda a, *, b=1, c=2: 0, False),
        (lambda a, /, b=1, *, c=2: 0, False),
        (lambda a, b, *, c=2: 0, False),
        (lambda a, b=1, *, c=2, d: 0, False),
        (lambda a, b=1, *, renamed=2: 0, False),
    ],
)
def test_what_counts_as_a_break(function, kept):
    assert takes_every_old_call(arguments(lambda a, b=1, *, c=2: 0), arguments(function)) == kept


def test_an_estimator_has_at_most_four_ancestors_of_ours():
    for kind in (getattr(bnb, name) for name in bnb.__all__ if name[0].isupper()):
        assert sum(base.__module__.startswith("bayesnb") for base in kind.__mro__[1:]) <= 4, kind

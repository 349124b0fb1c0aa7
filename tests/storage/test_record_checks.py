"""A file with a true checksum is refused if any of its arrays has the wrong shape or range."""

import json
import re
from dataclasses import fields, replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from model_files.write import rows_for

import bayesnb as bnb
from bayesnb import storage as container
from bayesnb.storage.encoding import Decoder
from bayesnb.storage.records import RECORDS

FILES = Path(__file__).parents[1] / "model_files"
NAMES = ["AODE", "AutoBayes", "MCMCNaiveBayes", "NaiveBayes-levels"]


class Altered:
    def __init__(self, file, folder):
        self.header, self.arrays = container.read_container(file)
        self.path = folder / "altered.bnb"

    def places(self, node=None, route=("model", "learned")):
        """Yield the route to each object in what was learned, and the object."""
        node = self.header["model"]["learned"] if node is None else node
        if isinstance(node, dict):
            yield route, node
        for key, part in node.items() if isinstance(node, dict) else enumerate(node):
            if isinstance(part, dict | list):
                yield from self.places(part, (*route, key))

    def first(self, tag):
        return next(place for place in self.places() if place[1]["type"] == tag)

    def array(self, node):
        return Decoder(self.arrays, None).decode(node)

    def load(self, route, value):
        node = header = json.loads(json.dumps(self.header))
        for key in route[:-1]:
            node = node[key]
        more = b""
        if isinstance(value, np.ndarray):
            layout = {"dtype": value.dtype.str, "shape": value.shape, "axes": [*range(value.ndim)]}
            more, value = value.tobytes(), {"type": "array", "offset": len(self.arrays), **layout}
        node[route[-1]] = value
        container.write_container(self.path, header, [bytes(self.arrays), more])
        return bnb.load(self.path)

    def refuses(self, route, value):
        try:
            self.load(route, value)
        except ValueError as error:
            return "is malformed" in str(error)
        return False


@pytest.mark.parametrize(("name", "version"), [*product(NAMES, [1, 2]), ("Scorecard", 2)])
def test_every_array_is_checked(tmp_path, version, name):
    file, tried, accepted = Altered(FILES / f"version-{version}/{name}.bnb", tmp_path), set(), []
    for route, node in file.places():
        # Any number of classes may be declared, and the sampler's diagnostics may hold anything.
        if node.get("type") != "array" or route[-1] == "declared" or route[-3:] in tried:
            continue
        tried.add(route[-3:])
        array, in_draws = file.array(node), "groups" in route
        assert len(tried) > 1 or not file.refuses(route, array)
        wrong = {"axis": array[None, None], "longer": np.concatenate([np.atleast_1d(array)] * 5)}
        if array.ndim > 1 and not in_draws:
            wrong["wider"] = np.concatenate([array] * 2, axis=-1)
        is_diagnostic = in_draws and route[route.index("groups") + 3] > 0
        may_be_missing = route[-1] == "values" or "cells" in route
        if array.dtype.kind == "f" and not may_be_missing and not is_diagnostic:
            wrong["nan"] = np.full(array.shape, np.nan)
        if route[-1] in ("count", "counts", "sums", "deviation", "child", "column", "row_classes"):
            wrong["negative"] = -1 - array
        accepted += [(route, k) for k, v in wrong.items() if v.size and not file.refuses(route, v)]
    assert len(tried) > 5
    assert not accepted


@pytest.mark.parametrize(
    ("name", "tag", "field", "change"),
    [
        ("AutoBayes", "forest", "child", lambda child: child * 0),
        ("AutoBayes", "forest", "child", lambda child: child + 1),
        ("AutoBayes", "forest", "child", lambda child: child * 1.0),
        ("AutoBayes", "forest", "column", lambda column: column + 1),
        ("AutoBayes", "forest", "high", lambda high: high + 1),
        ("AutoBayes", "forest", "trees", lambda trees: 10**9),
        ("AutoBayes", "stack", "members", lambda members: members[1:]),
        ("AutoBayes", "kept-rows", "cells", lambda cells: cells[1:]),
        ("AutoBayes", "kept-rows", "row_classes", lambda classes: classes + 1),
        ("AutoBayes-long", "boosted-trees", "child", lambda child: child * 0),
        ("AutoBayes-long", "boosted-trees", "column", lambda column: column + 99),
        ("AutoBayes-long", "boosted-trees", "tree_class", lambda classes: classes + 1),
        ("AutoBayes-long", "boosted-trees", "level_starts", lambda starts: starts + 99),
        ("AutoBayes-long", "boosting", "folds", lambda folds: []),
        ("AutoBayes-text", "character-grams", "grams", lambda grams: grams[::-1]),
        ("Scorecard", "card", "points", lambda points: points / 2),
        ("Scorecard", "card", "characteristics", lambda columns: columns[1:]),
        ("Scorecard", "characteristic", "pooled", lambda pooled: 99),
        ("Scorecard", "point-scale", "target", lambda target: 2),
        ("Calibrated", "calibration", "row_classes", lambda classes: classes + 1),
        ("TAN", "graph-term", "parents", lambda graphs: [[[99], *graphs[0][1:]]]),
        ("TAN", "graph-term", "parents", lambda graphs: [[[-1], *graphs[0][1:]]]),
        ("TAN", "graph-term", "parents", lambda graphs: [[[1], [0], *graphs[0][2:]]]),
        ("NaiveBayes", "word-counts", "words", lambda words: [words[1], *words[1:]]),
        ("NaiveBayes", "gaussian-term", "columns", lambda columns: ["nowhere"]),
        ("NaiveBayes", "gaussian-term", "family", lambda family: {"type": "poisson"}),
        ("NaiveBayes", "levels", "labels", lambda labels: labels[1:]),
        ("NaiveBayes-levels", "bins", "cuts", lambda cuts: cuts[::-1]),
        ("MCMCNaiveBayes", "draws", "closed_form", lambda closed: ["nothing"]),
    ],
)
def test_parts_that_do_not_fit_together_are_refused(tmp_path, name, tag, field, change):
    file = Altered(FILES / f"version-2/{name}.bnb", tmp_path)
    route, node = file.first(tag)
    value = node[field]
    is_array = isinstance(value, dict) and value["type"] == "array"
    assert file.refuses((*route, field), change(file.array(value) if is_array else value))


@pytest.mark.parametrize(
    ("name", "tag", "field", "value"),
    [
        ("AutoBayes", "forest", "floor", 0.5),
        ("AutoBayes", "forest", "leaf_prior_rows", 5.0),
        ("AutoBayes", "point-encoding", "marginalises", False),
        ("AutoBayes-long", "boosting", "floor", 0.5),
        ("AutoBayes-text", "character-grams", "rows", 10**6),
        ("Calibrated", "term-scores", "linear_nats", 0.5),
        ("NaiveBayes-mle", "gaussian-term", "variance_floor", 2.0),
        ("NaiveBayes-defaults", "gaussian-term", "most_variances", 0.01),
        ("NaiveBayes-defaults", "gaussian-term", "default_prior", {"type": "normal-inverse-gamma"}),
        ("NaiveBayes-defaults", "poisson-term", "default_shape", 50.0),
    ],
)
def test_predictions_follow_the_constants_in_the_file(tmp_path, name, tag, field, value):
    original, X = FILES / f"version-2/{name}.bnb", rows_for(name)[0]
    file = Altered(original, tmp_path)
    changed = file.load((*file.first(tag)[0], field), value)
    assert np.abs(changed.predict_proba(X) - bnb.load(original).predict_proba(X)).max() > 1e-4


def test_a_model_that_would_not_open_is_not_saved(tmp_path):
    model = bnb.NaiveBayes().fit([[0.5], [2.5]], [0, 1])
    model._learned = replace(model._state, terms=(model._state.terms[0].scaled(np.nan),))
    with pytest.raises(ValueError, match="would not open: 'count' of 'moments' is out of range"):
        model.save(tmp_path / "model.bnb")


@pytest.mark.parametrize("tag", RECORDS)
def test_a_record_holds_every_attribute_and_the_manual_defines_it(tag):
    record = RECORDS[tag]
    stored = {field.attribute or name for name, field in record.fields.items()}
    assert stored | set(record.unstored) == {field.name for field in fields(record.kind)}
    manual = (FILES.parents[1] / "docs" / "model-files.md").read_text(encoding="utf-8")
    is_public = record.kind.__name__ in bnb.__all__
    assert {tag, *(() if is_public else record.fields)} <= set(re.findall(r"`([\w-]+)`", manual))

"""Turn a header of format 1 into one of format 2.

Frozen: the names and numbers here are those of release 0.1.0, whatever the library now uses.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

ESTIMATORS = (
    "aode",
    "auto-bayes",
    "bayes-net",
    "calibrated",
    "kdb",
    "mcmc-naive-bayes",
    "naive-bayes",
    "spode",
    "tan",
)
NEW_TYPES = {"pool": "weighting", "point-encoder": "point-encoding"}
NEW_TYPES |= {"sampled-posterior": "draws", "state": "joint-model"}
NEW_NAMES = {
    "bins": {"values": "labels"},
    "calibration": {
        "state": "model",
        "scores": "row_scores",
        "truth": "row_classes",
        "notes": "candidates",
    },
    "forest": {"n_trees": "trees"},
    "gaussian-term": {"moments": "statistics"},
    "graph-term": {"graphs": "parents"},
    "levels": {"values": "labels"},
    "member": {"pool": "weighting", "base": "log_prior"},
    "point-scores": {"encoder": "encoding", "model": "learner"},
    "pool": {"root": "precision_root"},
    "sampled-posterior": {"state": "model", "closed": "closed_form"},
    "student-t-term": {"moments": "statistics", "members": "weights"},
    "term-scores": {"n_classes": "classes"},
}
NORMAL = {
    "narrows_prior": False,
    "default_prior": {
        "type": "normal-inverse-gamma",
        "mu": 0.0,
        "kappa": 0.1,
        "alpha": 1.0,
        "beta": 0.25,
    },
    "most_variances": 10.0,
    "variance_floor": 1e-9,
}
UNSTORED: dict[str, dict[str, Any]] = {
    "calibration": {"row_weights": None},
    "classes": {"name": None},
    "forest": {"leaf_prior_rows": 0.1, "floor": 0.02},
    "gaussian-term": NORMAL,
    "point-encoder": {"farthest_deviations": 5.0, "missing_number": -20.0},
    "poisson-term": {"default_shape": 1.0},
    "student-t-term": NORMAL,
    "term-scores": {"linear_nats": 5.0, "impossible_nats": 30.0, "most_weights_a_term": 500},
    "text-term": {"token_rules": 1},
}


def upgrade(header: dict[str, Any], read: Callable[[Any], Any]) -> dict[str, Any]:
    """`read` gives the array that an entry describes. Those that change are put in the header."""

    def convert(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(convert, node))
        if not isinstance(node, dict):
            return node
        if "fields" not in node:
            return {key: convert(value) for key, value in node.items()}
        tag, names = node["type"], NEW_NAMES.get(node["type"], {})
        fields = {names.get(name, name): convert(value) for name, value in node["fields"].items()}
        if tag in ESTIMATORS:
            learned = convert(node.get("learned"))
            return {"type": "estimator", "kind": tag, "parameters": fields, "learned": learned}
        _reshape(tag, fields, read)
        return {"type": NEW_TYPES.get(tag, tag), **UNSTORED.get(tag, {}), **fields}

    return {**header, "format_version": 2, "model": convert(header["model"])}


def _reshape(tag: str, fields: dict[str, Any], read: Callable[[Any], Any]) -> None:
    if tag.endswith("-term") and tag != "graph-term":
        fields["class_labels"] = []
    match tag:
        case "bernoulli-term" | "binned-term" | "categorical-term":
            levels, counts = fields.pop("levels"), fields.pop("counts")
            fields["statistics"] = {"type": "level-counts", "levels": levels, "counts": counts}
        case "multinomial-term":
            fields["statistics"] = {"type": "column-sums", "sums": fields.pop("counts")}
        case "poisson-term":
            sums = read(fields.pop("sums")).swapaxes(0, 1)
            fields["statistics"] = {"type": "event-counts", "sums": sums}
        case "text-term":
            (words, rows), counts = fields.pop("vocabulary")["parts"], fields.pop("counts")
            if rows != list(range(len(words))):
                raise ValueError("its words are not numbered in order")
            fields["statistics"] = {"type": "word-counts", "words": words, "counts": counts}
        case "moments":
            fields["count"] = read(fields["count"])
            columns, classes = fields["count"].shape
            if (rounding := read(fields["rounding"])).shape != (columns,):
                raise ValueError("its moments differ in their number of columns")
            # One figure for the column is shared out so that its squares add up to the same.
            fields["rounding"] = (rounding[:, None] / np.sqrt(classes)).repeat(classes, axis=1)
            fields["remainder"] = np.zeros((columns, classes))
            fields["precision"] = np.zeros(columns, np.int64)
        case "gaussian-process":
            fields["points"] = read(fields["points"])
            fields["noise"] = np.broadcast_to(0.1, len(fields["points"]))
        case "graph-term":
            del fields["family"]
        case "bins":
            del fields["declared"]
        case "binned":
            # A prior's levels went by position, even if they named the bins in another order.
            levels = (fields["prior"] or {}).get("levels") or []
            if all(re.fullmatch(r"\(-?(inf|\d[\d.e+-]*), \S+\]", str(level)) for level in levels):
                levels.sort(key=lambda level: float(level[1:].partition(",")[0]))

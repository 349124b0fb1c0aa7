"""Read the numbers back out of explanations and worked solutions."""

import re
from fractions import Fraction
from html.parser import HTMLParser

import numpy as np


def log_odds(model, X, lines):
    """The model's own log odds between the classes that `lines` compares."""
    sides = lines.groupby("row")[["target", "against"]].first()
    logs, rows = model.predict_log_proba(X), sides.index
    target, against = (logs[rows, model.classes_.searchsorted(sides[side])] for side in sides)
    return target - against


def sums(lines):
    return lines.groupby("row")["log_odds"].agg(lambda shares: shares.sum(skipna=False))


class Page(HTMLParser):
    """The tags and the pieces of text that a browser would find."""

    def __init__(self, value):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(value._repr_html_())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, *dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)


def results(solution, left):
    """The last number of each equation whose left side matches."""
    lines = re.findall(rf"^ +{left} +[=≈].*?(\S+)$", solution, re.MULTILINE)
    return np.array([float(Fraction(number)) for number in lines])

"""`bayesnb demo`."""

import re

import pytest
from click.testing import CliRunner

from bayesnb.cli import main


@pytest.mark.slow
def test_one_screen_whose_figures_bear_out_its_words():
    result = CliRunner().invoke(main, ["demo"], catch_exceptions=False, env={"COLUMNS": "200"})
    lines = result.stdout.splitlines()
    assert (result.stderr, len(lines) <= 24, max(map(len, lines)) <= 80) == ("", True, True)

    def second_figures(*names):
        found = (
            re.search(rf"^  {name}.*?[\d.]+%.*?([\d.]+)%", result.stdout, re.M) for name in names
        )
        return [float(match[1]) for match in found]

    mle, map_, bayes = second_figures("MLE:", "MAP:", "Bayes:")
    assert mle > map_ > bayes
    sure, middling, unsure = second_figures("above 90%", "50% to 90%", "below 50%")
    assert sure > middling > unsure
    assert not re.search(r"\b0% to 100%", result.stdout)

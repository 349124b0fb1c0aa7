"""The command line. Commands import the library when they run, so that --help is instant."""

import click

from bayesnb import __version__


@click.group()
@click.version_option(__version__, prog_name="bayesnb")
def main() -> None:
    """Bayesian naive Bayes: predictions with an interval on every probability."""


@main.command()
def demo() -> None:
    """See the point in one screen, on real penguins."""
    from bayesnb.cli.demo import run_demo

    run_demo()

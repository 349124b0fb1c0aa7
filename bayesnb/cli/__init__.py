"""The command line. Commands import the library when they run, so that --help is instant."""

import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click

from bayesnb import __version__
from bayesnb.cli.catalogue import COMPARED_BY_DEFAULT, ESTIMATES, FAMILIES, MODELS
from bayesnb.cli.console import note, printable

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
DATA = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


def _one_line(message: str) -> str:
    return printable(" ".join(line.strip() for line in message.splitlines()))


@contextmanager
def _plain_messages() -> Iterator[None]:
    """Give each warning, and any mistake, one line with no traceback."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: note(message)  # type: ignore[assignment]
        try:
            yield
        except (click.exceptions.NoArgsIsHelpError, BrokenPipeError):
            raise
        except click.UsageError as error:
            raise click.UsageError(_one_line(error.format_message())) from None
        except OSError as error:
            message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
            raise click.ClickException(_one_line(message)) from None
        except (ValueError, TypeError, ImportError) as error:
            raise click.ClickException(_one_line(str(error))) from None
        except MemoryError:
            raise click.ClickException("There is not enough memory for this table.") from None


class _Commands(click.Group):
    def make_context(self, *arguments: Any, **settings: Any) -> click.Context:
        with _plain_messages():
            return super().make_context(*arguments, **settings)

    def invoke(self, ctx: click.Context) -> Any:
        with _plain_messages():
            return super().invoke(ctx)


def _together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


class _Copy(type(Path())):  # type: ignore[misc]
    """A temporary file, which messages call by its name alone."""

    def __format__(self, _: str) -> str:
        return self.name


def _stored(context: click.Context, _: click.Parameter, path: Path | None) -> Path | None:
    """Copy standard input or a pipe to a file, since data is read twice."""
    if path is None or (str(path) != "-" and path.is_file()):
        return path
    folder = context.find_root().with_resource(tempfile.TemporaryDirectory())
    copy = _Copy(folder, "standard input" if str(path) == "-" else path.name)
    with click.open_file(str(path), "rb") as source, copy.open("wb") as file:
        shutil.copyfileobj(source, file)
    return copy


def _choice(names: Any) -> click.Choice:
    return click.Choice(list(names), case_sensitive=False)


repeatable = partial(click.option, multiple=True)
model_argument = click.argument("model_path", metavar="MODEL", type=INPUT)
data_argument = click.argument("data", type=DATA, callback=_stored)
target_option = click.option(
    "--target", required=True, metavar="COLUMN", help="The column to predict."
)
id_option = click.option(
    "--id", "id_column", metavar="COLUMN", help="A column that names each row in the output."
)
group_option = click.option(
    "--group",
    metavar="COLUMN",
    help="A column that says which rows come from one patient, customer or the like.",
)
encoder_option = click.option(
    "--encoder",
    metavar="NAME",
    help="Let the auto model read texts by their meaning, with this sentence-transformers model "
    "or folder.",
)
answers_option = click.option(
    "--out", type=OUTPUT, help="Write here, not to standard output: FILE.xlsx, or else CSV."
)
loss_option = click.option(
    "--loss", type=INPUT, help="A table of each action's cost in each true class."
)
class_prior_option = repeatable(
    "--class-prior",
    "class_shares",
    metavar="CLASS=SHARE",
    help="How common a class is among these rows, if not as in training. Repeatable.",
)
family_option = partial(repeatable, "--family", "families", metavar="COLUMN=FAMILY")
drop_option = repeatable("--drop", metavar="COLUMN", help="Leave a column out. Repeatable.")
column_options = _together(
    family_option(
        help=f"Treat a column as one of: {', '.join(FAMILIES)}. Repeatable. "
        "With --family auto, the data choose for the other columns."
    ),
    drop_option,
)
scorecard_options = _together(
    click.option(
        "--for", "favoured", metavar="CLASS", help="The class that a scorecard's points favour."
    ),
    repeatable("--rising", metavar="COLUMN", help="More never loses points. Repeatable."),
    repeatable("--falling", metavar="COLUMN", help="More never gains points. Repeatable."),
    repeatable(
        "--special",
        metavar="COLUMN=VALUE",
        help="Give a code such as -9999 its own line of the scorecard. Repeatable.",
    ),
)
reading_options = _together(
    repeatable("--missing", metavar="TEXT", help="Read such cells as empty. Repeatable."),
    click.option("--decimal", type=_choice(["point", "comma"]), help="The file's decimal mark."),
    click.option("--encoding", metavar="NAME", help="The file's encoding, such as gbk or cp1252."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook to read."),
    click.option("--no-header", is_flag=True, help="The first row is data. Columns count from 1."),
)


@click.group(cls=_Commands)
@click.version_option(__version__, prog_name="bayesnb")
def main() -> None:
    """Bayesian naive Bayes: predictions with an interval on every probability.

    DATA is a CSV, xlsx, xls, ods, Parquet, Stata, SPSS, JSON Lines or ARFF file, or - for standard
    input.
    """


@main.command()
def demo() -> None:
    """See the point in one screen, on real penguins."""
    from bayesnb.cli.commands.demo import run_demo

    run_demo()


@main.command()
@click.argument("data", type=DATA, callback=_stored, required=False)
@click.option("--target", metavar="COLUMN", help="The column of DATA to predict.")
@click.option("--out", required=True, type=OUTPUT, metavar="FILE.html", help="The page to write.")
@family_option(help="Treat a column as one of: bernoulli, categorical, gaussian, text. Repeatable.")
@drop_option
@reading_options
def explore(data: Path | None, out: Path, **options: Any) -> None:
    """Write a lesson with sliders, as one page that works offline.

    Without DATA it uses 15 credit card applications.
    """
    if data and not options["target"]:
        raise click.UsageError("Name the column of DATA to predict, with --target COLUMN.")
    if not data and any(options.values()):
        raise click.UsageError("Every option but --out describes a file, so give DATA too.")
    from bayesnb.cli.commands.explore import run_explore

    run_explore(data, out=out, **options)


@main.command()
@data_argument
@target_option
@click.option("--out", required=True, type=OUTPUT, metavar="MODEL", help="The file to write.")
@click.option(
    "--model",
    "model_name",
    type=_choice(MODELS),
    default="naive",
    show_default=True,
    help="All but naive hold every row in memory. compare shows which suits a table.",
)
@click.option(
    "--estimate",
    type=_choice(ESTIMATES),
    default="bayes",
    show_default=True,
    help="How counts become probabilities.",
)
@scorecard_options
@encoder_option
@group_option
@column_options
@reading_options
def fit(**options: Any) -> None:
    """Learn a model from a table, and save it."""
    from bayesnb.cli.commands.fit import run_fit

    run_fit(**options)


@main.command()
@model_argument
@data_argument
@click.option("--target", metavar="COLUMN", help="The column of classes, if not the one fit used.")
@click.option(
    "--fade",
    type=click.FloatRange(0, 1, min_open=True),
    metavar="FACTOR",
    help="First multiply the weight of every earlier row by this, such as 0.9.",
)
@group_option
@reading_options
def update(**options: Any) -> None:
    """Teach a saved model more rows."""
    from bayesnb.cli.commands.update import run_update

    run_update(**options)


@main.command()
@model_argument
@data_argument
@answers_option
@id_option
@click.option(
    "--ci-prob",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.9,
    show_default=True,
    metavar="P",
    help="The probability that each interval holds.",
)
@loss_option
@click.option(
    "--reasons",
    type=click.IntRange(0, 100),
    default=0,
    metavar="N",
    help="Add each row's N strongest reasons, in words.",
)
@class_prior_option
@click.option(
    "--draws",
    type=click.IntRange(1, 100_000),
    metavar="N",
    help="Take the intervals from N random draws, which is slower than the default formula.",
)
@reading_options
def predict(**options: Any) -> None:
    """Write each row's class, probabilities and intervals."""
    from bayesnb.cli.commands.predict import run_predict

    run_predict(**options)


@main.command()
@model_argument
@data_argument
@answers_option
@id_option
@class_prior_option
@reading_options
def explain(**options: Any) -> None:
    """Say what each cell of each row counts for, strongest first."""
    from bayesnb.cli.commands.explain import run_explain

    run_explain(**options)


@main.command()
@data_argument
@target_option
@click.option("--report", type=OUTPUT, metavar="FILE.html", help="Write a page with charts too.")
@repeatable(
    "--model",
    "model_names",
    type=_choice(MODELS),
    default=COMPARED_BY_DEFAULT,
    show_default=True,
    help="A model to set beside naive Bayes. Repeatable.",
)
@loss_option
@id_option
@encoder_option
@group_option
@column_options
@reading_options
def compare(**options: Any) -> None:
    """Test estimates and models on rows they did not learn from."""
    from bayesnb.cli.commands.compare import run_compare

    run_compare(**options)


@main.command()
@model_argument
@click.option(
    "--sql", is_flag=True, help="Print a scorecard as SQL, for a table named like the MODEL file."
)
def show(model_path: Path, sql: bool) -> None:
    """Summarise a saved model: the columns that matter, and its scorecard."""
    from bayesnb.cli.commands.show import run_show

    run_show(model_path, sql)

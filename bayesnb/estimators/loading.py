"""Opening a model file."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from bayesnb.estimators.access import attach_notes
from bayesnb.estimators.auto import AutoBayes
from bayesnb.estimators.base import Classifier
from bayesnb.estimators.bayes_net import BayesNet
from bayesnb.estimators.calibrated import Calibrated
from bayesnb.estimators.mcmc import MCMCNaiveBayes
from bayesnb.estimators.naive import NaiveBayes
from bayesnb.estimators.scorecard import Scorecard
from bayesnb.estimators.semi_naive import AODE, KDB, SPODE, TAN
from bayesnb.priors.estimates import BAYES
from bayesnb.storage import read_container
from bayesnb.storage.encoding import Decoder, MissingEncoderError, UnknownNameError, refuse_unknown
from bayesnb.storage.records import word_for
from bayesnb.support.checks import listed, shown, warn
from bayesnb.tables.encoders import text_encoder

ESTIMATORS = (
    AODE,
    AutoBayes,
    BayesNet,
    Calibrated,
    KDB,
    MCMCNaiveBayes,
    NaiveBayes,
    Scorecard,
    SPODE,
    TAN,
)
KINDS = {word_for(estimator): estimator for estimator in ESTIMATORS}


def load(path: Any, tokenizer: Any = None, *, encoder: Any = None) -> Any:
    """Open a file that `save` or the command line wrote. No code in the file is run.

    The model predicts bit for bit as it did, and can go on learning.

    Parameters
    ----------
    path : str or path
    tokenizer : callable, or dict of column to callable, optional
        The function that a `Text` column was given, since a file holds no code. A dict is for a
        model whose columns have different ones.
    encoder : callable, str or path, optional
        Likewise the function that `AutoBayes` was given, or where its encoder is now. Nothing is
        fetched or checked until the model is used.

    Raises
    ------
    ValueError
        If the file is truncated, altered, too large, from a newer release, or not a model file.

    Examples
    --------
    >>> import tempfile
    >>> import bayesnb as bnb
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     bnb.NaiveBayes().fit(*bnb.datasets.load_credit()).save(f"{folder}/credit.bnb")
    ...     bnb.load(f"{folder}/credit.bnb").classes_
    array([0, 1])
    """
    if encoder is not None:
        text_encoder(encoder)  # Or a wrong type would be blamed on the file.
    header, arrays = read_container(path)
    decoder = Decoder(arrays, _estimator, encoder)
    with _blaming(path):
        header = decoder.upgraded(header)
        wanted = [tuple(columns) for columns in decoder.decode(header["tokenizers"])]
    decoder.tokenizers = _tokenizers(wanted, tokenizer)
    with _blaming(path):
        model = decoder.decode(header["model"])
        if not isinstance(model, Classifier):
            raise ValueError("it holds no model")
        model._state.log_prior(BAYES)
        if notes := dict(decoder.decode(header["notes"])):
            attach_notes(model, notes)
    return model


@contextmanager
def _blaming(path: Any) -> Iterator[None]:
    """A file with a true checksum may still hold anything, and so fail in any way."""
    try:
        yield
    except MissingEncoderError:
        raise
    except UnknownNameError as error:
        raise ValueError(
            f"{path} is from a newer bayesnb: it holds the name {error}. Upgrade bayesnb."
        ) from None
    except Exception as error:
        raise ValueError(f"{path} is malformed: {str(error)[:200]}") from error


def _estimator(kind: str, parameters: dict[str, Any], learned: Any) -> Classifier:
    refuse_unknown([kind], KINDS)
    model = KINDS[kind]()
    refuse_unknown(parameters, model.get_params(deep=False))
    model.set_params(**parameters)
    if learned is not None:
        model._learned = learned
    return model


def _tokenizers(wanted: list[tuple[Any, ...]], given: Any) -> list[Any]:
    """Find a function for each group of columns that shared one."""
    if not wanted:
        if given is not None:
            warn("This model uses no tokenizer of yours, so the one given is ignored.")
        return []
    columns = [column for group in wanted for column in group]
    if isinstance(given, Mapping):
        absent = [column for column in columns if column not in given]
        if absent:
            raise ValueError(f"tokenizer lacks the column(s) {listed(absent)}.")
        functions = [given[group[0]] if group else None for group in wanted]
    elif sum(map(bool, wanted)) > 1:
        raise ValueError(
            f"The columns {listed(columns)} have different tokenizers. Pass them again in Python: "
            "load(path, tokenizer={column: function, ...})."
        )
    else:
        functions = [given] * len(wanted)
    for group, function in zip(wanted, functions, strict=True):
        if group and function is None:
            raise ValueError(
                f"Column {listed(group)} was split by your own tokenizer, and a model file holds "
                "no code. Pass it again in Python: load(path, tokenizer=...)."
            )
        if function is not None and not callable(function):
            raise TypeError(f"tokenizer must be a function; got {shown(function)}.")
    return functions

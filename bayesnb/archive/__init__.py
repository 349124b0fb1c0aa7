"""Writing model files. docs/model-files.md describes the format."""

from typing import Any

from bayesnb import __version__
from bayesnb.archive.container import write_container
from bayesnb.archive.encoding import Encoder


def write_model(model: Any, path: Any) -> None:
    """Write a fitted estimator, or raise and leave any file at `path` as it was."""
    encoder = Encoder()
    header = {
        "written_by": f"bayesnb {__version__}",
        "model": encoder.encode(model),
        "notes": encoder.encode(notes_of(model)),
        "tokenizers": encoder.encode(tuple(map(tuple, encoder.tokenized_columns))),
    }
    write_container(path, header, encoder.arrays)


def attach_notes(model: Any, notes: dict[str, Any]) -> None:
    """Keep facts about the training file with a model, until it is fitted afresh."""
    model._notes = model._state.schema.columns, notes


def notes_of(model: Any) -> dict[str, Any]:
    columns, notes = getattr(model, "_notes", (None, {}))
    # Further learning keeps this very object, while a new fit makes another.
    return notes if columns is model._state.schema.columns else {}

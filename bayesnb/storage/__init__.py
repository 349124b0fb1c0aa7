"""Writing model files. docs/model-files.md describes the format."""

from typing import Any

from bayesnb import __version__
from bayesnb.storage.container import write_container
from bayesnb.storage.encoding import Encoder


def write_model(model: Any, notes: dict[str, Any], path: Any) -> None:
    """Write a fitted estimator, or raise and leave any file at `path` as it was."""
    encoder = Encoder()
    header = {
        "written_by": f"bayesnb {__version__}",
        "model": encoder.encode(model),
        "notes": encoder.encode(notes),
        "tokenizers": encoder.encode(tuple(map(tuple, encoder.tokenized_columns))),
    }
    write_container(path, header, encoder.arrays)

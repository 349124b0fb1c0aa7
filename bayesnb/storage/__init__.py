"""Model files: signature, lengths, JSON header, arrays, checksum. See docs/model-files.md."""

import hashlib
import json
import os
import struct
from collections.abc import Sequence
from typing import Any

from bayesnb.support.atomic import replacing

FORMAT_VERSION = 2
SIGNATURE = b"\x89BAYESNB"
PREFIX = struct.Struct("<8sQQ")
CHECKSUM_BYTES = 32
MOST_HEADER_BYTES = 2**28
MOST_FILE_BYTES = 2**32
# What all the arrays may come to once their zeros are filled in.
MOST_ARRAY_BYTES = 2**32


def write_container(path: Any, header: dict[str, Any], arrays: Sequence[bytes]) -> None:
    header = {"format_version": FORMAT_VERSION, **header}
    text = json.dumps(header, allow_nan=False, separators=(",", ":")).encode("ascii")
    array_bytes = sum(map(len, arrays))
    _checked_size("The model", len(text), array_bytes)
    checksum = hashlib.sha256()
    with replacing(path) as file:
        for part in (PREFIX.pack(SIGNATURE, len(text), array_bytes), text, *arrays):
            checksum.update(part)
            file.write(part)
        file.write(checksum.digest())


def read_container(path: Any) -> tuple[dict[str, Any], memoryview]:
    """Return the header and the arrays' bytes, or raise ValueError saying what is wrong."""
    name = os.fspath(path)
    with open(name, "rb") as file:
        prefix, size = file.read(PREFIX.size), os.fstat(file.fileno()).st_size
        if not SIGNATURE.startswith(prefix[: len(SIGNATURE)]):
            raise ValueError(f"{name} is not a bayesnb model file.")
        if len(prefix) < PREFIX.size:
            raise ValueError(f"{name} is truncated: it has only {size} bytes.")
        _, header_bytes, array_bytes = PREFIX.unpack(prefix)
        expected = _checked_size(name, header_bytes, array_bytes, size)
        if size != expected:
            fault = "is truncated" if size < expected else "was altered"
            raise ValueError(
                f"{name} {fault}: it has {size:,} bytes, and should have {expected:,}."
            )
        text, arrays, recorded = file.read(header_bytes), file.read(array_bytes), file.read()
    checksum = hashlib.sha256(prefix + text)
    checksum.update(arrays)
    if checksum.digest() != recorded:
        raise ValueError(f"{name} was altered or damaged: its checksum does not match.")
    return _read_header(name, text), memoryview(arrays)


def _checked_size(subject: str, header_bytes: int, array_bytes: int, on_disk: int = 0) -> int:
    size = PREFIX.size + header_bytes + array_bytes + CHECKSUM_BYTES
    if header_bytes > MOST_HEADER_BYTES or max(size, on_disk) > MOST_FILE_BYTES:
        raise ValueError(
            f"{subject} is too large: it comes to {max(size, on_disk):,} bytes with a header of "
            f"{header_bytes:,}, and the limits are {MOST_FILE_BYTES:,} and {MOST_HEADER_BYTES:,}."
        )
    return size


def _read_header(name: str, text: bytes) -> dict[str, Any]:
    try:
        header = json.loads(text)
        version = header["format_version"]
        newer = version > FORMAT_VERSION
    except (ValueError, TypeError, KeyError, RecursionError):
        raise ValueError(f"{name} is malformed: its header has no format version.") from None
    if newer:
        raise ValueError(
            f"{name} is from a newer bayesnb: it has format version {version}, and this release "
            f"reads up to {FORMAT_VERSION}. Upgrade bayesnb."
        )
    return header

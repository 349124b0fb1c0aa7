"""Replace a file whole, or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO


@contextmanager
def replacing(path: Any) -> Iterator[BinaryIO]:
    """Open a draft that takes the place of `path` once the block ends without an error."""
    path = Path(path)
    if path.exists() and not path.is_file():
        # A device or a pipe must be written to, never replaced.
        with path.open("wb") as file:
            yield file
        return
    final = path.resolve()
    draft = final.with_name(f".{final.name[:40]}.{secrets.token_hex(4)}.part")
    try:
        with draft.open("xb") as file:
            if final.exists():
                _copy_access(final, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, final)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(old: Path, new: Path) -> None:
    """Keep a shared file open to those who share it, as far as this account is allowed to."""
    status = old.stat()
    for owner, group in [(-1, status.st_gid), (status.st_uid, -1)] if os.name == "posix" else []:
        with suppress(OSError):
            os.chown(new, owner, group)
    shutil.copymode(old, new)

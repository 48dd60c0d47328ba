"""Output that appears whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from handforge.errors import HandforgeError


@contextmanager
def whole_output(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a scratch path to write a file or folder to, and move it to `path` on success.

    `overwrite` replaces a file. A folder that holds anything is never replaced.
    """
    path = Path(path)
    _refuse_existing(path, overwrite)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(".partial", f".{path.name}.", path.parent))
    except OSError as error:
        raise HandforgeError(
            f"cannot write in {path.parent} ({error.strerror}). Choose another --out."
        ) from error
    try:
        yield scratch / path.name
        _refuse_existing(path, overwrite)
        (scratch / path.name).replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _refuse_existing(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        if any(path.iterdir()):
            raise HandforgeError(f"{path} is a folder with files in it. Choose another --out.")
    elif path.exists() and not overwrite:
        raise HandforgeError(f"{path} exists. Choose another --out, or pass --overwrite.")

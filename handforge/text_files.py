"""Text files of numbers, one frame a line: the field's predictions, labels and hand centres."""

import gzip
import zlib
from pathlib import Path

import charset_normalizer
import numpy as np

from handforge.errors import HandforgeError

MAX_BYTES = 128 * 2**20


def read_text(path: Path) -> str:
    """A text file, gzipped if its name ends in .gz."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise HandforgeError(
            f"cannot read {path}: {reason}. Check the path, or copy the file again."
        ) from error
    if len(data) > MAX_BYTES:
        raise HandforgeError(f"{path} holds over {MAX_BYTES >> 20} MB of text. Split it.")
    text = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if text is None:
        raise HandforgeError(f"{path} is not text. Save it as CSV or plain text, in UTF-8.")
    return str(text).lstrip("\ufeff")


def read_numbers(path: Path, width: int, meaning: str) -> np.ndarray:
    """(N, width) from lines of numbers. V2V's word `invalid` reads as NaN."""
    text = read_text(path).lower().replace("invalid", "nan").replace(",", " ").replace(";", " ")
    rows = []
    for number, line in enumerate(text.splitlines(), 1):
        cells = line.partition("#")[0].split()
        if not cells:
            continue
        try:
            if cells != ["nan"] and len(cells) != width:
                raise ValueError(f"it has {len(cells)} values")
            rows.append(np.array(cells * (width // len(cells)), np.float64))
        except ValueError as error:
            raise HandforgeError(
                f"{path}, line {number}: {str(error)[:80]}. Each line must hold {width} numbers, "
                f"with decimal points: {meaning}."
            ) from error
    if not rows:
        raise HandforgeError(f"{path} is empty. It needs a line for each frame: {meaning}.")
    return np.array(rows)

"""The record that a model carries inside its own file, wherever that is moved."""

import base64
import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from handforge.errors import HandforgeError, require

MARK_WIDTH = 4
MAX_RECORD_BYTES = 2**28
"""Room for the marks of 25 million pictures."""
_ENTRY = "handforge.json"


def no_marks() -> np.ndarray:
    return np.empty((0, MARK_WIDTH), np.uint16)


@dataclass(frozen=True, eq=False)
class Record:
    """What the scorer and the classifier must know about a model."""

    preset: str
    scored_in: str = "mm"
    marks: np.ndarray = field(default_factory=no_marks)
    """(N, 4) uint16: the real frames that trained or validated the model or its ancestors."""
    classes: tuple[str, ...] = ()
    """A gesture model's names for its outputs, in order. A pose model has none."""


def stamp(path: Path, record: Record) -> None:
    """Put the record in a freshly written .keras, .tflite or .onnx file, which still loads."""
    marks = np.unique(record.marks, axis=0).astype("<u2")
    fields = {"preset": record.preset, "scored_in": record.scored_in, "classes": record.classes}
    text = json.dumps(fields | {"marks": base64.b64encode(marks.tobytes()).decode()})
    if path.suffix == ".onnx":
        onnx = require("onnx", "onnx")
        model = onnx.load(path)
        model.metadata_props.add(key=_ENTRY, value=text)
        onnx.save(model, path)
    else:
        # A .keras file is a zip, and a zip at its end is how a LiteRT model carries files.
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr(zipfile.ZipInfo(_ENTRY), text, zipfile.ZIP_DEFLATED)


def read(path: Path) -> Record | None:
    """The record in a model file or a run folder; None if the model came from elsewhere."""
    path = path / "model.keras" if path.is_dir() else path
    try:
        text = _read_text(path)
        if text is None:
            return None
        fields = json.loads(text)
        marks = np.frombuffer(base64.b64decode(fields["marks"]), "<u2").reshape(-1, MARK_WIDTH)
        classes = tuple(map(str, fields.get("classes", ())))
        return Record(fields["preset"], fields["scored_in"], marks, classes)
    except HandforgeError:
        raise
    # Protobuf, zip and JSON each have errors of their own.
    except Exception as error:
        raise HandforgeError(f"{path} is damaged ({error}). Copy or export it again.") from error


def _read_text(path: Path) -> str | bytes | None:
    if path.suffix.lower() == ".onnx":
        model = require("onnx", "onnx").load(path, "protobuf", load_external_data=False)
        return {entry.key: entry.value for entry in model.metadata_props}.get(_ENTRY)
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        if _ENTRY not in archive.namelist():
            return None
        with archive.open(_ENTRY) as entry:
            return entry.read(MAX_RECORD_BYTES)

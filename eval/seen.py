"""Which real frames a model has seen, recorded inside the model's own file.

A frame is known by its labels in frame pixels and mm, which stay the same whatever the crop's
centre, the split or the file, and which even the paper's notebook keeps.
"""

import base64
import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from handforge.dataset import Dataset
from handforge.errors import HandforgeError, require
from handforge.joints import JOINTS

_ENTRY = "handforge.json"
_WIDTH = 4
# Fixed for ever, since saved models hold marks made with them. A step of a mark is far above the
# rounding of stored labels, and far below the difference between two frames of a still hand.
_WEIGHTS = np.sin(np.arange(1, JOINTS * 3 * _WIDTH + 1.0) ** 2).reshape(-1, _WIDTH)
_STEP, _PERIOD = 0.005, 2**16


def _no_marks() -> np.ndarray:
    return np.empty((0, _WIDTH), np.uint16)


@dataclass(frozen=True, eq=False)
class Record:
    """What the scorer must know about a model, wherever its file is moved."""

    preset: str
    scored_in: str = "mm"
    marks: np.ndarray = field(default_factory=_no_marks)
    """(N, 4) uint16: the real frames that trained or validated the model or its ancestors."""


def marks_of(dataset: Dataset, split: str, rows: Any = slice(None)) -> np.ndarray:
    """The marks (N, 4) of a split's frames at `rows`; none for a synthetic file."""
    if dataset.info.synthetic or not dataset.count(split):
        return _no_marks()
    joints = dataset.joints_uvd(split)[rows].reshape(-1, JOINTS * 3)
    return (np.rint(np.nan_to_num(joints) @ _WEIGHTS / _STEP) % _PERIOD).astype(np.uint16)


def among(marks: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Whether each of `marks` (N, 4) is one of `seen` (M, 4), give or take rounding."""
    if not len(marks) or not len(seen):
        return np.zeros(len(marks), bool)
    from scipy.spatial import KDTree

    distance, _ = KDTree(seen, boxsize=_PERIOD).query(marks, p=np.inf, distance_upper_bound=1.5)
    return np.isfinite(distance)


def stamp(path: Path, record: Record) -> None:
    """Put the record in a freshly written .keras, .tflite or .onnx file, which still loads."""
    marks = np.unique(record.marks, axis=0).astype("<u2")
    fields = {"preset": record.preset, "scored_in": record.scored_in}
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
        marks = np.frombuffer(base64.b64decode(fields["marks"]), "<u2").reshape(-1, _WIDTH)
        return Record(fields["preset"], fields["scored_in"], marks)
    except HandforgeError:
        raise
    # Protobuf, zip and JSON each have errors of their own.
    except Exception as error:
        raise HandforgeError(f"{path} is damaged ({error}). Copy or export it again.") from error


def _read_text(path: Path) -> str | bytes | None:
    if path.suffix == ".onnx":
        model = require("onnx", "onnx").load(path, load_external_data=False)
        return {entry.key: entry.value for entry in model.metadata_props}.get(_ENTRY)
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        return archive.read(_ENTRY) if _ENTRY in archive.namelist() else None

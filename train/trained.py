"""Finds a trained model to start from or to export."""

import hashlib
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from eval import seen
from handforge.errors import HandforgeError
from handforge.paths import ASSETS
from train.run_folder import MODEL


@dataclass(frozen=True)
class Trained:
    """A model that train.pose wrote."""

    path: Path
    record: seen.Record

    @classmethod
    def find(cls, name: Path | str) -> Self:
        """`name` is a run, a .keras file or "pretrained"."""
        path = ASSETS / "pose.keras" if str(name) == "pretrained" else Path(name)
        path = path / MODEL if path.is_dir() else path
        record = seen.read(path) if path.suffix == ".keras" and path.is_file() else None
        if record is None:
            raise HandforgeError(
                f"{path} is missing, damaged or no model from train.pose. Give a run's folder, "
                "its model.keras, or 'pretrained'."
            )
        return cls(path, record)

    def fingerprint(self) -> str:
        return hashlib.sha256(self.path.read_bytes()).hexdigest()[:16]

    def load(self) -> Any:
        from train.backend import keras

        try:
            return keras.saving.load_model(self.path, compile=False)
        except (OSError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
            raise HandforgeError(
                f"cannot load {self.path} ({str(error).splitlines()[0]}). Copy it again."
            ) from error

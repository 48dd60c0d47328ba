"""Where training frames come from: data set files, or the renderer."""

import hashlib
import itertools
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from eval import seen
from handforge.camera import Camera
from handforge.dataset import Dataset
from handforge.errors import HandforgeError

_SPLIT = "train"
_VALIDATION_SHARE = 0.1
_MOST_HELD_OUT = 2000
_MOST_VALIDATED = 512
# With fewer frames than this, none can be spared, and a tenth of them would measure nothing.
FEWEST_TO_VALIDATE = 100
_FINGERPRINTED_IMAGES = 256


class Frames(NamedTuple):
    """Some rows of the columns that training reads."""

    image: np.ndarray
    label: np.ndarray
    center: np.ndarray
    left: np.ndarray


@dataclass(frozen=True)
class HeldOut:
    frames: Frames
    camera: Camera
    synthetic: bool


# Gives a step's frames when a worker thread calls it.
Fetch = Callable[[], list[Frames]]


class Source(Protocol):
    @property
    def epoch_frames(self) -> int: ...

    def stream(self, count: int, first_step: int) -> Generator[Fetch, None, None]:
        """`count` frames for each step. They depend only on the seed and the step."""

    def labels(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Labels (count, 42) from all over the training frames, and which show left hands."""

    def held_out(self) -> list[HeldOut]: ...

    def describe(self) -> list[dict[str, Any]]:
        """JSON values, with a `fingerprint` of the content."""


def spread(count: int, total: int) -> np.ndarray:
    """`count` indices spaced evenly below `total`, with repeats only if they must."""
    return (2 * np.arange(count) + 1) * total // (2 * max(count, 1))


class TrainingFile:
    """A file's training split. Nothing here can reach the test split."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.rows = np.flatnonzero(dataset.column_or("found", _SPLIT, True))
        self.validation_rows = self.rows[:0]
        if not len(self.rows):
            raise HandforgeError(
                f"{dataset.path} has no training frames with a hand, and test frames never "
                "train a model. Give a file with a train split."
            )
        self.label, self.center = (dataset.column(name, _SPLIT) for name in ("label", "center"))
        self.left = dataset.column_or("left", _SPLIT, False).astype(bool)
        if not np.isfinite(np.c_[self.label, self.center][self.rows]).all():
            raise HandforgeError(f"{dataset.path} has labels that are not numbers. Remake it.")

    def hold_out_end(self) -> None:
        """Keep the last moments for validation, from every camera that saw them."""
        count = min(int(len(self.rows) * _VALIDATION_SHARE), _MOST_HELD_OUT)
        if count:
            moments = self.dataset.column_or("frame", _SPLIT, np.arange(len(self.label)))[self.rows]
            late = moments >= np.sort(moments)[-count]
            if not late.all():
                self.rows, self.validation_rows = self.rows[~late], self.rows[late]

    def read(self, rows: np.ndarray) -> Frames:
        images = self.dataset.images(_SPLIT, rows)
        return Frames(images, self.label[rows], self.center[rows], self.left[rows])

    def marks(self) -> np.ndarray:
        return seen.marks_of(self.dataset, _SPLIT, np.r_[self.rows, self.validation_rows])

    def describe(self) -> dict[str, Any]:
        total = len(self.label)
        sample = self.dataset.images(_SPLIT, spread(min(_FINGERPRINTED_IMAGES, total), total))
        digest = hashlib.sha256()
        for column in (self.label, self.center, self.left, self.rows, sample):
            digest.update(column.tobytes())
        return {
            "path": str(self.dataset.path),
            "fingerprint": digest.hexdigest()[:16],
            "synthetic": self.dataset.info.synthetic,
            "center": self.dataset.info.center,
            "training_frames": len(self.rows),
            "validation_frames": len(self.validation_rows),
        }


class FileSource:
    """The frames of some files, shuffled anew for each epoch."""

    def __init__(
        self, datasets: Sequence[Dataset], seed: int, validate: bool, limit: int | None = None
    ) -> None:
        self.files = [TrainingFile(dataset) for dataset in datasets]
        if limit is not None:
            self._keep_only(limit)
        if validate and self.epoch_frames >= FEWEST_TO_VALIDATE:
            for file in self.files:
                file.hold_out_end()
        self._order = lru_cache(2)(
            lambda epoch: np.random.default_rng([seed, epoch]).permutation(self.epoch_frames)
        )

    @property
    def epoch_frames(self) -> int:
        return sum(len(file.rows) for file in self.files)

    def stream(self, count: int, first_step: int) -> Generator[Fetch, None, None]:
        for step in itertools.count(first_step):
            epochs, places = np.divmod(step * count + np.arange(count), self.epoch_frames)
            picks = [self._order(int(e))[places[epochs == e]] for e in np.unique(epochs)]
            yield self._fetch(np.concatenate(picks))

    def labels(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        parts = self._locate(spread(count, self.epoch_frames))
        return (
            np.concatenate([file.label[rows] for file, rows in parts]),
            np.concatenate([file.left[rows] for file, rows in parts]),
        )

    def held_out(self) -> list[HeldOut]:
        total = sum(len(file.validation_rows) for file in self.files)
        every = max(-(-total // _MOST_VALIDATED), 1)
        return [
            HeldOut(file.read(rows), file.dataset.info.camera, file.dataset.info.synthetic)
            for file in self.files
            if len(rows := file.validation_rows[::every])
        ]

    def describe(self) -> list[dict[str, Any]]:
        return [file.describe() for file in self.files]

    def _keep_only(self, limit: int) -> None:
        if limit > self.epoch_frames:
            raise HandforgeError(
                f"--real-frames is {limit}, but there are only {self.epoch_frames} real training "
                "frames. Ask for fewer."
            )
        # Spread out, since neighbouring frames of a video say little that is new.
        for file, rows in self._locate(spread(limit, self.epoch_frames)):
            file.rows = rows

    def _fetch(self, picks: np.ndarray) -> Fetch:
        return lambda: [file.read(rows) for file, rows in self._locate(picks) if len(rows)]

    def _locate(self, picks: np.ndarray) -> list[tuple[TrainingFile, np.ndarray]]:
        parts, first = [], 0
        for file in self.files:
            last = first + len(file.rows)
            parts.append((file, file.rows[picks[(picks >= first) & (picks < last)] - first]))
            first = last
        return parts

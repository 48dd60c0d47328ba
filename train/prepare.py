"""Turns real labelled frames into a data set file."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import tyro

from handforge.cli import main
from handforge.errors import HandforgeError

if TYPE_CHECKING:
    from handforge.labelled import LabelledFrames

DEFAULT_CENTER = "detect"


@dataclass
class Prepare:
    """Crop NYU's frames, or your own labelled ones, into a data set file."""

    source: tyro.conf.Positional[Path]
    """NYU's zip or its folder at any level; with --labels, a folder of your depth frames."""
    out: Path = Path("data/real.h5")
    """The data set file to write."""
    center: str = DEFAULT_CENTER
    """Where to crop. detect: where the locator finds the hand. label: around the labels, which
    leaks the answer. Or a file of V2V-PoseNet's centres, or a folder with one for each split."""
    split: Literal["train", "test"] | None = None
    """NYU: read only this split. Your own frames: store them as this split (default train)."""
    cameras: tuple[Literal[1, 2, 3], ...] = (1,)
    """NYU's cameras to read. Camera 1 is the benchmark."""
    labels: Path | None = None
    """Your own frames' table: a file name and 14 joints for each frame (docs/real-data.md)."""
    intrinsics: tuple[float, float, float, float] | None = None
    """FX FY CX CY of your depth camera, in pixels."""
    coordinates: Literal["uvd", "xyz", "xyz-y-down"] = "uvd"
    """The table's joints: pixels and depth, or camera space with y up, or with y down (OpenCV)."""
    label_scale: float = 1.0
    """The mm in one unit of the table: 1000 for metres."""
    depth_scale: float = 1.0
    """The mm in one unit of your depth frames."""
    hand: Literal["right", "left"] = "right"
    """The hand that your frames appear to show, unless the table has a `hand` column."""
    workers: int | None = None
    """Threads; by default one for each core."""
    overwrite: bool = False
    """Replace --out if it exists."""
    json: bool = False
    """Print the counts as JSON."""

    def run(self) -> dict[str, Any]:
        from train.prepare_centers import kind_of
        from train.prepare_crops import write_crops

        inputs = (self.source, self.labels, self.center)
        if any(path and Path(path).resolve() == self.out.resolve() for path in inputs):
            raise HandforgeError(f"{self.out} is one of the inputs. Choose another --out.")
        settings = {"source": self.source.resolve().name, "center": Path(self.center).name}
        with self._open() as splits:
            counts = write_crops(
                splits, self.out, self.center, settings, self.workers, self.overwrite
            )
        result = {"out": str(self.out), "center": kind_of(self.center), "splits": counts}
        if self.json:
            print(json.dumps(result))
        for split, count in counts.items():
            missed = f", {count['no_hand']:,} with no hand found" if count["no_hand"] else ""
            print(
                f"{self.out}: {count['frames']:,} {split} frames{missed}; "
                f"centre: {result['center']}",
                file=sys.stderr,
            )
        return result

    @contextmanager
    def _open(self) -> Iterator[dict[str, "LabelledFrames"]]:
        from handforge import labelled, nyu
        from handforge.dataset import SPLITS

        if self.labels:
            yield {self.split or "train": self._own_frames(self.labels)}
            return
        for name in ("intrinsics", "coordinates", "label_scale", "depth_scale", "hand"):
            if getattr(self, name) != getattr(Prepare, name):
                flag = name.replace("_", "-")
                raise HandforgeError(f"--{flag} describes your own frames. Give --labels with it.")
        if not self.cameras:
            raise HandforgeError("--cameras needs at least one of 1, 2 and 3.")
        with nyu.open_nyu(self.source, [self.split] if self.split else SPLITS) as splits:
            views = sorted(set(self.cameras))
            yield {name: labelled.from_nyu(split, views) for name, split in splits.items()}

    def _own_frames(self, table: Path) -> "LabelledFrames":
        from handforge.own_frames import Units, read_own_frames

        if self.intrinsics is None:
            raise HandforgeError("--labels needs your camera's --intrinsics FX FY CX CY.")
        units = Units(self.coordinates, self.label_scale, self.depth_scale)
        return read_own_frames(self.source, table, self.intrinsics, units, self.hand == "left")


if __name__ == "__main__":
    main(Prepare)

"""Writes whole frames and their labels in the NYU Hand Pose Dataset's own layout."""

import json
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from isal import isal_zlib

from handforge import nyu
from handforge.dataset import DatasetInfo
from handforge.depth_files import NYU_NO_READING, pack_nyu
from handforge.errors import HandforgeError
from handforge.joints import MARKER_NAMES
from handforge.output import whole_output
from synth.frames import FrameSource
from synth.profile import Profile

# A MAT file's variable holds at most 2 GB.
MAX_FRAMES = 2_000_000
# A hand's middle lies up to 100 mm behind its knuckles, and a crop reaches 150 mm further.
MAX_DISTANCE_MM = NYU_NO_READING - 1 - 250
_FAR_MM = NYU_NO_READING + 100  # noise may bring a surface from just beyond into range
_UP_FILTER = 2


class WholeFrames(NamedTuple):
    pngs: list[bytes]
    markers_uvd: np.ndarray  # (N, 36, 3)
    left: np.ndarray  # (N,) bool


def whole_frames(source: FrameSource, frames: np.ndarray) -> WholeFrames:
    """These frame indices, ready for `NyuWriter.append`. Workers do this in parallel."""
    scenes = source.sampler.sample(frames)
    pngs = [_png(pack_nyu(depth_mm)) for depth_mm in source.whole_frames(scenes, _FAR_MM)]
    return WholeFrames(pngs, source.camera.to_uvd(scenes.markers), scenes.left)


def _png(picture: np.ndarray) -> bytes:
    """(H, W, 3) uint8 as a PNG. Pillow takes longer over this than all the rendering."""
    height, width, _ = picture.shape
    lines, rows = picture.reshape(height, -1), np.empty((height, 1 + 3 * width), np.uint8)
    # Each row names its filter. The difference from the row above packs a fifth smaller than none.
    rows[:, 0], rows[0, 1:], rows[1:, 1:] = _UP_FILTER, lines[0], lines[1:] - lines[:-1]
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + isal_zlib.compress(rows.data, 1), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", isal_zlib.crc32(chunk))
        for chunk in chunks
    )


def check_fits(profile: Profile, frames: int) -> None:
    """Refuse what NYU's format cannot hold."""
    if frames > MAX_FRAMES:
        raise HandforgeError(
            f"{nyu.LABEL_FILE} holds at most {MAX_FRAMES:,} frames. Ask for fewer, or use "
            "--format h5."
        )
    if profile.view.distance_mm[1] > MAX_DISTANCE_MM:
        raise HandforgeError(
            f"NYU's frames end at {NYU_NO_READING - 1:,} mm, which would cut off the profile's "
            f"furthest hands. Keep view.distance_mm within {MAX_DISTANCE_MM:,}, or use --format h5."
        )


class NyuWriter:
    def __init__(self, folder: Path, info: DatasetInfo, counts: dict[str, int]) -> None:
        self._folder, self._info = folder, info
        shape = len(MARKER_NAMES), 3
        self._markers = {split: np.empty((count, *shape)) for split, count in counts.items()}
        self._left: dict[str, list[bool]] = {split: [] for split in counts}
        for split in counts:
            (folder / split).mkdir(parents=True)

    def append(self, split: str, frames: WholeFrames) -> None:
        start = len(self._left[split])
        for index, png in enumerate(frames.pngs, start):
            (self._folder / split / nyu.depth_name(1, index)).write_bytes(png)
        self._markers[split][start : start + len(frames.pngs)] = frames.markers_uvd
        self._left[split] += frames.left.tolist()

    def _finish(self) -> None:
        from scipy.io import savemat

        camera = self._info.camera
        for split, markers in self._markers.items():
            # The first axis counts cameras, and the names are a row of cells.
            labels = {
                "joint_names": np.array([MARKER_NAMES], object),
                "joint_uvd": markers[None],
                "joint_xyz": camera.to_xyz(markers)[None],
            }
            savemat(self._folder / split / nyu.LABEL_FILE, labels)
            mark = {
                "camera": asdict(camera),
                "settings": self._info.settings,
                "left": np.flatnonzero(self._left[split]).tolist(),
            }
            (self._folder / split / nyu.SYNTHETIC_FILE).write_text(json.dumps(mark))


@contextmanager
def write_nyu(path: Path, info: DatasetInfo, counts: dict[str, int]) -> Iterator[NyuWriter]:
    """A writer of `counts` frames a split, whose folder appears only once it is whole."""
    if path.exists() and not path.is_dir():
        raise HandforgeError(f"{path} is a file, and --format nyu writes a folder. Change --out.")
    with whole_output(path.resolve()) as scratch:
        writer = NyuWriter(scratch, info, counts)
        yield writer
        writer._finish()

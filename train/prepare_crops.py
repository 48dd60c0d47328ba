"""Crops labelled frames into a data set file, on all cores and in constant memory."""

from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from handforge import crop
from handforge.dataset import REQUIRED, DatasetInfo
from handforge.dataset_writer import Packed, pack, write_dataset
from handforge.errors import HandforgeError
from handforge.labelled import LabelledFrames
from handforge.parallel import ordered_map
from train.prepare_centers import FindCenter, center_finders, holds_hand, kind_of

_FRAMES_PER_TASK = 32


def write_crops(
    splits: Mapping[str, LabelledFrames],
    out: Path,
    center: str,
    settings: dict[str, Any] | None = None,
    workers: int | None = None,
    overwrite: bool = False,
) -> dict[str, dict[str, int]]:
    """Write the file, and count each split's `frames` and those with `no_hand`."""
    first = next(iter(splits.values()))
    if any((f.camera, f.synthetic) != (first.camera, first.synthetic) for f in splits.values()):
        raise HandforgeError(
            "the splits differ in camera, or only one is synthetic. Prepare each --split apart."
        )
    finders = center_finders(center, splits)
    rendered = {split: frames.settings for split, frames in splits.items() if frames.synthetic}
    settings = (settings or {}) | ({"rendered": rendered} if rendered else {})
    info = DatasetInfo(first.synthetic, first.camera, kind_of(center), settings)
    counts = {split: {"frames": len(frames), "no_hand": 0} for split, frames in splits.items()}
    total = sum(map(len, splits.values()))
    with (
        write_dataset(out, info, overwrite) as writer,
        tqdm(total=total, unit=" frames", desc="preparing", delay=1) as progress,
    ):
        for split, frames in splits.items():
            rows = np.arange(len(frames))
            tasks = np.split(rows, rows[_FRAMES_PER_TASK::_FRAMES_PER_TASK])
            make_worker = partial(_cropper, frames, finders[split], split == "train")
            with closing(ordered_map(make_worker, tasks, workers)) as batches:
                for batch in batches:
                    writer.append(split, batch)
                    found = np.asarray(batch["found"])
                    counts[split]["no_hand"] += int((~found).sum())
                    progress.update(len(found))
    return counts


def _cropper(
    frames: LabelledFrames, make_finder: Callable[[], FindCenter], training: bool
) -> Callable[[np.ndarray], Packed]:
    find_center, camera = make_finder(), frames.camera

    def crop_rows(rows: np.ndarray) -> Packed:
        # A frame with no hand keeps a blank crop. Its centre only serves to store the label.
        images = np.ones((len(rows), *REQUIRED["image"]), np.float32)
        centers, found = frames.label_centers[rows], np.zeros(len(rows), bool)
        for slot, row in enumerate(rows):
            depth_mm = frames.depth(row)
            if depth_mm.shape != (camera.height, camera.width):
                raise HandforgeError(
                    f"{frames.name(row)} is {depth_mm.shape[1]}x{depth_mm.shape[0]}, but the "
                    f"camera's frames are {camera.width}x{camera.height}. Use one camera a file."
                )
            center = find_center(row, depth_mm)
            if np.isnan(center).any():
                continue
            # A crop of something else would teach nonsense. In a test it is the model's problem.
            if training and not holds_hand(crop.to_label(frames.joints_uvd[[row]], center, camera)):
                continue
            images[slot, ..., 0] = crop.crop_depth(depth_mm, center, camera)
            centers[slot], found[slot] = center, True
        labels = crop.to_label(frames.joints_uvd[rows], centers, camera)
        columns = {name: values[rows] for name, values in frames.columns.items()}
        return pack({"image": images, "label": labels, "center": centers, "found": found} | columns)

    return crop_rows

"""Renders frames on all cores into a data set file, or a folder in NYU's layout."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from handforge.dataset import DatasetInfo
from handforge.dataset_writer import Packed, pack, write_dataset
from handforge.errors import HandforgeError
from handforge.parallel import ordered_map
from synth.frames import FRAMES_PER_TASK, FrameSource
from synth.nyu_folder import whole_frames, write_nyu

# Each split's first frame index, so that neither split depends on the other's size.
FIRST_FRAME = {"train": 0, "test": 1_000_000_000}
_WHOLE_FRAMES_PER_TASK = 4
_FAST_FRAMES_PER_TASK = 128  # the rasteriser is so quick that Python's share of a task counts


def render_file(
    make_source: Callable[[], FrameSource],
    counts: dict[str, int],
    info: DatasetInfo,
    out: Path,
    overwrite: bool = False,
    workers: int | None = None,
    processes: bool = False,
) -> None:
    """Write `counts` crops a split as a data set file."""
    if out.is_dir():
        raise HandforgeError(f"{out} is a folder. Give --out a file's name, or use --format nyu.")
    with write_dataset(out, info, overwrite) as writer:
        make_worker = partial(_worker, _crops, make_source)
        per_task = FRAMES_PER_TASK if processes else _FAST_FRAMES_PER_TASK
        _fill(writer.append, make_worker, counts, per_task, workers, processes)


def render_folder(
    make_source: Callable[[], FrameSource],
    counts: dict[str, int],
    info: DatasetInfo,
    out: Path,
    workers: int | None = None,
    processes: bool = False,
) -> None:
    """Write `counts` whole frames a split in NYU's layout."""
    with write_nyu(out, info, counts) as writer:
        make_worker = partial(_worker, whole_frames, make_source)
        _fill(writer.append, make_worker, counts, _WHOLE_FRAMES_PER_TASK, workers, processes)


def _crops(source: FrameSource, frames: np.ndarray) -> Packed:
    return pack(source(frames))


def _worker(
    render: Callable[[FrameSource, np.ndarray], Any], make_source: Callable[[], FrameSource]
) -> Callable[[tuple[str, np.ndarray]], tuple[str, int, Any]]:
    source = make_source()
    return lambda task: (task[0], len(task[1]), render(source, task[1]))


def _fill(
    append: Callable[[str, Any], None],
    make_worker: Callable[[], Any],
    counts: dict[str, int],
    per_task: int,
    workers: int | None,
    processes: bool,
) -> None:
    tasks = (
        (split, FIRST_FRAME[split] + np.arange(start, min(start + per_task, count)))
        for split, count in counts.items()
        for start in range(0, count, per_task)
    )
    with (
        closing(ordered_map(make_worker, tasks, workers, processes)) as results,
        tqdm(total=sum(counts.values()), unit="frame", delay=0.5) as progress,
    ):
        for split, count, frames in results:
            append(split, frames)
            progress.update(count)

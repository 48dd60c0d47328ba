"""The command that renders a data set."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from handforge.cli import main
from handforge.dataset import DatasetInfo
from handforge.dataset_writer import Packed, pack, write_dataset
from handforge.errors import HandforgeError
from handforge.parallel import ordered_map
from synth.backends import BackendName
from synth.profile import load_profile


@dataclass
class Render:
    """Render depth frames of a hand, with 14-joint labels, into a data set file."""

    n: int
    """How many frames."""
    out: Path = Path("data/synthetic.h5")
    seed: int = 0
    profile: str = "default"
    """A shipped profile's name or a TOML file: see synth.new_profile."""
    backend: BackendName = "raster"
    sensor: bool = True
    """Whether to model the depth sensor's faults."""
    workers: int | None = None
    """All cores by default. The data does not depend on it."""
    overwrite: bool = False
    """Replace --out if it exists."""

    def run(self) -> None:
        from synth.frames import FRAMES_PER_TASK, FrameSource

        if self.n < 1:
            raise HandforgeError(f"--n must be 1 or more, not {self.n}.")
        profile = load_profile(self.profile)
        settings = {
            "seed": self.seed,
            "backend": self.backend,
            "sensor": self.sensor,
            "profile": profile.model_dump(),
        }

        def make_worker() -> Callable[[np.ndarray], Packed]:
            source = FrameSource(profile, self.seed, self.backend, self.sensor)
            return lambda frames: pack(source(frames))

        starts = range(0, self.n, FRAMES_PER_TASK)
        tasks = (np.arange(start, min(start + FRAMES_PER_TASK, self.n)) for start in starts)
        info = DatasetInfo(True, profile.camera, "label", settings)
        with (
            write_dataset(self.out, info, self.overwrite) as writer,
            closing(ordered_map(make_worker, tasks, self.workers)) as results,
            tqdm(total=self.n, unit="frame") as progress,
        ):
            for packed in results:
                writer.append("train", packed)
                progress.update(packed["label"].shape[0])


if __name__ == "__main__":
    main(Render)

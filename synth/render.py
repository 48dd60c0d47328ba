"""The command that renders a data set."""

import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from handforge.cli import main
from handforge.errors import HandforgeError
from synth.backends import BackendName

if TYPE_CHECKING:
    from synth.profile import Profile

MAX_FRAMES = 1_000_000_000
_DEFAULT_OUT = {"h5": Path("data/synthetic.h5"), "nyu": Path("data/synthetic-nyu")}
_LEFT_SHARE = {"right": 0.0, "both": 0.5, "left": 1.0}


@dataclass
class Render:
    """Render depth frames of a hand, with NYU's labels."""

    n: int
    """How many training frames."""
    out: Path | None = None
    """By default data/synthetic.h5, or data/synthetic-nyu for --format nyu."""
    test: int = 0
    """How many other frames to render as the test split."""
    format: Literal["h5", "nyu"] = "h5"
    """h5: crops in a data set file. nyu: whole frames in a folder laid out as NYU's download."""
    seed: int = 0
    """A frame depends only on the seed, the settings and its index."""
    profile: str = "default"
    """A shipped profile's name or a TOML file: see synth.new_profile."""
    hand: Literal["right", "left", "both"] | None = None
    """Which hand the frames show. By default the profile's choice, which is right."""
    camera: Literal["nyu", "kinect2", "realsense"] | None = None
    """One camera's intrinsics and sensor, in place of the profile's camera and mix of sensors."""
    intrinsics: tuple[float, float, float, float] | None = None
    """FX FY CX CY of your own camera, in pixels."""
    frame_size: tuple[int, int] | None = None
    """WIDTH HEIGHT of your camera's frames. By default those of --camera, or of the profile."""
    backend: BackendName = "raster"
    sensor: bool = True
    """Whether to model the depth sensor's faults."""
    workers: int | None = None
    """All cores by default. The data does not depend on it."""
    overwrite: bool = False
    """Replace --out if it is a file. A folder that holds anything is never replaced."""

    def run(self) -> None:
        counts, profile = self._counts(), self._profile()

        from handforge.dataset import DatasetInfo
        from synth import nyu_folder, rendering
        from synth.frames import FrameSource

        out = Path(self.out or _DEFAULT_OUT[self.format])
        settings = {
            "seed": self.seed,
            "backend": self.backend,
            "sensor": self.sensor,
            "profile": profile.model_dump(),
        }
        info = DatasetInfo(True, profile.camera, "label", settings)
        make_source = partial(FrameSource, profile, self.seed, self.backend, self.sensor)
        if self.format == "nyu":
            nyu_folder.check_fits(profile, max(counts.values()))
            rendering.render_folder(make_source, counts, info, out, self.workers)
        else:
            rendering.render_file(make_source, counts, info, out, self.overwrite, self.workers)
        written = " and ".join(f"{count:,} {split}" for split, count in counts.items())
        print(f"{out}: {written} frames", file=sys.stderr)

    def _counts(self) -> dict[str, int]:
        for flag, count, least in (("--n", self.n, 1), ("--test", self.test, 0)):
            if not least <= count <= MAX_FRAMES:
                raise HandforgeError(f"{flag} must be from {least} to {MAX_FRAMES:,}, not {count}.")
        return {"train": self.n} | ({"test": self.test} if self.test else {})

    def _profile(self) -> "Profile":
        from synth import cameras
        from synth.profile import load_profile

        profile = load_profile(self.profile)
        if self.hand:
            profile = profile.changed({"hand": {"left_share": _LEFT_SHARE[self.hand]}})
        if self.camera:
            profile = cameras.with_preset(profile, self.camera)
        if self.intrinsics:
            profile = cameras.with_intrinsics(profile, self.intrinsics, self.frame_size)
        elif self.frame_size:
            raise HandforgeError("--frame-size needs that size's --intrinsics FX FY CX CY.")
        cameras.check_camera(profile.camera)
        return profile


if __name__ == "__main__":
    main(Render)

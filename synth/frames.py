"""From frame indices to labelled depth: scene, back end, sensor, crop."""

from pathlib import Path

import numpy as np

from handforge import crop
from handforge.joints import SCORED_MARKERS
from synth.backends import BackendName, open_backend
from synth.profile import Profile
from synth.rig import Rig
from synth.scenes import Scenes, SceneSampler
from synth.sensor import DepthSensor, Grid

FRAMES_PER_TASK = 32


class FrameSource:
    """Renders any frames of one seed and profile. Use one for each thread."""

    def __init__(
        self,
        profile: Profile,
        seed: int = 0,
        backend: BackendName = "raster",
        sensor: bool = True,
        rig: Rig | None = None,
        rgb: bool = False,
        backgrounds: Path | None = None,
    ) -> None:
        self.camera = profile.camera
        self.sampler = SceneSampler(profile, seed, rig)
        self._sensor = DepthSensor(profile, seed, sensor)
        self._backend = open_backend(backend)

    def __call__(self, frames: np.ndarray) -> dict[str, np.ndarray]:
        """The data set file's columns for these frame indices."""
        return self.columns(self.sampler.sample(frames))

    def columns(self, scenes: Scenes, center: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """The file's columns for `scenes`, cropped around `center` (N, 3) or the label centre."""
        markers = self.camera.to_uvd(scenes.markers)
        center = crop.label_center(markers) if center is None else center
        far_mm = center[:, 2] * 10 + crop.DEPTH_REACH_MM
        samples = self._read(scenes, Grid(*crop.sample_grid(center, self.camera), center, far_mm))
        return {
            "image": crop.scale_depth(samples, center)[..., None],
            "label": crop.to_label(markers[:, SCORED_MARKERS], center, self.camera).astype("f4"),
            "center": center,
            "frame": scenes.frames,
            "left": scenes.left,
            "joints21": self.camera.to_uvd(scenes.joints).astype("f4"),
            "pose": scenes.poses.astype("f4"),
        }

    def whole_frames(self, scenes: Scenes) -> np.ndarray:
        """Depth (N, height, width) in mm, 0 for no reading."""
        count = len(scenes.frames)
        columns = np.tile(np.arange(self.camera.width), (count, 1))
        rows = np.tile(np.arange(self.camera.height), (count, 1))
        center = crop.label_center(self.camera.to_uvd(scenes.markers))
        return self._read(scenes, Grid(columns, rows, center, np.full(count, 10_000.0)))

    def _read(self, scenes: Scenes, grid: Grid) -> np.ndarray:
        grid = Grid(*map(np.ascontiguousarray, grid))
        views = self._sensor.views(grid)
        clean = self._backend.render(scenes, views).depth
        return self._sensor.read(scenes.frames, clean, views, grid)

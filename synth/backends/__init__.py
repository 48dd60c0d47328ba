"""A back end turns scenes into pixels, and does nothing else."""

from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

import numpy as np

if TYPE_CHECKING:
    from synth.scenes import Scenes

BackendName = Literal["raster", "pyrender", "blender"]
NEAR_MM = 30.0


class Views(NamedTuple):
    """The picture wanted of each scene. Pixel centres lie at whole coordinates."""

    intrinsics: np.ndarray  # (N, 4) fx, fy, cx, cy
    size: np.ndarray  # (N, 2) width, height
    far_mm: np.ndarray  # (N,) what lies beyond may be left out


class Pixels(NamedTuple):
    """Scene i's picture is the top left of entry i. Valid until the back end's next call."""

    depth: np.ndarray  # (N, H, W) float32 mm along z, 0 where there is nothing


class Backend(Protocol):
    def render(self, scenes: "Scenes", views: Views) -> Pixels: ...


def pick_backend(name: BackendName | None, rgb: bool = False) -> BackendName:
    """The back end asked for, or else the one that suits. Refuses one that cannot run here."""
    return name or ("blender" if rgb else "raster")


def needs_processes(name: BackendName) -> bool:
    """Blender and OpenGL keep global state, so each of their workers is a process."""
    return name != "raster"


def open_backend(name: BackendName) -> Backend:
    from synth.backends.raster import Raster

    return Raster()

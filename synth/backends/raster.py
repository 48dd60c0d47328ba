"""The default back end: a scanline rasteriser that needs no OpenGL."""

import math
from typing import Any

import numpy as np

from synth.backends import NEAR_MM, Pixels, Views
from synth.compiled import kernel
from synth.scenes import Scenes


class Raster:
    def __init__(self) -> None:
        self._buffer = np.empty(0, np.float32)

    def render(self, scenes: Scenes, views: Views) -> Pixels:
        width, height = views.size.max(0)
        pixels = len(views.size) * height * width
        if len(self._buffer) < pixels:  # kept, since touching new pages costs as much as drawing
            self._buffer = np.empty(pixels * 5 // 4, np.float32)
        depth = self._buffer[:pixels].reshape(-1, height, width)
        _draw_all(scenes.vertices, scenes.faces, scenes.left, views, depth)
        return Pixels(depth)


@kernel
def visible_faces(
    screen: np.ndarray, faces: np.ndarray, mirrored: bool, width: int, height: int
) -> tuple[np.ndarray, np.ndarray]:
    """The face (H, W) that each pixel shows, -1 for none, and 1/z. `screen` is from `project`."""
    nearness, owners = np.zeros((height, width), np.float32), np.full((height, width), -1, np.int32)
    _draw(screen, faces, -1.0 if mirrored else 1.0, 0.0, width, height, nearness, owners)
    return owners, nearness


@kernel
def _draw_all(
    vertices: np.ndarray, faces: np.ndarray, mirrored: np.ndarray, views: Views, depth: np.ndarray
) -> None:
    for i in range(len(vertices)):
        width, height = views.size[i]
        screen = project(vertices[i], views.intrinsics[i])
        # Holds 1/z while drawing: that is linear across a triangle, and 0 is infinitely far.
        nearness = depth[i]
        for row in range(height):
            line = nearness[row]
            for column in range(width):
                line[column] = 0
        facing = -1.0 if mirrored[i] else 1.0
        _draw(screen, faces, facing, 1 / views.far_mm[i], width, height, nearness, None)
        for row in range(height):
            line = nearness[row]
            for column in range(width):
                line[column] = np.float32(1) / line[column] if line[column] > 0 else np.float32(0)


@kernel
def project(vertices: np.ndarray, intrinsics: np.ndarray) -> np.ndarray:
    """(V, 3) of u, v and 1/z."""
    fx, fy, cx, cy = intrinsics
    screen = np.empty((len(vertices), 3))
    for i in range(len(vertices)):
        nearness = 1.0 / max(vertices[i, 2], 1.0)
        screen[i, 0] = cx + fx * vertices[i, 0] * nearness
        screen[i, 1] = cy - fy * vertices[i, 1] * nearness
        screen[i, 2] = nearness
    return screen


@kernel
def _draw(
    screen: np.ndarray,
    faces: np.ndarray,
    facing: float,
    least_nearness: float,
    width: int,
    height: int,
    nearness: np.ndarray,
    owners: Any,
) -> None:
    for face in range(len(faces)):
        a, b, c = np.uint32(faces[face, 0]), np.uint32(faces[face, 1]), np.uint32(faces[face, 2])
        x0, y0, w0 = screen[a, 0], screen[a, 1], screen[a, 2]
        x1, y1, w1 = screen[b, 0], screen[b, 1], screen[b, 2]
        x2, y2, w2 = screen[c, 0], screen[c, 1], screen[c, 2]
        area = (x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0)
        if area * facing >= 0 or not least_nearness < max(w0, w1, w2) < 1 / NEAR_MM:
            continue
        top, bottom = max(math.ceil(min(y0, y1, y2)), 0), min(math.ceil(max(y0, y1, y2)), height)
        if top >= bottom or max(x0, x1, x2) < 0 or min(x0, x1, x2) >= width:
            continue
        per_column = ((w1 - w0) * (y2 - y0) - (w2 - w0) * (y1 - y0)) / area
        per_row = ((w2 - w0) * (x1 - x0) - (w1 - w0) * (x2 - x0)) / area
        at_origin = w0 - per_column * x0 - per_row * y0
        # Every edge is walked from its upper end, so two faces agree on the edge they share.
        if y0 > y1:
            x0, y0, x1, y1 = x1, y1, x0, y0
        if y1 > y2:
            x1, y1, x2, y2 = x2, y2, x1, y1
        if y0 > y1:
            x0, y0, x1, y1 = x1, y1, x0, y0
        long, upper, lower = (x2 - x0) / (y2 - y0), (x1 - x0) / (y1 - y0), (x2 - x1) / (y2 - y1)
        for row in range(top, bottom):
            one = x0 + long * (row - y0)
            other = x0 + upper * (row - y0) if row < y1 else x1 + lower * (row - y1)
            first = max(math.ceil(min(one, other)), 0)
            last = max(min(math.ceil(max(one, other)), width), 0)
            at_row, line = at_origin + per_row * row, np.uint32(row)
            for column in range(np.uint32(first), np.uint32(last)):
                value = np.float32(at_row + per_column * column)
                if owners is not None:  # noqa: SIM102 (alone, Numba compiles this test away)
                    if value > nearness[line, column]:
                        owners[line, column] = face
                nearness[line, column] = max(nearness[line, column], value)

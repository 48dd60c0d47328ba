"""What a depth sensor makes of a clean picture.

A pixel's reading depends on the clean depth near it and on hashes of its place in the frame. So
only the pixels that a crop shows need be computed, and they equal those of the whole frame.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from handforge.camera import Camera
from synth.backends import Views
from synth.compiled import (
    SENSOR_STREAM,
    chance,
    choose,
    inlined,
    kernel,
    random_bits,
    scramble,
    stream,
    uniform,
    within,
)
from synth.profile import Profile

_EDGE_MM = 18.0  # a larger step between neighbours parts two surfaces
_FAR = 1e6  # stands for nothing, in mm
_SHADOW_CASTER_MM = 200.0  # what is further in front of the centre casts no longer a shadow
_RIM_MM = 1.5  # how far an edge may curl away from its surface
_HOLE_PATCHES = 2.5


class Grid(NamedTuple):
    """The frame pixels to read in each of N scenes."""

    columns: np.ndarray  # (N, C), rising
    rows: np.ndarray  # (N, R), rising
    center: np.ndarray  # (N, 3) the hand's, as the file stores it
    far_mm: np.ndarray  # (N,) readings beyond are of no interest


class DepthSensor:
    def __init__(self, profile: Profile, seed: int, enabled: bool = True) -> None:
        self._camera: Camera = profile.camera
        self._seed, self._enabled = seed, enabled
        used = [sensor for sensor in profile.sensors.values() if sensor.weight]
        self._sensors = np.array([sensor.record() for sensor in used])
        self._weights = np.array([sensor.weight for sensor in used])
        self._baseline_mm = max(sensor.baseline_mm for sensor in used) * enabled
        reach = max(max(sensor.block_px) / 2 + max(sensor.window_px) for sensor in used)
        self._margin = enabled * math.ceil(reach + 2)

    def views(self, grid: Grid) -> Views:
        """The clean pictures that `read` needs: the grid, and whatever can reach into it."""
        camera = self._camera
        nearest = np.maximum(grid.center[:, 2] * 10 - _SHADOW_CASTER_MM, 100)
        shadow = camera.fx * self._baseline_mm * (1 / nearest - 1 / grid.far_mm)
        first = np.stack([grid.columns[:, 0] - np.ceil(shadow), grid.rows[:, 0]], 1) - self._margin
        last = np.stack([grid.columns[:, -1], grid.rows[:, -1]], 1) + self._margin
        intrinsics = np.empty((len(first), 4))
        intrinsics[:, :2], intrinsics[:, 2:] = (
            (camera.fx, camera.fy),
            (camera.cx, camera.cy) - first,
        )
        return Views(intrinsics, (last - first + 1).astype(np.int64), grid.far_mm + 4 * _EDGE_MM)

    def read(self, frames: np.ndarray, clean: np.ndarray, views: Views, grid: Grid) -> np.ndarray:
        """Readings (N, R, C) in mm, 0 for none, from `clean` pictures of `views(grid)`."""
        camera = self._camera
        first = np.rint((camera.cx, camera.cy) - views.intrinsics[:, 2:]).astype(np.int64)
        readings = np.zeros((len(frames), grid.rows.shape[1], grid.columns.shape[1]), np.float32)
        frame = camera.width, camera.height
        if self._enabled:
            sensors = self._seed, frames, self._sensors, self._weights
            _read_all(*sensors, camera.fx, frame, clean, first, views.size, grid, readings)
        else:
            _copy_all(frame, clean, first, grid, readings)
        return readings


@kernel
def _copy_all(
    frame: tuple[int, int], clean: np.ndarray, first: np.ndarray, grid: Grid, readings: np.ndarray
) -> None:
    for i in range(len(readings)):
        for r, v in enumerate(grid.rows[i]):
            for c, u in enumerate(grid.columns[i]):
                if 0 <= u < frame[0] and 0 <= v < frame[1]:
                    readings[i, r, c] = clean[i, v - first[i, 1], u - first[i, 0]]


@kernel
def _read_all(
    seed: int,
    frames: np.ndarray,
    sensors: np.ndarray,
    weights: np.ndarray,
    focal: float,
    frame: tuple[int, int],
    clean: np.ndarray,
    first: np.ndarray,
    size: np.ndarray,
    grid: Grid,
    readings: np.ndarray,
) -> None:
    for i in range(len(frames)):
        state = stream(seed, frames[i], SENSOR_STREAM)
        sensor = sensors[choose(state, weights)]
        block, patch = within(state, sensor.block_px), within(state, sensor.patch_px)
        # Outside the box nothing is read, as when a frame was stored as a crop.
        reach, middle = _FAR, grid.center[i] * np.array([1.0, 1.0, 10.0])
        if chance(state, sensor.box_share):
            reach = within(state, sensor.box_mm) / 2
        reach_px = reach * focal / middle[2]
        shift = 0.3 * min(reach_px, 200.0)
        columns = _axis(state, grid.columns[i], frame[0], middle[1], reach_px, shift, block, patch)
        rows = _axis(state, grid.rows[i], frame[1], middle[0], reach_px, shift, block, patch)
        far = min(grid.far_mm[i] + _EDGE_MM, middle[2] + reach)
        nearest = max(middle[2] - _SHADOW_CASTER_MM, 100.0)
        _read(
            state,
            sensor,
            focal,
            clean[i],
            first[i],
            size[i],
            columns,
            rows,
            nearest,
            far,
            readings[i],
        )


@kernel
def _axis(
    state: np.ndarray,
    pixels: np.ndarray,
    size: int,
    middle: float,
    reach: float,
    shift: float,
    block: float,
    patch: float,
) -> np.ndarray:
    """Per pixel (P, 4): whether it is read, the pixel that it shows, its patch, its hole patch."""
    phase = uniform(state, 0.0, 64.0)
    middle += uniform(state, -shift, shift)
    axis = np.empty((len(pixels), 4), np.int64)
    for at, pixel in enumerate(pixels):
        shown = math.floor((math.floor((pixel + phase) / block) + 0.5) * block - phase + 0.5)
        axis[at, 0] = 0 <= pixel < size and abs(pixel - middle) < reach
        axis[at, 1] = shown
        axis[at, 2] = math.floor((shown + phase) / patch)
        axis[at, 3] = math.floor((shown + phase) / (patch * _HOLE_PATCHES))
    return axis


@inlined
def _hash(key: np.uint64, column: int, row: int) -> np.uint64:
    return scramble(key + np.uint64(column) + (np.uint64(row) << np.uint64(24)))


@inlined
def _byte(bits: np.uint64, index: int) -> float:
    """One of the eight uniform numbers in (0, 1) that a hash holds."""
    return (np.int64((bits >> np.uint64(8 * index)) & np.uint64(255)) + 0.5) * (1 / 256)


@inlined
def _depth(clean: np.ndarray, column: int, row: int) -> float:
    z = clean[np.uint32(row), np.uint32(column)]
    return z if z > 0 else _FAR


@kernel
def _read(
    state: np.ndarray,
    sensor: Any,
    focal: float,
    clean: np.ndarray,
    first: np.ndarray,
    size: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    nearest: float,
    far: float,
    readings: np.ndarray,
) -> None:
    ragged, fatten = within(state, sensor.ragged_px), within(state, sensor.fatten_px)
    radius = int(within(state, sensor.window_px) + 0.5)
    steepest = (
        radius * math.tan(math.radians(min(within(state, sensor.steepest_deg), 89.9))) / focal
    )
    thin_loss, holes = within(state, sensor.thin_loss), within(state, sensor.hole_share)
    flying = within(state, sensor.flying_share)
    patch_noise, pixel_noise = within(state, sensor.patch_noise), within(state, sensor.pixel_noise)
    patch_key, hole_key, pixel_key = random_bits(state), random_bits(state), random_bits(state)
    parallax, step = focal * sensor.baseline_mm, sensor.disparity_step_px
    votes_per_px = 4.5 / (radius + 0.5)
    occupied, lit_until = _occupied(clean, size, far + _EDGE_MM), np.empty(size[0], np.float32)
    for r in range(len(rows)):
        y = rows[r, 1] - first[1]
        start, stop = size[0], 0
        for other in range(y - radius, y + radius + 1):
            start, stop = min(start, occupied[other, 0]), max(stop, occupied[other, 1])
        if not rows[r, 0] or start >= stop:
            continue
        start, stop = max(start - radius, 0), min(stop + radius, size[0])
        _cast_shadows(clean[y], start, stop, first[0], parallax, nearest, lit_until)
        for c in range(len(columns)):
            x = columns[c, 1] - first[0]
            if not (columns[c, 0] and start <= x < stop):
                continue
            taps = _taps(clean, x, y, radius)
            front, back = min(taps), max(taps)
            if front > far:
                continue
            bits = _hash(patch_key, columns[c, 2], rows[r, 2])
            hole = _hash(hole_key, columns[c, 3], rows[r, 3])
            z, at_edge = taps[0], back > front + _EDGE_MM
            if at_edge:
                if _is_steep(taps, steepest * z * (0.5 + _byte(bits, 3))):
                    continue
                # Like block matching, the window takes the near surface if it sees enough of it.
                inset = ragged * (_byte(bits, 0) + _byte(hole, 3) - 1) * 2 - fatten
                needed = min(4.5 + votes_per_px * inset, 8.5)
                z = _winning_surface(taps, front, 8.5 if _byte(hole, 4) < thin_loss else needed)
            if z > far or first[0] + x + parallax / z < lit_until[x] - 1.5:
                continue
            if _byte(hole, 0) + (_byte(hole, 1) - 0.5) / 256 < holes and _byte(bits, 5) < 0.8:
                continue

            grain = _hash(pixel_key, columns[c, 1], rows[r, 1])
            if at_edge and _byte(grain, 2) < flying:
                z += _byte(grain, 3) * 3 * _EDGE_MM
            noise = patch_noise * (_byte(bits, 6) + _byte(hole, 2) - 1)
            noise += pixel_noise * (_byte(grain, 0) + _byte(grain, 1) - 1)
            # Axial noise after Nguyen, Izadi and Lovell 2012; two uniforms have variance 1/6.
            z += noise * math.sqrt(6) * (1.2 + 1.9 * (z * 0.001 - 0.4) ** 2)
            if parallax * step > 0:
                z = parallax / (max(np.rint(parallax / (z * step)), 1) * step)
            readings[r, c] = np.rint(z)


@inlined
def _taps(clean: np.ndarray, x: int, y: int, radius: int) -> tuple:
    """Depth at a pixel, then at four opposite pairs on a ring around it."""
    slant = (radius * 7 + 5) // 10
    return (
        _depth(clean, x, y),
        _depth(clean, x - radius, y),
        _depth(clean, x + radius, y),
        _depth(clean, x, y - radius),
        _depth(clean, x, y + radius),
        _depth(clean, x - slant, y - slant),
        _depth(clean, x + slant, y + slant),
        _depth(clean, x - slant, y + slant),
        _depth(clean, x + slant, y - slant),
    )


@kernel
def _is_steep(taps: tuple, rise_mm: float) -> bool:
    """Whether one surface runs through the whole window, rising by more than `rise_mm` a side."""
    for pair in (1, 3):
        before, after = taps[0] - taps[pair], taps[pair + 1] - taps[0]
        least, most = min(abs(before), abs(after)), max(abs(before), abs(after))
        if before * after > 0 and rise_mm < least and most < 2.5 * _EDGE_MM:
            return True
    return False


@kernel
def _winning_surface(taps: tuple, front: float, needed: float) -> float:
    """The front surface's depth if it has the `needed` taps, or else that of the one behind."""
    votes, total, behind = 0, 0.0, _FAR
    for z in taps:
        near = z <= front + _EDGE_MM
        votes, total = votes + near, total + (z if near else 0.0)
        behind = min(behind, _FAR if near else z)
    if votes >= needed:
        return min(taps[0], total / votes + _RIM_MM)
    for z in taps:
        votes += behind <= z <= behind + _EDGE_MM
    if votes < needed:
        return _FAR
    return max(taps[0], behind) if taps[0] <= behind + _EDGE_MM else behind


@kernel
def _occupied(clean: np.ndarray, size: np.ndarray, far: float) -> np.ndarray:
    """Per row (H, 2), the span of columns that hold anything nearer than `far`."""
    spans, limit = np.empty((size[1], 2), np.int64), np.float32(far)
    for row in range(size[1]):
        line, width = clean[row], np.int32(size[0])
        start, stop = width, np.int32(0)
        for column in range(size[0]):
            there = (line[column] > 0) & (line[column] < limit)
            start = min(start, np.int32(column) if there else width)
            stop = max(stop, np.int32(column + 1) if there else np.int32(0))
        spans[row, 0], spans[row, 1] = start, stop
    return spans


@inlined
def _cast_shadows(
    line: np.ndarray,
    start: int,
    stop: int,
    first_column: int,
    parallax: float,
    nearest: float,
    lit_until: np.ndarray,
) -> None:
    """The furthest projector column that surfaces to the left of each pixel have taken."""
    taken = -_FAR
    for column in range(np.uint32(start), np.uint32(stop)):
        lit_until[column] = taken
        if line[column] > 0:
            taken = max(
                taken, first_column + np.int64(column) + parallax / max(line[column], nearest)
            )

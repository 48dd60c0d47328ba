"""Finds and reads background photographs and panoramas."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from handforge.errors import HandforgeError
from synth.backends import is_installed
from synth.backends.bpy_module import silenced, start_bpy
from synth.colour.looks import GAMMA

_HDR = (".exr", ".hdr")
_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".bmp", ".gif", ".tif", ".tiff", ".tga"),
    *(".ppm", ".pgm", ".pnm", *_HDR),
)
_PHOTO_PX, _PANORAMA_PX = 512, 2048
_BEHIND_ALPHA = (128, 128, 128, 255)


def find_photos(folder: Path) -> list[Path]:
    """Every picture in or below `folder`, in a fixed order. Refuses any that does not open."""
    if not folder.is_dir():
        raise HandforgeError(f"--backgrounds {folder} is no folder. Give a folder of pictures.")
    paths = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and path.is_file()
    )
    if not paths:
        raise HandforgeError(f"{folder} holds no pictures. Add some: {' '.join(_SUFFIXES)}")
    for path in paths:
        if path.suffix.lower() in _HDR:
            start_bpy()
        else:
            with _opened(path):
                pass
    return paths


def shipped_panoramas() -> list[Path]:
    """The CC0 panoramas that come with bpy, or none without it."""
    if not is_installed("blender"):
        return []
    return sorted(Path(start_bpy().utils.system_resource("DATAFILES")).glob("*/world/*.exr"))


def is_panorama(width: int, height: int) -> bool:
    return width == 2 * height


@lru_cache(48)
def read_photo(path: Path) -> Image.Image:
    """An upright RGB picture, no larger than backgrounds need."""
    if path.suffix.lower() in _HDR:
        return _read_hdr(path)
    with _opened(path) as picture:
        panorama = is_panorama(*picture.size)
        picture.draft(None, (_PANORAMA_PX, 1) if panorama else (_PHOTO_PX // 2, _PHOTO_PX // 2))
        picture = ImageOps.exif_transpose(picture)
        if picture.mode.startswith(("I", "F")):  # Pillow would clip deep greys, not scale them
            levels = np.nan_to_num(np.asarray(picture, np.float32)).clip(0)
            picture = Image.fromarray((levels * 255 / max(levels.max(), 1e-9)).astype(np.uint8))
        picture = picture.convert("RGBA")
        limit = _PANORAMA_PX if panorama else _PHOTO_PX
        picture.thumbnail((limit, limit))
        ground = Image.new("RGBA", picture.size, _BEHIND_ALPHA)
        return Image.alpha_composite(ground, picture).convert("RGB")


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as picture:
            yield picture
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise _unreadable(path, error) from error


def _read_hdr(path: Path) -> Image.Image:
    """Exposed for its middle brightness, as a camera would."""
    images = start_bpy().data.images
    with silenced():
        image = images.load(str(path.resolve()))
        width, height = image.size
    try:
        if not width:
            raise _unreadable(path, "Blender cannot decode it")
        if width > _PANORAMA_PX:
            width, height = _PANORAMA_PX, max(height * _PANORAMA_PX // width, 1)
            image.scale(width, height)
        pixels = np.empty((height, width, image.channels), np.float32)
        image.pixels.foreach_get(pixels.ravel())
    finally:
        images.remove(image)
    light = np.nan_to_num(pixels[::-1, :, :3]).clip(0, 1e9)
    light *= 0.25 / max(np.median(light[::4, ::4]), 1e-9)
    return Image.fromarray(((light / (1 + light)) ** (1 / GAMMA) * 255).astype(np.uint8))


def _unreadable(path: Path, cause: object) -> HandforgeError:
    return HandforgeError(f"cannot read the background {path} ({cause}). Replace or remove it.")

"""Starts Blender as a Python module, and keeps it off the terminal."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from handforge.errors import HandforgeError, require

DEBIAN_PACKAGES = "libgl1 libsm6 libxfixes3 libxi6 libxkbcommon0 libxrender1"


@cache
def start_bpy() -> Any:
    own_path = list(sys.path)
    try:
        with silenced():
            bpy = require("bpy", "blender")
    except ImportError as error:
        raise HandforgeError(
            f"Blender cannot start: {error}. On Debian or Ubuntu, run: "
            f"sudo apt-get install {DEBIAN_PACKAGES}"
        ) from error
    # Blender puts its scripts first, where they would hide bpy itself from our worker processes.
    sys.path[:] = own_path + [entry for entry in sys.path if entry not in own_path]
    return bpy


@contextmanager
def silenced() -> Iterator[None]:
    """Drop what is written to standard output, where Blender reports every step from C."""
    sys.stdout.flush()
    terminal, nowhere = os.dup(1), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    try:
        yield
    finally:
        os.dup2(terminal, 1)
        os.close(terminal)
        os.close(nowhere)

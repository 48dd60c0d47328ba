"""One array from a MATLAB file of any version."""

import io
import shutil
from typing import IO

import numpy as np

from handforge.hdf5 import check_written, open_hdf5

_HDF5_VERSION = 2  # how SciPy numbers MATLAB's 7.3


def read_mat(file: IO[bytes], name: str, most_values: int) -> np.ndarray:
    """Damage shows as errors of many types, which the caller words."""
    from scipy.io import loadmat, matlab, whosmat

    if matlab.matfile_version(file)[0] == _HDF5_VERSION:
        # HDF5 jumps about, and each jump back in a zip's member would unpack it anew.
        with open_hdf5(file if isinstance(file, io.BufferedReader) else _whole(file)) as hdf5:
            array = hdf5.get(name)
            _check_size(name, getattr(array, "shape", None), most_values)
            check_written(array)
            return array[()].T  # MATLAB stores the first axis fastest
    _check_size(name, {key: shape for key, shape, _ in whosmat(file)}.get(name), most_values)
    return loadmat(file, variable_names=[name])[name]


def _whole(file: IO[bytes]) -> io.BytesIO:
    file.seek(0)
    shutil.copyfileobj(file, copy := io.BytesIO())
    return copy


def _check_size(name: str, shape: tuple[int, ...] | None, most_values: int) -> None:
    if shape is None:
        raise ValueError(f"it has no array called {name}")
    if np.prod(shape, dtype=float) > most_values:
        raise ValueError(f"{name} claims shape {shape}, over {most_values:,} values")

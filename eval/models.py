"""Loads a pose model in any of its forms, without running code from the file."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eval import seen
from handforge.dataset import REQUIRED
from handforge.errors import HandforgeError, require
from handforge.joints import JOINTS
from handforge.model_io import output_to_label
from handforge.parallel import usable_cores
from handforge.runtime import PRETRAINED_POSE, LiteModel

Network = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class PoseModel:
    name: str
    network: Network
    unit: str
    """mm, or px for a model that gives no depth."""
    record: seen.Record | None

    def labels(self, crops: np.ndarray) -> np.ndarray:
        """Crops (N, 128, 128, 1) to labels (N, 42). A depth that the model lacks is the crop's."""
        given = np.asarray(self.network(crops)).reshape(len(crops), JOINTS, -1)
        outputs = np.zeros((len(crops), JOINTS, 3))
        outputs[..., : given.shape[-1]] = given
        return output_to_label(outputs.reshape(len(crops), -1))


def load_model(name: str | Path) -> PoseModel:
    """A run folder, a .keras, .tflite or .onnx file, or the word `pretrained`."""
    path = PRETRAINED_POSE if name == "pretrained" else Path(name)
    path = path / "model.keras" if path.is_dir() else path
    loaders = {".keras": _load_keras, ".tflite": _load_lite, ".onnx": _load_onnx}
    if not path.is_file() or path.suffix not in loaders:
        problem = "is of no known kind" if path.is_file() else "does not exist"
        raise HandforgeError(
            f"the model {path} {problem}. Give a folder of train.pose, a .keras, .tflite or .onnx "
            "file, or the word pretrained."
        )
    record = seen.read(path)
    try:
        network = loaders[path.suffix](path)
        width = np.size(network(np.ones((1, *REQUIRED["image"]), np.float32)))
        if width not in (2 * JOINTS, 3 * JOINTS):
            raise ValueError(f"it gives {width} numbers a crop, not 42 or 28")
    except HandforgeError:
        raise
    # Each of the three runtimes has errors of its own.
    except Exception as error:
        reason = str(error).strip().partition("\n")[0][:200]
        raise HandforgeError(
            f"{path} is damaged, or is no pose model for 128x128 crops ({reason}). "
            "Make one with train.pose or train.export."
        ) from error
    in_pixels = width == 2 * JOINTS or (record is not None and record.scored_in == "pixels")
    return PoseModel(str(name), network, "px" if in_pixels else "mm", record)


def _load_keras(path: Path) -> Network:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    tensorflow = require("tensorflow", "train")
    model = require("keras", "train").saving.load_model(path, compile=False, safe_mode=True)
    # Traced once for every batch size, which Keras's own predict would not be.
    crops = tensorflow.TensorSpec((None, *REQUIRED["image"]))
    function = tensorflow.function(lambda batch: model(batch, training=False), autograph=False)
    traced = function.get_concrete_function(crops)
    return lambda batch: traced(tensorflow.constant(batch))


def _load_lite(path: Path) -> Network:
    return LiteModel(path, usable_cores())


def _load_onnx(path: Path) -> Network:
    session = require("onnxruntime", "onnx").InferenceSession(str(path))
    (crops,) = session.get_inputs()
    return lambda batch: session.run(None, {crops.name: batch})[0]

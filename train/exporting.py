"""Writes a trained model's exported files, and checks each against the model."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from eval import seen
from handforge.dataset import Dataset
from handforge.errors import HandforgeError, require
from handforge.joints import JOINTS
from handforge.model_io import UNIT_MM
from handforge.output import whole_output
from handforge.runtime import LiteModel
from train.batches import Mix
from train.export import Export
from train.presets import DEFAULT_PRESET, PRESETS
from train.run_folder import REPORT, read_report
from train.sources import FileSource, Source
from train.trained import Trained

FILES = {"float": "model.tflite", "int8": "model.int8.tflite", "onnx": "model.onnx"}
_CALIBRATION_FRAMES, _CHECK_FRAMES = 192, 64


def export(command: Export) -> dict[str, Any]:
    trained = Trained.find(command.model)
    folder = _folder(command, trained)
    if "onnx" in command.formats:
        require("onnxruntime", "onnx")
    files: dict[str, Any] = {}
    with ExitStack() as outputs:
        scratch = {
            kind: outputs.enter_context(whole_output(folder / FILES[kind], command.overwrite))
            for kind in dict.fromkeys(command.formats)
        }
        check, calibration = np.split(_crops(command.calibrate, trained), [_CHECK_FRAMES])
        from train import convert
        from train.prior_net import with_background_at_zero

        model = trained.load()
        expected = model.predict_on_batch(check)
        writers: dict[str, Callable[[Any], bytes]] = {
            "float": convert.to_litert,
            "int8": lambda model: convert.to_litert_int8(
                with_background_at_zero(model), calibration
            ),
            "onnx": convert.to_onnx,
        }
        for kind, path in scratch.items():
            path.write_bytes(writers[kind](model))
            seen.stamp(path, trained.record)
            moved = (_predict(path, check) - expected).reshape(len(check), JOINTS, -1)
            files[kind] = {
                "path": str(folder / path.name),
                "bytes": path.stat().st_size,
                "moved_mm": float(np.linalg.norm(moved, axis=-1).mean() * UNIT_MM),
            }
    return files


def _folder(command: Export, trained: Trained) -> Path:
    run = trained.path.parent
    # Files left in a run that then trains on would pass for its final model.
    if not command.out and not ((run / REPORT).is_file() and read_report(run)["finished"]):
        raise HandforgeError(f"{command.model} is no finished run. Name a folder with --out.")
    return command.out or run


def _crops(source_name: str, trained: Trained) -> np.ndarray:
    """Training crops, augmented as the model's were."""
    ranges = PRESETS.get(trained.record.preset, PRESETS[DEFAULT_PRESET]).ranges
    with ExitStack() as stack:
        source: Source
        if source_name == "live":
            from train.live import LiveSource

            source = LiveSource(None, seed=0)
        else:
            source = FileSource([stack.enter_context(Dataset(source_name))], 0, validate=False)
        batches = stack.enter_context(closing(Mix([(source, _CHECK_FRAMES)], ranges, 0).batches()))
        count = 1 + _CALIBRATION_FRAMES // _CHECK_FRAMES
        return np.concatenate([next(batches)[0] for _ in range(count)])


def _predict(path: Path, crops: np.ndarray) -> np.ndarray:
    if path.suffix == ".onnx":
        return require("onnxruntime", "onnx").InferenceSession(path).run(None, {"crops": crops})[0]
    return LiteModel(path)(crops)

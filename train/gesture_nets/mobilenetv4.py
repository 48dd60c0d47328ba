"""MobileNetV4-Conv-Small (Qin et al. 2024): two plain stages, then two of inverted bottlenecks."""

from typing import Any

from train.backend import keras
from train.gesture_nets.checkpoint import Checkpoint, activation, layer_name

layers = keras.layers
CLASSIFIER = "classifier"
_BLOCKS = (2, 2, 6, 6, 1)


def features(x: Any, checkpoint: Checkpoint, stages: int | None) -> Any:
    x = _unit(x, checkpoint, "conv_stem", "bn1", stride=2)
    for stage, blocks in enumerate(_BLOCKS[:stages]):
        for block in range(blocks):
            stride = 2 if block == 0 and stage < 4 else 1
            x = _block(x, checkpoint, f"blocks.{stage}.{block}", stride)
    if stages is not None:
        return x
    x = layers.GlobalAveragePooling2D(keepdims=True, name="average_map")(x)
    return _unit(x, checkpoint, "conv_head", "norm_head")


def _block(x: Any, checkpoint: Checkpoint, name: str, stride: int) -> Any:
    if f"{name}.conv" in checkpoint:
        return _unit(x, checkpoint, f"{name}.conv", f"{name}.bn1", stride)
    y = x
    for part in ("dw_start", "pw_exp", "dw_mid", "pw_proj"):
        if f"{name}.{part}.conv" in checkpoint:
            y = checkpoint.conv(y, f"{name}.{part}.conv", stride if part == "dw_mid" else 1)
            y = checkpoint.norm(y, f"{name}.{part}.bn")
            y = activation(y, f"{name}.{part}") if part in ("pw_exp", "dw_mid") else y
    return layers.Add(name=f"{layer_name(name)}_add")([x, y]) if x.shape == y.shape else y


def _unit(x: Any, checkpoint: Checkpoint, conv: str, norm: str, stride: int = 1) -> Any:
    return activation(checkpoint.norm(checkpoint.conv(x, conv, stride), norm), conv)

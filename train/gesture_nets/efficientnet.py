"""EfficientNet-B0 (Tan and Le 2019): a stem and seven stages of inverted residual blocks."""

from typing import Any

from train.backend import keras
from train.gesture_nets.checkpoint import Checkpoint, activation, layer_name

layers = keras.layers
CLASSIFIER = "classifier"
# Each stage's blocks, and the first one's stride.
_STAGES = ((1, 1), (2, 2), (2, 2), (3, 2), (3, 1), (4, 2), (1, 1))


def features(x: Any, checkpoint: Checkpoint, stages: int | None) -> Any:
    x = _unit(x, checkpoint, "conv_stem", "bn1", stride=2)
    for stage, (blocks, stride) in enumerate(_STAGES[:stages]):
        for block in range(blocks):
            x = _block(x, checkpoint, f"blocks.{stage}.{block}", 1 if block else stride)
    return _unit(x, checkpoint, "conv_head", "bn2") if stages is None else x


def _block(x: Any, checkpoint: Checkpoint, name: str, stride: int) -> Any:
    expands = f"{name}.conv_pwl" in checkpoint
    y = _unit(x, checkpoint, f"{name}.conv_pw", f"{name}.bn1") if expands else x
    y = _unit(y, checkpoint, f"{name}.conv_dw", f"{name}.bn{1 + expands}", stride)
    y = _excited(y, checkpoint, f"{name}.se")
    y = checkpoint.conv(y, f"{name}.conv_pwl" if expands else f"{name}.conv_pw")
    y = checkpoint.norm(y, f"{name}.bn{2 + expands}")
    return layers.Add(name=f"{layer_name(name)}_add")([x, y]) if x.shape == y.shape else y


def _excited(x: Any, checkpoint: Checkpoint, name: str) -> Any:
    gain = layers.GlobalAveragePooling2D(keepdims=True, name=f"{layer_name(name)}_average")(x)
    gain = activation(checkpoint.conv(gain, f"{name}.conv_reduce"), name, "silu")
    gain = activation(checkpoint.conv(gain, f"{name}.conv_expand"), name, "sigmoid")
    return layers.Multiply(name=layer_name(name))([x, gain])


def _unit(x: Any, checkpoint: Checkpoint, conv: str, norm: str, stride: int = 1) -> Any:
    return activation(checkpoint.norm(checkpoint.conv(x, conv, stride), norm), conv, "silu")

"""Which layers keep float32 when the rest is trained in bfloat16 or exported in int8."""

from collections.abc import Mapping
from typing import Any

from train.backend import keras
from train.fused import ON_TENSORFLOW, FusedNorm, QuickDepthwise, WideDense, is_shared

# In the names of the layers for which 8 bits are too few, such as those that hold coordinates.
EXACT = "exact_"
# In the names of those that can bear bfloat16, but not int8.
UNQUANTISED = "float_"


def training_twin(
    model: keras.Model,
    mixed_precision: bool,
    freeze_norms: bool,
    changes: Mapping[str, dict[str, Any]] | None = None,
) -> keras.Model:
    """A copy to train. `copy_weights` brings the result back to the plain float32 model.

    `changes` holds entries for the configurations of layers, by their names.
    """

    def clone(operation: Any) -> Any:
        config = operation.get_config() | (changes or {}).get(operation.name, {})
        for name in config.keys() & {"kernel_initializer", "depthwise_initializer"}:
            config[name] = "zeros"  # drawing numbers only to replace them takes seconds
        if isinstance(operation, keras.Layer) and mixed_precision and EXACT not in operation.name:
            config["dtype"] = "float32" if _is_slow_in_bfloat16(operation) else "mixed_bfloat16"
        if isinstance(operation, keras.layers.BatchNormalization):
            config["trainable"] &= not freeze_norms
            # Devices that share a batch share its statistics, and so learn as one would.
            config["synchronized"] = is_shared()
            if ON_TENSORFLOW and not is_shared():
                return FusedNorm.from_config(config)
        if ON_TENSORFLOW and _is_plain_depthwise(operation):
            return QuickDepthwise.from_config(config)
        if ON_TENSORFLOW and isinstance(operation, keras.layers.Dense) and _is_wide(operation):
            return WideDense.from_config(config)
        return type(operation).from_config(config)

    twin = keras.models.clone_model(model, clone_function=clone)
    copy_weights(model, twin)
    return twin


def _is_slow_in_bfloat16(layer: keras.Layer) -> bool:
    """oneDNN has no fast bfloat16 kernel for these layers' gradients: up to 90 times slower."""
    if not (ON_TENSORFLOW and isinstance(layer, keras.layers.DepthwiseConv2D)):
        return False
    return layer.strides != (1, 1) or layer.kernel_size != (3, 3)


def _is_plain_depthwise(layer: Any) -> bool:
    return (
        isinstance(layer, keras.layers.DepthwiseConv2D)
        and (layer.depth_multiplier, layer.dilation_rate, layer.use_bias) == (1, (1, 1), False)
        and len(set(layer.kernel_size)) == 1
    )


def _is_wide(dense: keras.layers.Dense) -> bool:
    return len(dense.input.shape) == 2 and dense.use_bias and dense.count_params() > 500_000


def copy_weights(source: keras.Model, target: keras.Model) -> None:
    for layer in source.layers:
        if layer.weights:
            target.get_layer(layer.name).set_weights(layer.get_weights())

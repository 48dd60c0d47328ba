"""The network of the Keras paper and of Oberweger et al., up to its bottleneck."""

from typing import Any

from train.backend import keras
from train.precision import EXACT
from train.presets import PriorNet

layers = keras.layers
_LEAK = 0.05


def build_bottleneck(net: PriorNet, crops: Any) -> Any:
    """Crops (N, 128, 128, 1) to the prior's code (N, prior_width)."""
    # The first convolution could absorb this, so the network is still the paper's. With the
    # background at 0 it learns far sooner.
    x = layers.Rescaling(-1.0, 1.0, name=f"{EXACT}nearness")(crops)
    for index, halves in enumerate((True, True, False)):
        stride = 2 if halves and not net.max_pooling else 1
        x = layers.Conv2D(net.filters, 5, stride, name=f"conv{index}")(x)
        x = layers.LeakyReLU(_LEAK, name=f"conv{index}_leaky")(x)
        if halves and net.max_pooling:
            x = layers.MaxPooling2D(2, name=f"conv{index}_pool")(x)
    x = layers.Flatten(name="flatten")(x)
    for index, units in enumerate(net.dense):
        x = layers.Dense(units, "relu", name=f"dense{index}")(x)
    # From zero, training starts at the mean pose.
    return layers.Dense(net.prior_width, kernel_initializer="zeros", name=f"{EXACT}code")(x)

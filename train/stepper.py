"""One optimiser step after another, as fast as each Keras back end allows."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from handforge.joints import JOINTS
from train.backend import keras
from train.fused import ON_TENSORFLOW, Adam, FusedAdam

# How far the host may run ahead of an accelerator. The clock is true to this many steps.
_STEPS_IN_FLIGHT = 4


def mean_distance(truth: Any, predicted: Any) -> Any:
    """The mean joint error itself, which a few wild frames cannot dominate."""
    errors = keras.ops.reshape(predicted - truth, (-1, JOINTS, truth.shape[-1] // JOINTS))
    return keras.ops.mean(keras.ops.sqrt(keras.ops.sum(errors * errors, -1) + 1e-6), -1)


class Stepper:
    """Trains a model on any back end, waiting for each step."""

    def __init__(self, model: keras.Model, loss: Any, weight_decay: float, l2: float) -> None:
        adam = FusedAdam if ON_TENSORFLOW else Adam
        # Keras's weight decay is decoupled, so with it this is AdamW.
        optimizer = adam(0.0, beta_2=0.99, epsilon=1e-8, weight_decay=weight_decay or None)
        optimizer.l2 = l2
        optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
        optimizer.build(model.trainable_variables)
        model.compile(optimizer, loss)
        self.model = model
        self._losses: list[float] = []

    @property
    def variables(self) -> list[Any]:
        """All that a checkpoint holds. Current after `settle`."""
        weights = [weight for layer in self.model.layers for weight in layer.variables]
        return [*weights, *self.model.optimizer.variables]

    def place(self, batch: tuple[np.ndarray, np.ndarray]) -> Any:
        """Start a batch on its way to the device. Called from the threads that make batches."""
        return batch

    def step(self, batch: Any, learning_rate: float) -> None:
        self.model.optimizer.learning_rate = learning_rate
        self._losses.append(self.model.train_on_batch(*batch))

    def settle(self) -> float:
        """Finish the steps under way, and give the mean loss since the last call."""
        losses, self._losses = self._losses, []
        return float(np.mean(losses))


class JaxStepper(Stepper):
    """Keeps the state on the device and queues steps without waiting for them."""

    def __init__(self, model: keras.Model, loss: Any, weight_decay: float, l2: float) -> None:
        import jax

        super().__init__(model, loss, weight_decay, l2)
        self._jax = jax
        self._in_flight: deque[Any] = deque()
        self._state: Any = None
        optimizer = model.optimizer
        self._owners = (
            model.trainable_variables,
            model.non_trainable_variables,
            optimizer.variables,
        )
        rate_index = [v is optimizer.learning_rate for v in optimizer.variables].index(True)

        def loss_of(trainable: Any, fixed: Any, crops: Any, targets: Any) -> Any:
            outputs, fixed = model.stateless_call(trainable, fixed, crops, training=True)
            return keras.ops.mean(keras.losses.get(model.loss)(targets, outputs)), fixed

        def step(state: Any, batch: Any, learning_rate: Any) -> Any:
            trainable, fixed, moments = state
            gradient_of = jax.value_and_grad(loss_of, has_aux=True)
            (loss, fixed), gradients = gradient_of(trainable, fixed, *batch)
            moments[rate_index] = learning_rate
            trainable, moments = optimizer.stateless_apply(moments, gradients, trainable)
            return (trainable, fixed, moments), loss

        self._step = jax.jit(step, donate_argnums=0)

    def place(self, batch: tuple[np.ndarray, np.ndarray]) -> Any:
        return self._jax.block_until_ready(self._jax.device_put(batch))

    def step(self, batch: Any, learning_rate: float) -> None:
        if self._state is None:
            # Through the host, so that donating the state leaves Keras's own arrays alone.
            state = tuple([variable.numpy() for variable in group] for group in self._owners)
            self._state = self._jax.device_put(state)
        self._state, loss = self._step(self._state, batch, np.float32(learning_rate))
        loss.copy_to_host_async()
        self._in_flight.append(loss)
        if len(self._in_flight) > _STEPS_IN_FLIGHT:
            self._losses.append(float(self._in_flight.popleft()))

    def settle(self) -> float:
        self._losses += map(float, self._in_flight)
        self._in_flight.clear()
        for group, values in zip(self._owners, self._state, strict=True):
            for variable, value in zip(group, self._jax.device_get(values), strict=True):
                variable.assign(np.array(value))
        return super().settle()


def make_stepper(
    make_model: Callable[[], keras.Model], loss: Any, weight_decay: float, l2: float = 0.0
) -> Stepper:
    stepper = JaxStepper if keras.backend.backend() == "jax" else Stepper
    return stepper(make_model(), loss, weight_decay, l2)

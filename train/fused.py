"""Faster forms of Keras's Adam and of some layers, for TensorFlow on a CPU.

Keras spells Adam and batch normalisation out as many passes over memory, where TensorFlow has one
kernel. All give the same numbers as Keras's own, and never appear in a saved model.
"""

from typing import Any

from train.backend import keras

ON_TENSORFLOW = keras.backend.backend() == "tensorflow"
if ON_TENSORFLOW:
    import tensorflow as tf


def is_shared() -> bool:
    """Whether layers that are made now will run on several of TensorFlow's devices."""
    return ON_TENSORFLOW and tf.distribute.get_strategy().num_replicas_in_sync > 1


class Adam(keras.optimizers.Adam):
    l2 = 0.0
    """As if l2 / 2 times the squared sum of the kernels were part of the loss."""

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        super().update_step(self._penalised(gradient, variable), variable, learning_rate)

    def _penalised(self, gradient: Any, variable: Any) -> Any:
        return gradient + self.l2 * variable if self.l2 and len(variable.shape) > 1 else gradient


class FusedAdam(Adam):
    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index, step = self._get_variable_index(variable), tf.cast(self.iterations + 1, tf.float32)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._momentums[index].value.handle,
            v=self._velocities[index].value.handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=learning_rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=self._penalised(gradient, variable),
        )


class FusedNorm(keras.layers.BatchNormalization):
    """For maps (N, H, W, channels)."""

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if not (training and self.trainable):
            moments = (self.moving_mean, self.moving_variance)
            return tf.compat.v1.nn.fused_batch_norm(
                inputs, self.gamma, self.beta, *moments, self.epsilon, is_training=False
            )[0]
        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            inputs, self.gamma, self.beta, epsilon=self.epsilon
        )
        for average, value in ((self.moving_mean, mean), (self.moving_variance, variance)):
            average.assign(average * self.momentum + value * (1 - self.momentum))
        return outputs


class QuickDepthwise(keras.layers.DepthwiseConv2D):
    """For one filter a channel, and no bias.

    oneDNN has no fast bfloat16 gradient for strided inputs, and none at all for 5x5 filters.
    """

    def call(self, inputs: Any) -> Any:
        stride, side = self.strides[0], self.kernel_size[0]
        layout = {"strides": [1, *self.strides, 1], "padding": self.padding.upper()}

        def to_inputs(x: Any, kernel: Any, upstream: Any) -> Any:
            dtype = tf.float32 if stride > 1 else x.dtype
            return tf.nn.depthwise_conv2d_backprop_input(
                tf.shape(x), tf.cast(kernel, dtype), tf.cast(upstream, dtype), **layout
            )

        def to_kernel(x: Any, kernel: Any, upstream: Any) -> Any:
            if side > 3 and stride == 1 and self.padding == "same":
                return _correlations(x, upstream, side)
            dtype = tf.float32 if side > 3 else x.dtype
            return tf.nn.depthwise_conv2d_backprop_filter(
                tf.cast(x, dtype), kernel.shape, tf.cast(upstream, dtype), **layout
            )

        @tf.custom_gradient
        def convolve(x: Any, kernel: Any) -> Any:
            def gradients(upstream: Any) -> Any:
                return [tf.cast(to(x, kernel, upstream), x.dtype) for to in (to_inputs, to_kernel)]

            return tf.nn.depthwise_conv2d(x, kernel, **layout), gradients

        return self.activation(convolve(inputs, tf.convert_to_tensor(self.kernel)))


def _correlations(x: Any, upstream: Any, side: int) -> Any:
    """The filters' gradient (side, side, channels, 1), as a convolution with `upstream`."""
    _, height, width, channels = x.shape
    x, upstream = (tf.transpose(maps, (1, 2, 0, 3)) for maps in (x, upstream))
    margin = [(side - 1) // 2, side // 2]
    x = tf.pad(tf.reshape(x, (1, height, width, -1)), [[0, 0], margin, margin, [0, 0]])
    each = tf.nn.depthwise_conv2d(x, tf.reshape(upstream, (height, width, -1, 1)), [1] * 4, "VALID")
    return tf.reduce_sum(tf.cast(tf.reshape(each, (side, side, -1, channels, 1)), tf.float32), 2)


class WideDense(keras.layers.Dense):
    """For inputs (N, features) and a kernel far larger than the batch."""

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        @tf.custom_gradient
        def product(x: Any, kernel: Any) -> Any:
            def gradients(upstream: Any) -> Any:
                # TensorFlow's own order of factors repacks the whole kernel, at twice the cost.
                to_x = tf.transpose(tf.matmul(kernel, tf.transpose(upstream)))
                return to_x, tf.matmul(x, upstream, transpose_a=True)

            return tf.matmul(x, kernel), gradients

        return self.activation(product(inputs, tf.convert_to_tensor(self.kernel)) + self.bias)

"""The paper's MobileNetV2 networks. Keras's 2D network gives the sizes and all the 2D layers."""

import keras
from keras import layers, ops

from drowsyd_export.networks.blocks import (
    Tensor,
    apply_batch_norm,
    apply_bottleneck3d,
    apply_convolution,
    rescale_input,
)

_BLOCK_NAMES = ("expanded_conv", *(f"block_{number}" for number in range(1, 17)))
_DOWNSAMPLING_BLOCKS = (1, 3, 6, 13)  # They halve the resolution.


def _build_2d_network(clip: Tensor, width: float) -> keras.Model:
    return keras.applications.MobileNetV2(
        clip.shape[2:], width, include_top=False, weights=None, pooling="avg"
    )


def _get_block_input(network_2d: keras.Model, block_index: int) -> Tensor:
    return network_2d.get_layer(
        f"block_{block_index}_expand" if block_index < len(_BLOCK_NAMES) else "Conv_1"
    ).input


def _apply_stem(x: Tensor, network_2d: keras.Model) -> Tensor:
    x = apply_convolution(rescale_input(x), network_2d.get_layer("Conv1").filters, 3, 2, "Conv1")
    return layers.ReLU(6)(apply_batch_norm(x, "bn_Conv1"))


def _apply_3d_block(
    x: Tensor, network_2d: keras.Model, block_index: int, frame_count: int
) -> Tensor:
    """Apply the 3D equivalent of the block `block_index` of `network_2d`."""
    name = _BLOCK_NAMES[block_index]
    hidden_channels = network_2d.get_layer(f"{name}_expand").filters if block_index else None
    channels, stride = (
        network_2d.get_layer(f"{name}_project").filters,
        1 + (block_index in _DOWNSAMPLING_BLOCKS),
    )
    return apply_bottleneck3d(x, hidden_channels, channels, frame_count, stride=stride, name=name)


def _apply_2d_layers(x: Tensor, network_2d: keras.Model, block_index: int) -> Tensor:
    """Apply the 2D layers from `block_index` onward to a clip with one time step."""
    return keras.Model(_get_block_input(network_2d, block_index), network_2d.output, name="flat")(
        ops.squeeze(x, 1)
    )


def apply_single_frame(clip: Tensor, width: float) -> Tensor:
    return _build_2d_network(clip, width)(rescale_input(clip[:, -1]))


def apply_early_fusion(clip: Tensor, width: float) -> Tensor:
    """Apply a 3D convolution, then one 3D block whose kernel spans the remaining time steps."""
    network_2d = _build_2d_network(clip, width)
    x = _apply_stem(clip, network_2d)
    return _apply_2d_layers(_apply_3d_block(x, network_2d, 0, x.shape[1]), network_2d, 1)


def apply_slow_fusion(clip: Tensor, width: float) -> Tensor:
    """Reduce the time axis in equal parts, in each block that halves the resolution."""
    network_2d = _build_2d_network(clip, width)
    x = _apply_stem(clip, network_2d)
    for block_index in range(_DOWNSAMPLING_BLOCKS[-1] + 1):
        remaining_count = sum(index >= block_index for index in _DOWNSAMPLING_BLOCKS)
        x = _apply_3d_block(
            x,
            network_2d,
            block_index,
            1 + (x.shape[1] - 1) // remaining_count * (block_index in _DOWNSAMPLING_BLOCKS),
        )
    return _apply_2d_layers(x, network_2d, _DOWNSAMPLING_BLOCKS[-1] + 1)


def apply_late_fusion(clip: Tensor, width: float) -> Tensor:
    """Encode each frame separately, then apply a last block whose kernel spans all frames."""
    network_2d, last_block, frame_count = (
        _build_2d_network(clip, width),
        len(_BLOCK_NAMES) - 1,
        clip.shape[1],
    )
    image = keras.Input(clip.shape[2:])
    features = keras.Model(
        network_2d.input, _get_block_input(network_2d, last_block), name="start"
    )(rescale_input(image))
    encoder = keras.Model(image, features, name="encoder")
    feature_maps = encoder(ops.reshape(clip, (-1, *clip.shape[2:])))
    window = layers.Identity(name="window")(
        ops.reshape(feature_maps, (-1, frame_count, *feature_maps.shape[1:]))
    )
    return _apply_2d_layers(
        _apply_3d_block(window, network_2d, last_block, frame_count), network_2d, last_block + 1
    )

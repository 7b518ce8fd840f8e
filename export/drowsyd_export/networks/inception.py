"""InceptionV1 and I3D: the same layers, over an image or over a clip."""

from keras import layers, ops

from drowsyd_export.networks.blocks import Tensor, apply_conv_block, rescale_input

# Each module's channels: 1x1; reduce and 3x3; reduce and 3x3; after pooling.
_STAGES = (
    {"3b": (64, 96, 128, 16, 32, 32), "3c": (128, 128, 192, 32, 96, 64)},
    {
        "4b": (192, 96, 208, 16, 48, 64),
        "4c": (160, 112, 224, 24, 64, 64),
        "4d": (128, 128, 256, 24, 64, 64),
        "4e": (112, 144, 288, 32, 64, 64),
        "4f": (256, 160, 320, 32, 128, 128),
    },
    {"5b": (256, 160, 320, 32, 128, 128), "5c": (384, 192, 384, 48, 128, 128)},
)
_POOLS = ((3, False), (3, True), (2, True))  # before each stage: size, and whether over time too


def _apply_max_pool(x: Tensor, size: int, stride: int, over_time: bool) -> Tensor:
    if len(x.shape) == 4:
        return layers.MaxPooling2D(size, stride, "same")(x)
    depth, step = (size, stride) if over_time else (1, 1)
    return layers.MaxPooling3D((depth, size, size), (step, stride, stride), "same")(x)


def _apply_inception(x: Tensor, width: float) -> Tensor:
    """Apply InceptionV1. Layer names match TF-Slim's checkpoint, with dots instead of slashes."""

    def apply_conv(x: Tensor, channels: int, size: int, name: str, stride: int = 1) -> Tensor:
        return apply_conv_block(
            x, max(round(channels * width), 4), size, stride, f"{name}_{size}x{size}"
        )

    x = _apply_max_pool(apply_conv(rescale_input(x), 64, 7, "Conv2d_1a", 2), 3, 2, False)
    x = apply_conv(apply_conv(x, 64, 1, "Conv2d_2b"), 192, 3, "Conv2d_2c")
    for stage, (size, over_time) in zip(_STAGES, _POOLS, strict=True):
        x = _apply_max_pool(x, size, 2, over_time)
        for module, (pointwise, first_in, first, second_in, second, pooled) in stage.items():
            prefixes = [f"Mixed_{module}.Branch_{branch}.Conv2d_0" for branch in range(4)]
            # The published weights have this irregular name.
            suffix = "a" if module == "5b" else "b"
            branches = [
                apply_conv(x, pointwise, 1, f"{prefixes[0]}a"),
                apply_conv(
                    apply_conv(x, first_in, 1, f"{prefixes[1]}a"), first, 3, f"{prefixes[1]}b"
                ),
                apply_conv(
                    apply_conv(x, second_in, 1, f"{prefixes[2]}a"), second, 3, prefixes[2] + suffix
                ),
                apply_conv(_apply_max_pool(x, 3, 1, True), pooled, 1, f"{prefixes[3]}b"),
            ]
            x = ops.concatenate(branches, axis=-1)
    return ops.mean(x, axis=tuple(range(1, len(x.shape) - 1)))


def apply_single_frame(clip: Tensor, width: float) -> Tensor:
    return _apply_inception(clip[:, -1], width)


def apply_i3d(clip: Tensor, width: float) -> Tensor:
    return _apply_inception(clip, width)

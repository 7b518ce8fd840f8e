"""Weights, multiply-adds and onnxruntime's time on one core, for the paper's six networks.

Usage: networks.py [NETWORK...]

The weights are random, which changes no time. The variants alternate; the minimum is reported.
"""

import math
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from measurement import print_heading, print_row

import drowsyd_export  # noqa: F401  (configures TensorFlow before it loads)
from drowsyd.perception.onnx_session import OnnxSession
from drowsyd_export.conversion.graphs import infer_shapes
from drowsyd_export.conversion.onnx_export import convert_to_onnx, measure_inference_s
from drowsyd_export.networks.paper import build_network
from drowsyd_export.paper.model_directory import (
    quantize_directory,
    wrap_keras_model,
    write_two_class_model,
)
from drowsyd_export.settings import DEFAULT_WIDTHS, Architecture

RUN_COUNT = 3


def _count_multiply_adds(model: onnx.ModelProto) -> int:
    shapes = infer_shapes(model)
    return sum(
        math.prod(shapes[node.output[0]]) * math.prod(shapes[node.input[1]][1:])
        for node in model.graph.node
        if node.op_type == "Conv"
    )


def _measure_inference_ms(directory: Path) -> float:
    """For late fusion, this times the encoder on one frame and the 3D network on the window."""
    rng = np.random.default_rng(0)
    return 1000 * sum(
        measure_inference_s(
            path, rng.random([side or 1 for side in OnnxSession(path).input_shape], np.float32), 5
        )
        for path in directory.glob("*.onnx")
    )


def _print_network_row(name: str, temp_directory: Path) -> None:
    model = build_network(Architecture(name, DEFAULT_WIDTHS[name]))
    unoptimized, optimized, int8 = directories = [
        temp_directory / f"{name}-{variant}" for variant in ("unoptimized", "optimized", "int8")
    ]
    unoptimized.mkdir()
    int8.mkdir()
    graph = convert_to_onnx(lambda x: {"signals": model(x)}, "clip", model.input_shape[1:], name)
    onnx.save(graph, unoptimized / "temporal.onnx")
    write_two_class_model(wrap_keras_model(model, optimized), optimized, None, 0)
    clips = np.random.default_rng(0).random((2, *model.input_shape[1:]), np.float32)
    quantize_directory(optimized, lambda: clips, int8)
    times = np.min(
        [list(map(_measure_inference_ms, directories)) for _ in range(RUN_COUNT)], axis=0
    )
    print_row(
        f"`{name}`",
        f"{model.count_params() / 1e6:.2f} M",
        f"{_count_multiply_adds(graph) / 1e9:.2f} G",
        f"{times[0]:.1f} ms",
        *(
            f"{duration_ms:.1f} ms ({times[0] / duration_ms:.1f} times)"
            for duration_ms in times[1:]
        ),
    )


if __name__ == "__main__":
    print_heading(
        "Network", "Weights", "Multiply-adds", "Plain 3D export", "`export`", "`export --int8`"
    )
    with tempfile.TemporaryDirectory() as directory:
        for network_name in sys.argv[1:] or DEFAULT_WIDTHS:
            _print_network_row(network_name, Path(directory))

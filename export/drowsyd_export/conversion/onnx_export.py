"""TensorFlow to ONNX through tf2onnx, checked against the original."""

import logging
import timeit
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx

from drowsyd.perception.onnx_session import OnnxSession
from drowsyd.protocol.errors import ModelError
from drowsyd_export.conversion.graphs import OPSET, get_attributes, infer_shapes
from drowsyd_export.conversion.lowering import lower_to_2d
from drowsyd_export.conversion.optimization import convert_depthwise_to_matmul, fold_constants
from drowsyd_export.networks.blocks import Tensor, trace_native_3d

Function = Callable[[Tensor], Mapping[str, Tensor]]
_PARITY_TOLERANCE = 1e-4
# Convert_to_onnx reports unknown operators.
logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)


def check_parity(description: object, expected: np.ndarray, actual: np.ndarray) -> float:
    """Return the largest error (relative, for values above 1), or raise if it is too large."""
    error = float((np.abs(expected - actual) / np.maximum(np.abs(expected), 1)).max())
    if not error <= _PARITY_TOLERANCE:
        raise ModelError(
            f"{description}: differs from the original by {error:.2g} (limit {_PARITY_TOLERANCE:g})"
        )
    return error


def _fix_conv_groups(model: onnx.ModelProto) -> None:
    """Set `group` of each 3D convolution from its shapes, because tf2onnx always sets 1."""
    shapes = infer_shapes(model)
    for node in model.graph.node:
        if node.op_type == "Conv" and len(kernel := shapes[node.input[1]]) == 5:
            node_attributes = get_attributes(node)
            node_attributes["group"] = shapes[node.input[0]][1] // kernel[1]
            node.CopyFrom(
                onnx.helper.make_node("Conv", node.input, node.output, node.name, **node_attributes)
            )


def convert_to_onnx(
    function: Function, input_name: str, shape: Sequence[int], description: object
) -> onnx.ModelProto:
    """Convert `function` for a batch size of 1, without lowering its 3D operators."""
    signature = [tf.TensorSpec((1, *shape), tf.float32, input_name)]
    with trace_native_3d():
        traced = tf.function(lambda x: function(x), input_signature=signature, autograph=False)
        model, _ = tf2onnx.convert.from_function(traced, signature, opset=OPSET)
    # tf2onnx only logs an operator that it cannot convert.
    if unknown_operators := {
        node.op_type for node in model.graph.node if not onnx.defs.has(node.op_type)
    }:
        raise ModelError(
            f"{description}: ONNX has no operator {', '.join(sorted(unknown_operators))}"
        )
    try:
        _fix_conv_groups(model)
        return fold_constants(model)
    except Exception as error:  # onnxruntime's errors share no base class
        raise ModelError(f"{description}: onnxruntime cannot run the graph ({error})") from error


def measure_inference_s(path: Path, sample: np.ndarray, run_count: int = 10) -> float:
    """Return the shortest inference time of `run_count` runs on one thread."""
    session = OnnxSession(path)
    return min(timeit.repeat(lambda: session.run(sample), number=1, repeat=run_count))


def export_onnx(
    function: Function, input_name: str, samples: np.ndarray, output_path: Path
) -> float:
    """Write the variant of `function` that is fastest on this machine. Return its parity error."""
    unoptimized = convert_to_onnx(function, input_name, samples.shape[1:], output_path)
    variants = [
        unoptimized,
        *map(
            fold_constants,
            filter(None, (lower_to_2d(unoptimized), convert_depthwise_to_matmul(unoptimized))),
        ),
    ]

    def measure_variant_s(variant: onnx.ModelProto) -> float:
        onnx.save(variant, output_path)
        return measure_inference_s(output_path, samples[:1])

    onnx.save(min(variants, key=measure_variant_s) if variants[1:] else unoptimized, output_path)
    session, errors = OnnxSession(output_path), []
    original = tf.function(lambda x: function(x), autograph=False)
    for sample in samples[:, None]:
        expected = original(sample)
        for output, actual in zip(session.output_shapes, session.run(sample), strict=True):
            errors.append(check_parity(output_path, expected[output].numpy(), actual))
    return max(errors)

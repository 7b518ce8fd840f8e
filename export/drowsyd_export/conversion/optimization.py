"""Graph rewrites that preserve the output and reduce the inference time in onnxruntime."""

import math
import tempfile

import numpy as np
import onnx
import onnxruntime

from drowsyd_export.conversion.graphs import GraphRewriter, get_attributes

_MAX_MATRIX_CELL_COUNT = 64  # per feature map


def fold_constants(model: onnx.ModelProto) -> onnx.ModelProto:
    """Fold constants, batch norms and padding with onnxruntime's portable optimizations."""
    with tempfile.TemporaryDirectory() as temp_directory:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath, options.log_severity_level = (
            f"{temp_directory}/folded.onnx",
            4,
        )
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        rewriter = GraphRewriter(onnx.load(options.optimized_model_filepath))
    for node in rewriter.model.graph.node:
        # If the last axis has length 1, a rank-0 operand is 30 times slower than one of full rank.
        if node.op_type in ("Add", "Sub", "Mul", "Div"):
            rank = len(rewriter.shapes.get(node.output[0], ()))
            for index, name in enumerate(node.input):
                if rank and name in rewriter.constants and rewriter.constants[name].size == 1:
                    node.input[index] = rewriter.add_constant(
                        rewriter.constants[name].reshape([1] * rank)
                    )
        rewriter.nodes.append(node)
    return rewriter.build_model()


def _build_convolution_matrices(
    kernel: np.ndarray, map_size: list[int], pads: list[int]
) -> np.ndarray:
    """Return one matrix per channel, which maps the input cells of all taps to the output cells."""
    cells = np.eye(math.prod(map_size), dtype="f4").reshape(-1, *map_size)
    padded = np.pad(cells, ((0, 0), (pads[1], pads[4]), (pads[2], pads[5])))
    patches = np.lib.stride_tricks.sliding_window_view(padded, kernel.shape[3:], (1, 2))
    weights = np.einsum("iyxhw,cthw->ctiyx", patches, kernel[:, 0])
    return weights.reshape(len(kernel), kernel.shape[2] * len(cells), -1)


def convert_depthwise_to_matmul(model: onnx.ModelProto) -> onnx.ModelProto | None:
    """Replace each depthwise 3D convolution of a small map by a MatMul. Return None if there is
    none.
    """
    rewriter = GraphRewriter(model)
    for node in model.graph.node:
        node_attributes = get_attributes(node)
        shape = rewriter.shapes.get(node.input[0], []) if node.op_type == "Conv" else []
        if len(shape) == 5 and (kernel := rewriter.constants.get(node.input[1])) is not None:
            _, channels, length, *map_size = shape
            output_shape, pads = (
                rewriter.shapes[node.output[0]],
                node_attributes.get("pads", [0] * 6),
            )
            stride, *spatial_strides = node_attributes.get("strides", [1] * 3)
            if (
                node_attributes.get("group") == channels == len(kernel)
                and node_attributes.get("auto_pad", b"NOTSET") in (b"NOTSET", b"VALID")
                and {*spatial_strides, *node_attributes.get("dilations", [])} == {1}
                and math.prod(map_size) <= _MAX_MATRIX_CELL_COUNT
                and output_shape[2] * kernel.shape[2] == length
                and (output_shape[2] == 1 or stride == kernel.shape[2])
                and not (pads[0] or pads[3])
            ):
                x = rewriter.add_node(
                    "Reshape", node.input[0], rewriter.add_constant([channels, output_shape[2], -1])
                )
                x = rewriter.add_node(
                    "MatMul",
                    x,
                    rewriter.add_constant(_build_convolution_matrices(kernel, map_size, pads)),
                )
                for bias in node.input[2:]:
                    x = rewriter.add_node(
                        "Add", x, rewriter.add_constant(rewriter.constants[bias][:, None, None])
                    )
                rewriter.add_node(
                    "Reshape", x, rewriter.add_constant(output_shape), output_name=node.output[0]
                )
                continue
        rewriter.nodes.append(node)
    return rewriter.build_model() if len(rewriter.nodes) != len(model.graph.node) else None

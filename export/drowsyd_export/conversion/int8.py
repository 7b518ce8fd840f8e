"""Static 8-bit quantization."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from drowsyd_export.conversion.graphs import infer_shapes


class _CalibrationReader(quantization.CalibrationDataReader):
    def __init__(self, name: str, samples: Iterable[np.ndarray]) -> None:
        self._feeds = ({name: sample} for sample in samples)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def quantize_graph(
    graph_path: Path, samples: Iterable[np.ndarray], output_path: Path, nodes: Sequence[str] = ()
) -> None:
    """Quantize with ranges calibrated on `samples`: only `nodes` if given, and never the
    classifier.
    """
    # Its warning recommends preprocessing that the export has already done.
    logging.disable(logging.WARNING)
    try:
        quantization.quantize_static(
            graph_path,
            output_path,
            _CalibrationReader(onnx.load(graph_path).graph.input[0].name, samples),
            op_types_to_quantize=["Conv", "Clip", "Relu", "Add", "MaxPool", "GlobalAveragePool"],
            nodes_to_quantize=list(nodes),
            per_channel=True,
            # x86 without VNNI overflows on 8-bit weights, so its output would differ from ARM's.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )
    finally:
        logging.disable(logging.NOTSET)


def find_inner_convolutions(graph_path: Path) -> list[str]:
    """Return the names of the convolutions to quantize, and of their ReLUs.

    A convolution of the grey input is slower in int8, and the last convolution is cheap.
    """
    model = onnx.load(graph_path)
    shapes, nodes = infer_shapes(model), model.graph.node
    inner_nodes = [
        node for node in nodes if node.op_type == "Conv" and shapes[node.input[1]][1] > 2
    ][:-1]
    outputs = {node.output[0] for node in inner_nodes}
    inner_nodes += [node for node in nodes if node.op_type == "Relu" and node.input[0] in outputs]
    return [node.name for node in inner_nodes]

"""Reading and rebuilding ONNX graphs."""

import itertools
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 17


def get_attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def infer_shapes(model: onnx.ModelProto) -> dict[str, list[int]]:
    graph = onnx.shape_inference.infer_shapes(model).graph
    return {initializer.name: list(initializer.dims) for initializer in graph.initializer} | {
        value.name: [dimension.dim_value for dimension in value.type.tensor_type.shape.dim]
        for value in (*graph.input, *graph.value_info, *graph.output)
    }


class GraphRewriter:
    """Builds a replacement node list between the inputs and the outputs of `model`."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model, self.shapes = model, infer_shapes(model)
        self.nodes: list[onnx.NodeProto] = []
        self.constants = {
            initializer.name: numpy_helper.to_array(initializer)
            for initializer in model.graph.initializer
        }
        used_names = {
            *self.shapes,
            *(name for node in model.graph.node for name in (node.name, *node.output)),
        }
        self._names = (
            name for n in itertools.count() if (name := f"rewritten_{n}") not in used_names
        )

    def add_constant(self, value: Any) -> str:
        name = next(self._names)
        self.constants[name] = np.ascontiguousarray(value)
        return name

    def add_node(
        self, operator: str, *inputs: str, output_name: str = "", **node_attributes: Any
    ) -> str:
        name = next(self._names)
        self.nodes.append(
            helper.make_node(operator, inputs, [output_name or name], name, **node_attributes)
        )
        return output_name or name

    def build_model(self) -> onnx.ModelProto:
        used_names, original_graph = (
            {name for node in self.nodes for name in node.input},
            self.model.graph,
        )
        constants = [
            numpy_helper.from_array(value, name)
            for name, value in self.constants.items()
            if name in used_names
        ]
        graph = helper.make_graph(
            self.nodes, original_graph.name, original_graph.input, original_graph.output, constants
        )
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=self.model.ir_version)

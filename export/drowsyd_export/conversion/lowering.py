"""Rewrites the 3D part of an ONNX graph as 2D operators, for which onnxruntime has fast kernels.

Each 5D tensor becomes a list of 4D tensors, one per time step. A 3D convolution is then a sum of 2D
convolutions. For an operator without a lowering rule, the 5D input is concatenated again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from drowsyd_export.conversion.graphs import GraphRewriter, get_attributes

_TIME_AXIS = 2  # in the layout of Conv and MaxPool
_ELEMENTWISE_OPERATORS = ("Relu", "Clip", "LeakyRelu", "Sigmoid", "HardSwish", "Identity")
_MIN_UNSTACKED_CHANNELS = (
    # With fewer input channels, the frames under a kernel are stacked as the channels of one Conv.
    8
)


@dataclass(frozen=True)
class _TimeSlices:
    names: list[str]
    axis: int  # of time, in the 5D tensor


class _LoweringRewriter(GraphRewriter):
    def __init__(self, model: onnx.ModelProto) -> None:
        super().__init__(model)
        self._slices: dict[str, _TimeSlices] = {}
        self._unjoined_names: set[str] = set()  # tensors that exist only as time slices

    def _split_tensor(self, name: str, axis: int) -> list[str]:
        if name in self._slices and self._slices[name].axis == axis:
            return self._slices[name].names
        self.join_tensor(name)
        names = [
            self.add_node("Squeeze", self._slice_step(name, axis, step), self.add_constant([axis]))
            for step in range(self.shapes[name][axis])
        ]
        self._slices[name] = _TimeSlices(names, axis)
        return names

    def _slice_step(self, name: str, axis: int, step: int) -> str:
        return self.add_node("Slice", name, *map(self.add_constant, ([step], [step + 1], [axis])))

    def join_tensor(self, name: str) -> None:
        if name in self._unjoined_names:
            self._unjoined_names.remove(name)
            steps = self._slices[name]
            axis = self.add_constant([steps.axis])
            parts = [self.add_node("Unsqueeze", step, axis) for step in steps.names]
            self.add_node("Concat", *parts, output_name=name, axis=steps.axis)

    def _build_windows(self, node: onnx.NodeProto, depth: int) -> tuple[list[dict[int, str]], dict]:
        """Return the input slice under each tap of each output step, and the 2D attributes."""
        node_attributes, x = get_attributes(node), self._split_tensor(node.input[0], _TIME_AXIS)
        strides, pads = (
            node_attributes.get("strides", [1] * 3),
            node_attributes.get("pads", [0] * 6),
        )
        starts = range(-pads[0], len(x) + pads[3] - depth + 1, strides[0])
        windows = [
            {tap: x[start + tap] for tap in range(depth) if 0 <= start + tap < len(x)}
            for start in starts
        ]
        return windows, {"strides": strides[1:], "pads": pads[1:3] + pads[4:]}

    def _lower_conv(self, node: onnx.NodeProto) -> _TimeSlices:
        kernel, group = self.constants[node.input[1]], get_attributes(node).get("group", 1)
        windows, node_attributes = self._build_windows(node, kernel.shape[_TIME_AXIS])
        kernels: dict[tuple[int, ...], str] = {}

        def add_convolution(x: str, taps: Sequence[int], with_bias: bool) -> str:
            if (key := tuple(taps)) not in kernels:
                kernels[key] = self.add_constant(np.concatenate([kernel[:, :, k] for k in taps], 1))
            # Quantization scales a bias to its input, so each convolution needs a separate copy.
            bias = [self.add_constant(self.constants[b]) for b in node.input[2:] if b and with_bias]
            return self.add_node("Conv", x, kernels[key], *bias, group=group, **node_attributes)

        names = []
        for window in windows:
            if group == 1 and kernel.shape[1] < _MIN_UNSTACKED_CHANNELS:
                stacked = self.add_node("Concat", *window.values(), axis=1)
                names.append(add_convolution(stacked, list(window), True))
                continue
            total = ""
            for tap, x in window.items():
                part = add_convolution(x, [tap], not total)
                total = self.add_node("Add", part, total) if total else part
            names.append(total)
        return _TimeSlices(names, _TIME_AXIS)

    def _lower_max_pool(self, node: onnx.NodeProto) -> _TimeSlices:
        depth, *size = get_attributes(node)["kernel_shape"]
        windows, node_attributes = self._build_windows(node, depth)
        pooled = {
            x: self.add_node("MaxPool", x, kernel_shape=size, **node_attributes)
            for x in dict.fromkeys(x for window in windows for x in window.values())
        }
        pooled_windows = [[pooled[x] for x in window.values()] for window in windows]
        return _TimeSlices(
            [self.add_node("Max", *xs) if xs[1:] else xs[0] for xs in pooled_windows], _TIME_AXIS
        )

    def _has_supported_attributes(self, node: onnx.NodeProto) -> bool:
        node_attributes = get_attributes(node)
        return (
            node_attributes.get("auto_pad", b"NOTSET") in (b"NOTSET", b"VALID")
            and set(node_attributes.get("dilations", [1])) == {1}
            and not node_attributes.get("ceil_mode")
        )

    def _lower_node(self, node: onnx.NodeProto) -> _TimeSlices | None:
        operator, node_attributes = node.op_type, get_attributes(node)
        shapes = [self.shapes.get(name, []) for name in node.input]
        if len(node.output) > 1 or not shapes or len(shapes[0]) != 5 or not all(shapes[0]):
            return None
        has_constant_operands = all(not name or name in self.constants for name in node.input[1:])
        if (
            operator in ("Conv", "MaxPool")
            and has_constant_operands
            and self._has_supported_attributes(node)
        ):
            return self._lower_conv(node) if operator == "Conv" else self._lower_max_pool(node)
        if node.input[0] not in self._unjoined_names:
            return None
        x, axis = self._slices[node.input[0]].names, self._slices[node.input[0]].axis

        def get_4d_axis(axis_5d: int) -> int:
            return axis_5d % 5 - (axis_5d % 5 > axis)

        def apply_to_steps(*operands: str, **node_attributes: Any) -> list[str]:
            outputs = {
                step: self.add_node(operator, step, *operands, **node_attributes)
                for step in dict.fromkeys(x)
            }
            return [outputs[step] for step in x]

        if operator in _ELEMENTWISE_OPERATORS:
            return _TimeSlices(apply_to_steps(*node.input[1:], **node_attributes), axis)
        if operator == "Transpose":
            order = node_attributes["perm"]
            return _TimeSlices(
                apply_to_steps(perm=[get_4d_axis(i) for i in order if i != axis]), order.index(axis)
            )
        if (
            operator == "Gather"
            and has_constant_operands
            and node_attributes.get("axis") == axis
            and len(shapes[1]) == 1
        ):
            return _TimeSlices([x[step] for step in self.constants[node.input[1]]], axis)
        if operator == "Pad" and has_constant_operands:
            pads = self.constants[node.input[1]].reshape(2, 5)
            if not pads[:, axis].any():
                pads_4d = self.add_constant(np.delete(pads, axis, 1).ravel())
                return _TimeSlices(
                    apply_to_steps(pads_4d, *node.input[2:], **node_attributes), axis
                )
        is_sum = operator == "Add" and shapes[0] == shapes[1]
        if is_sum or (operator == "Concat" and node_attributes["axis"] % 5 != axis):
            node_attributes = {} if is_sum else {"axis": get_4d_axis(node_attributes["axis"])}
            steps = zip(*(self._split_tensor(name, axis) for name in node.input), strict=True)
            return _TimeSlices(
                [self.add_node(operator, *step, **node_attributes) for step in steps], axis
            )
        return None

    def rewrite_node(self, node: onnx.NodeProto) -> None:
        if steps := self._lower_node(node):
            self._slices[node.output[0]] = steps
            self._unjoined_names.add(node.output[0])
        else:
            for name in node.input:
                self.join_tensor(name)
            self.nodes.append(node)


def lower_to_2d(model: onnx.ModelProto) -> onnx.ModelProto | None:
    """Return the lowered model, or None if `model` has no operator to lower."""
    rewriter, graph = _LoweringRewriter(model), model.graph
    for node in graph.node:
        rewriter.rewrite_node(node)
    for output in graph.output:
        rewriter.join_tensor(output.name)
    return rewriter.build_model() if len(rewriter.nodes) != len(graph.node) else None

"""An onnxruntime session for one ONNX file, with validation of its input and outputs."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from drowsyd.core.process import disable_telemetry
from drowsyd.protocol.errors import ModelError
from drowsyd.protocol.files import require_file

with disable_telemetry():
    import onnxruntime

Shape = tuple[int | None, ...]  # None is a dynamic dimension
_PROVIDERS = {
    "cpu": ["CPUExecutionProvider"],
    "cuda": ["CUDAExecutionProvider"],
    "tensorrt": ["TensorrtExecutionProvider", "CUDAExecutionProvider"],
}


def _parse_shape(dimensions: Sequence[object] | None) -> Shape:
    return tuple(size if isinstance(size, int) else None for size in dimensions or ())


def format_shape(shape: Shape) -> str:
    return "[" + ",".join("N" if size is None else str(size) for size in shape) + "]"


class OnnxSession:
    def __init__(self, path: Path, thread_count: int = 1, provider: str = "cpu") -> None:
        require_file(path, ModelError)
        self.path, self.provider = path, provider
        if _PROVIDERS[provider][0] not in onnxruntime.get_available_providers():
            raise ModelError(f"{path}: this onnxruntime has no {_PROVIDERS[provider][0]}")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads = thread_count, 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(path, options, _PROVIDERS[provider])
        except Exception as error:  # onnxruntime's errors share no base class
            raise ModelError(
                f"{path}: not an ONNX model that can be run ({_summarize_error(error)})"
            ) from error
        # By default, onnxruntime falls back to the CPU and does not report it.
        self._session.disable_fallback()
        if self._session.get_providers()[0] != _PROVIDERS[provider][0]:
            raise ModelError(f"{path}: {_PROVIDERS[provider][0]} did not start")
        inputs = self._session.get_inputs()
        if len(inputs) != 1 or inputs[0].type != "tensor(float)":
            input_types = ", ".join(node.type for node in inputs) or "none"
            raise ModelError(f"{path}: a model must have one float32 input; this has {input_types}")
        self._input_name: str = inputs[0].name
        self.input_shape = _parse_shape(inputs[0].shape)
        self.output_shapes = {
            node.name: _parse_shape(node.shape) for node in self._session.get_outputs()
        }

    def run(
        self, tensor: np.ndarray, output_names: Sequence[str] | None = None
    ) -> list[np.ndarray]:
        try:
            outputs = self._session.run(output_names, {self._input_name: tensor})
        except Exception as error:
            raise ModelError(
                f"{self.path}: the model failed to run ({_summarize_error(error)})"
            ) from error
        for output in outputs:
            if not isinstance(output, np.ndarray) or output.dtype.kind != "f":
                raise ModelError(f"{self.path}: the model's output is not a tensor of floats")
            if not math.isfinite(np.vdot(output, output)):  # faster than np.isfinite(...).all()
                raise ModelError(f"{self.path}: the model returns NaN or infinity")
        return outputs

    def require_shape(self, tensor_name: str, actual: Shape | None, expected: Shape) -> None:
        """Raise ModelError unless `actual` matches `expected`. None matches any dimension."""
        if actual == expected:
            return
        if actual is None:
            raise ModelError(f"{self.path}: the model has no {tensor_name}")
        matches = (
            expected_size is None or actual_size in (expected_size, None)
            for actual_size, expected_size in zip(actual, expected, strict=True)
        )
        if len(actual) != len(expected) or not all(matches):
            raise ModelError(
                f"{self.path}: wrong shape: {tensor_name} is {format_shape(actual)}, "
                f"not {format_shape(expected)}"
            )


def _summarize_error(error: Exception) -> str:
    return " ".join(str(error).rpartition(" : ")[2].split())[-200:]

"""Minimal ONNX models with known outputs."""

import json
import shutil

import onnx
from onnx import parser

from drowsyd.perception.model_directory import DEFAULT_MODEL_DIRECTORY


def write_model(path, shape="N,10,24,32,1", columns=("awake", "bright"), output="N,2", body=""):
    """Write a model whose `drowsy` output is, by default, the mean brightness of its window."""
    text = f"""
    <ir_version: 8, opset_import: ["" : 17]>
    model (float[{shape}] x) => (float[{output}] y) <float one = {{1.0}}, float zero = {{0.0}}> {{
        flat = Flatten(x)
        bright = ReduceMean<axes = [1]>(flat)
        awake = Sub(one, bright)
        {body}
        y = Concat<axis = 1>({", ".join(columns)})
    }}"""
    onnx.save(parser.parse_model(text), path)
    return path


def write_face_model(directory, format_version, outputs):
    """Copy the default model, with a 3D network that returns `outputs`: (name, value) pairs."""
    names, values = zip(*outputs, strict=True)
    shutil.copytree(DEFAULT_MODEL_DIRECTORY, directory)
    text = f"""
    <ir_version: 8, opset_import: ["" : 17]>
    model (float[1,10,H,W,C] x) => (float[1,{len(values)}] signals)
    <float[1,{len(values)}] constant = {{{", ".join(str(float(value)) for value in values)}}}> {{
        signals = Identity(constant)
    }}"""
    onnx.save(parser.parse_model(text), directory / "temporal.onnx")
    (directory / "model.json").write_text(json.dumps({"format": format_version, "signals": names}))
    return directory

"""Writes the manifest of a model directory."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from drowsyd.perception.model_directory import GRAPH_NAMES, MANIFEST_NAME


def write_manifest(
    directory: Path, format_version: int, signals: Sequence[str], **extra_fields: object
) -> None:
    """Write model.json. Its `version` is a hash of the ONNX files in `directory`."""
    paths = (directory / f"{name}.onnx" for name in GRAPH_NAMES)
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in paths if path.exists()))
    manifest = {
        "format": format_version,
        "version": digest.hexdigest()[:12],
        "signals": signals,
        **extra_fields,
    }
    (directory / MANIFEST_NAME).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")

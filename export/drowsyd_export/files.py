"""Atomic outputs, and the stored configuration of a training run."""

import json
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from drowsyd.protocol.errors import DrowsydError
from drowsyd.protocol.files import read_text, replace_atomically

_RUN_CONFIG_NAME = "recipe.json"
# The keys of recipe.json are a stored format, and follow the command-line options. This maps each
# field whose name differs from its key.
_STORED_KEYS = {
    "batch_size": "batch",
    "clip_chunk_count": "clip_rounds",
    "detector_epoch_count": "finder_rounds",
    "encoder_epoch_count": "encoder_rounds",
    "frame_count": "frames",
    "initial_model": "start",
    "learning_rate": "rate",
    "scene_directory": "zoom_out",
    "size_px": "size",
    "step_count": "steps",
    "use_muon": "muon",
}


def create_file_atomically(path: Path) -> AbstractContextManager[Path]:
    """The temporary path keeps the suffix, from which Keras and numpy derive the file format."""
    return replace_atomically(path, mode=0o644, keep_suffix=True)


@contextmanager
def create_directory_atomically(directory: Path) -> Iterator[Path]:
    """Yield a temporary directory, which becomes the new `directory` if the block succeeds."""
    require_new_directory(directory)
    directory = directory.resolve()
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="partial-", dir=directory.parent) as temp_parent:
        (temp_directory := Path(temp_parent, directory.name)).mkdir()
        yield temp_directory
        temp_directory.replace(directory)


def build_if_missing(
    path: Path,
    write: Callable[[Path], object],
    create: Callable[[Path], AbstractContextManager[Path]] = create_file_atomically,
) -> Path:
    """Return `path`. If it does not exist, first call `write` on the temporary path of `create`."""
    if not path.exists():
        print(f"building {path}", flush=True)
        with create(path) as temp_path:
            write(temp_path)
    return path


def require_new_directory(directory: Path) -> None:
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise DrowsydError(f"{directory}: exists already; remove it or specify a new directory")


def require_aligned_faces(work_directory: Path) -> None:
    if not (work_directory / "portraits").is_dir():
        raise DrowsydError(
            f"{work_directory}: contains no aligned faces; run `drowsyd-export align` first"
        )


def read_run_config(run_path: Path) -> dict:
    """Read recipe.json in or beside `run_path`. Return an empty dict if there is none."""
    path = (run_path if run_path.is_dir() else run_path.parent) / _RUN_CONFIG_NAME
    if not path.exists():
        return {}
    advice = "restore it, or delete it and repeat the original command"
    try:
        config = json.loads(read_text(path, DrowsydError, max_size_mb=1))
    except (ValueError, RecursionError) as error:
        raise DrowsydError(f"{path}: invalid JSON ({error}); {advice}") from error
    if not isinstance(config, dict):
        raise DrowsydError(f"{path}: not a JSON object; {advice}")
    return config


def claim_run_directory(directory: Path, fields: Mapping[str, object]) -> None:
    """Store `fields` as the configuration of a new run. Raise if an existing run has another."""
    text = json.dumps(
        {_STORED_KEYS.get(name, name): value for name, value in fields.items()}, default=str
    )
    if not (directory / _RUN_CONFIG_NAME).exists():
        directory.mkdir(parents=True, exist_ok=True)
        with create_file_atomically(directory / _RUN_CONFIG_NAME) as temp_path:
            temp_path.write_text(text, encoding="utf-8")
    stored = read_run_config(directory)
    # A key that is missing from an older run is equivalent to a disabled option.
    if differences := [
        f"{key}={stored.get(key)} (requested: {value})"
        for key, value in json.loads(text).items()
        if (stored.get(key) or 0) != (value or 0)
    ]:
        raise DrowsydError(
            f"{directory}: contains a run with {', '.join(differences)}; "
            "use the same options or a new directory"
        )

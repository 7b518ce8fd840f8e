"""Copies the public photo datasets into one archive, and runs the teacher on it."""

import os
import re
import subprocess
import zipfile
from collections.abc import Iterator
from pathlib import Path

from uv import find_uv_bin

from drowsyd.protocol.errors import DrowsydError

DATASET_NAMES = ("fairface", "pointing", "cab", "cmu")
_TEACHER_SCRIPT = Path(__file__).parent / "teacher" / "face_landmarker.py"
_LANDMARKER_URL = (
    "https://storage.googleapis.com/mediapipe-models/"
    "face_landmarker/face_landmarker/float16/1/face_landmarker.task"
)
# CMU's own download repeats each photo at a half and a quarter of the size.
_PHOTO_PATTERN = re.compile(r"(?<!_[24])\.pgm$|\.(webp|jpe?g|png)$", re.IGNORECASE)


def _read_photos(source: Path) -> Iterator[tuple[str, bytes]]:
    if source.is_dir():
        for path in sorted(source.rglob("*")):
            if _PHOTO_PATTERN.search(path.name):
                yield path.relative_to(source).as_posix(), path.read_bytes()
        return
    try:
        with zipfile.ZipFile(source) as archive:
            for name in sorted(filter(_PHOTO_PATTERN.search, archive.namelist())):
                yield name, archive.read(name)
    except zipfile.BadZipFile as error:
        raise DrowsydError(f"{source}: not a directory or a valid zip file ({error})") from error


def archive_photos(faces_directory: Path, output_path: Path) -> None:
    """Copy the photos into the zip file `output_path`, with the names `<dataset>/<name>`."""
    entries = sorted(faces_directory.iterdir())
    with zipfile.ZipFile(output_path, "w") as archive:
        for name in DATASET_NAMES:
            previous_count = len(archive.filelist)
            for source in entries:
                if source.name.lower().startswith(name):
                    for member, data in _read_photos(source):
                        archive.writestr(f"{name}/{member}", data)
            if len(archive.filelist) == previous_count:
                raise DrowsydError(
                    f"{faces_directory}: no zip file or directory of photos named {name}*"
                )


def _run_teacher_command(*command: str | Path) -> str:
    environment = {key: value for key, value in os.environ.items() if key != "VIRTUAL_ENV"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if result.returncode:
        raise DrowsydError(f"{_TEACHER_SCRIPT}: the teacher failed:\n{result.stderr[-2000:]}")
    return result.stdout.strip()


def _install_teacher() -> str:
    """Install the teacher's locked environment, and return the path of its interpreter."""
    _run_teacher_command(find_uv_bin(), "sync", "--frozen", "--script", _TEACHER_SCRIPT)
    return _run_teacher_command(find_uv_bin(), "python", "find", "--script", _TEACHER_SCRIPT)


def _require_landmarker(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        problem = "not a MediaPipe task file" if path.exists() else "no such file"
        raise DrowsydError(
            f"{path}: {problem}; download {_LANDMARKER_URL} and pass its path as --landmarker"
        )


def detect_landmarks(landmarker_path: Path, photos_path: Path, output_path: Path) -> None:
    """Write the teacher's output for the zip file `photos_path`."""
    _require_landmarker(landmarker_path)
    _run_teacher_command(
        _install_teacher(), _TEACHER_SCRIPT, landmarker_path, photos_path, output_path
    )

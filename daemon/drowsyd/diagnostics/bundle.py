"""Writes the diagnostic bundle: one JSON file for remote support, without images or passwords."""

import itertools
import json
import os
import platform
import re
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import asdict
from datetime import datetime, timezone
from importlib import import_module
from pathlib import Path

import msgspec

from drowsyd import __version__
from drowsyd.config.loader import list_config_files, read_file_settings
from drowsyd.config.schema import Config
from drowsyd.config.secrets import redact_config, redact_value
from drowsyd.core.status import Status
from drowsyd.diagnostics.check_result import CheckResult
from drowsyd.diagnostics.redaction import Redactor
from drowsyd.protocol.errors import DrowsydError, format_error
from drowsyd.protocol.files import replace_atomically

_FORMAT_KEY, _FORMAT_VERSION = "drowsyd_bundle", 1
_COMMAND_TIMEOUT_S = 10.0
_BENCHMARK_FRAME_COUNT = 90  # 3 s of the built-in clip
_JOURNAL_LINE_COUNT = 2000  # covers several trips, and keeps the file small enough for email
_LIBRARIES = ("numpy", "cv2", "onnxruntime", "av", "msgspec")
_PACKAGES = "drowsyd alsa-utils systemd python3-picamera2 libcamera* nvidia-l4t-core"
_BOARD_FILES = (
    "/proc/device-tree/model",
    "/etc/os-release",
    "/etc/nv_tegra_release",
    "/proc/uptime",
    "/proc/loadavg",
    "/proc/meminfo",
)
_SOUND_FILES = ("/proc/asound/cards", "/proc/asound/pcm", "/etc/asound.conf")
# Other kernel messages are excluded for privacy; for example, they name wireless networks.
_KERNEL_LOG_FILTER = re.compile(
    r"usb|uvc|video|unicam|cfe|imx\d|ov\d|camera|snd|audio|voltage|thermal|mmc|ext4|oom|\bcan\d",
    re.IGNORECASE,
)


def _run_command(*command: str) -> list[str]:
    process = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=_COMMAND_TIMEOUT_S,
        check=False,
    )
    return process.stdout.decode(errors="replace").splitlines()


def _read_lines(path: str) -> list[str]:
    return Path(path).read_text(encoding="utf-8", errors="replace").strip("\0").splitlines()


def _try_collect(collect: Callable[..., object], *arguments: object) -> object:
    """Return the result of `collect`, or its error as text, so that other sections still run."""
    try:
        return collect(*arguments)
    except Exception as error:
        return f"not available: {format_error(error)}"


def _get_library_version(name: str) -> str:
    return import_module(name).__version__


def _collect_versions() -> dict[str, object]:
    return {
        "drowsyd": __version__,
        "python": platform.python_version(),
        "system": platform.platform(),
        **{name: _try_collect(_get_library_version, name) for name in _LIBRARIES},
        "packages": _try_collect(_run_command, "dpkg-query", "--show", *_PACKAGES.split()),
    }


def _collect_video_modes() -> dict[str, object]:
    """Return each node's driver and modes. The query does not affect a camera that is in use."""
    return {
        str(node): _try_collect(
            _run_command, "v4l2-ctl", f"--device={node}", "--info", "--list-formats-ext"
        )
        for node in sorted(Path("/dev").glob("video*"))
    }


def _collect_devices(status: Status | None) -> dict[str, object]:
    name_files = Path("/sys/class/video4linux").glob("*/name")
    devices = {
        "video_names": {
            file.parent.name: _try_collect(_read_lines, str(file)) for file in sorted(name_files)
        },
        "video_by_id": sorted(path.name for path in Path("/dev/v4l/by-id").glob("*")),
        "video_modes": _collect_video_modes(),
        "usb": _try_collect(_run_command, "lsusb"),
        "playback": _try_collect(_run_command, "aplay", "--list-pcms"),
        **{path: _try_collect(_read_lines, path) for path in _SOUND_FILES},
        "can": _try_collect(
            _run_command, "ip", "-details", "-statistics", "link", "show", "type", "can"
        ),
    }
    if not (status and status.frames):  # rpicam-hello acquires the camera
        devices["pi_cameras"] = _try_collect(_run_command, "rpicam-hello", "--list-cameras")
    return devices


def _read_redacted_settings(path: Path) -> dict[str, object]:
    """Return parsed values, not the file's text, because a comment may contain an old password."""
    return {name: redact_value(name, value) for name, value in read_file_settings(path).items()}


def _collect_timings(config: Config) -> dict[str, object]:
    # Imported lazily, so that a library that fails to load affects only this section.
    from drowsyd.diagnostics.bench import read_demo_frames, run_benchmark
    from drowsyd.perception.model import load_model

    frames = itertools.islice(read_demo_frames(config.camera), _BENCHMARK_FRAME_COUNT)
    return asdict(run_benchmark(frames, load_model(config), config))


def _read_journal(*filters: str) -> list[str]:
    options = ("--no-pager", "--output=short-iso", f"--lines={_JOURNAL_LINE_COUNT}")
    return _run_command("journalctl", *options, *filters)


def _read_kernel_log() -> list[str]:
    return list(filter(_KERNEL_LOG_FILTER.search, _read_journal("--dmesg", "--no-hostname")))


def validate_bundle_path(path: Path) -> None:
    """Raise DrowsydError if `path` is not writable, or is an existing file other than a bundle."""
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise DrowsydError(f"{path}: the path must name a file in an existing directory")
    if not os.access(path.parent, os.W_OK):
        raise DrowsydError(f"{path}: the directory {path.parent} is not writable")
    if path.exists():
        with path.open("rb") as file:
            header = file.read(64)
        if header and _FORMAT_KEY.encode() not in header:
            raise DrowsydError(f"{path}: this file exists and is not a bundle; choose another name")


def _chown_to_sudo_user(path: Path) -> None:
    """Make the user who ran sudo the owner of `path`, so that this user can copy the file."""
    if os.geteuid() == 0 and "SUDO_UID" in os.environ:
        _try_collect(os.chown, path, int(os.environ["SUDO_UID"]), -1)  # fails on FAT file systems


def write_bundle(
    path: Path,
    config_path: Path | None,
    config: Config | None,
    status: Status | None,
    check_results: Sequence[CheckResult],
) -> None:
    """`config` is None if it could not be loaded, and `status` if no pipeline was reachable."""
    files = list_config_files(config_path)
    contents = {
        "made": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "findings": [asdict(check_result) for check_result in check_results],
        "status": msgspec.to_builtins(status),
        "versions": _collect_versions(),
        "board": {name: _try_collect(_read_lines, name) for name in _BOARD_FILES},
        "devices": _collect_devices(status),
        "configuration_files": {
            str(file): _try_collect(_read_redacted_settings, file) for file in files
        },
        "configuration": config and redact_config(config),
        "timings": _try_collect(_collect_timings, config or Config()),
        "service": _try_collect(
            _run_command, "systemctl", "status", "--lines=0", "--full", "drowsyd"
        ),
        "journal": _try_collect(_read_journal, "--unit=drowsyd"),
        "kernel_log": _try_collect(_read_kernel_log),
    }
    bundle = {_FORMAT_KEY: _FORMAT_VERSION, **Redactor(files).redact(contents)}
    with replace_atomically(path, mode=0o600) as temp_path:
        temp_path.write_text(json.dumps(bundle, indent=1) + "\n", encoding="utf-8")
        _chown_to_sudo_user(temp_path)

"""Fakes of a board's lowest layers. The libraries above them are the real ones."""

import shutil
import subprocess
from pathlib import Path

from uv import find_uv_bin

IOCTL_HOOK_PATH = Path(__file__).with_name("ioctl_hook.c")
# picamera2 imports these for still images, displays and ffmpeg, which drowsyd does not use.
_UNUSED_IMPORTS = ("PIL", "kms", "pidng", "pidng.camdefs", "pidng.core", "piexif", "prctl")
_UNUSED_IMPORTS += ("simplejpeg",)


def install_picamera2(directory):
    """Install the real picamera2 and the libcamera stub into `directory`."""
    command = [find_uv_bin(), "pip", "install", "--quiet", "--no-deps", "--link-mode=copy"]
    subprocess.run(
        [*command, f"--target={directory}", "picamera2==0.3.38", "videodev2==0.0.4"], check=True
    )
    shutil.copy(Path(__file__).with_name("libcamera.py"), directory)
    for name in _UNUSED_IMPORTS:
        package = directory / name.replace(".", "/")
        package.mkdir()
        (package / "__init__.py").write_text(
            "from unittest.mock import MagicMock\n\n"
            "def __getattr__(name):\n"
            "    if name.startswith('_'):\n"
            "        raise AttributeError(name)\n"
            "    return MagicMock()\n"
        )
    return directory

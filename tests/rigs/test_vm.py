"""Boots the installed package on a real kernel, and runs the tests of guest/ inside."""

import shlex
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from drowsyd.perception.tracking.crop import convert_to_grey
from support.boards import install_picamera2
from support.footage import get_asleep_image, get_awake_image
from support.machine import build_qemu_command, copy_system
from support.roots import get_deb_path, run_command

GUEST_FILES = {
    "etc/modules-load.d/rig.conf": "snd-aloop",
    "etc/modprobe.d/rig.conf": "blacklist snd-usb-audio",  # a test loads it to simulate a hot plug
    "etc/fstab": "tmpfs /var/lib/drowsyd tmpfs size=20M 0 0\ns /mnt 9p trans=virtio 0 0",
    "etc/drowsyd/conf.d/rig.toml": '[audio]\ndevice = "plughw:CARD=Loopback"',
    "etc/systemd/system/rig.service": """
[Unit]
RequiresMountsFor=/mnt
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
WorkingDirectory=/mnt
ExecStart=/bin/sh -c 'journalctl -f -n all -o short-monotonic >journal & \\
    python3 -B -m pytest --maxfail=3 -v -s -p no:cacheprovider \\
    guest/drive.py guest/camera_formats.py >log 2>&1; echo $$? >status'
[Install]
WantedBy=multi-user.target
""",
}
# The guest's clock counts its instructions, at 500 million a second, which is about one core of a
# small board. So the timeouts in guest/ do not depend on the load of the host.
INSTRUCTION_CLOCK_OPTIONS = ("-icount", "shift=1")
USB_SPEAKER_OPTIONS = shlex.split(
    "-audiodev none,id=a -device qemu-xhci -device usb-audio,audiodev=a"
)
# Makes the libcamera stub show the guest's current scene, and log each start to the journal.
LIBCAMERA_STUB_SUFFIX = """
class _StartLogger:
    def append(self, start):
        print(f"libcamera: {start.tuning} at {start.mode[1]}", file=sys.stderr, flush=True)

_IMAGES = dict(np.load(Path(__file__).with_name("driver.npz")))
board.starts = _StartLogger()
board.is_dead = lambda: os.readlink("/run/scene") == "hung"
board.scene = lambda *_: _IMAGES.get(os.readlink("/run/scene"), 0)
"""


def write_shared_directory(directory):
    """Write the guest's tests and their data to the directory that the guest mounts at /mnt."""
    shutil.copytree(Path(__file__).with_name("guest"), directory / "guest")
    images = {"awake": get_awake_image(), "asleep": get_asleep_image()}
    lumas = {scene: convert_to_grey(image) for scene, image in images.items()}
    np.savez(directory / "driver.npz", **lumas)
    for scene, image in images.items():
        for noise in (0, 1):
            cv2.imwrite(str(directory / f"{scene}-{noise}.jpg"), image | noise)
    with (install_picamera2(directory / "pi") / "libcamera.py").open("a") as stub:
        stub.write(LIBCAMERA_STUB_SUFFIX)


@pytest.mark.slow(duration_s=900)
def test_service_passes_guest_tests(tmp_path):
    root, shared_directory = tmp_path / "root", tmp_path / "share"
    copy_system(root, GUEST_FILES)
    shutil.copy(get_deb_path("amd64"), root / "drowsyd.deb")
    run_command("chroot", root, "apt-get", "install", "-y", "/drowsyd.deb")
    run_command("chroot", root, "systemctl", "enable", "rig")
    write_shared_directory(shared_directory)
    qemu_command = build_qemu_command(
        root,
        shared_directory / "console",
        *("-nic", "none"),
        *("-virtfs", f"local,path={shared_directory},mount_tag=s,security_model=none"),
        *USB_SPEAKER_OPTIONS,
        *INSTRUCTION_CLOCK_OPTIONS,
    )
    run_command(*qemu_command, timeout=3000)
    run_command("rm", "-rf", root, root.with_suffix(".img"))
    print((shared_directory / "log").read_text())
    assert (shared_directory / "status").read_text() == "0\n"

"""The virtual machine of the rigs."""

import shlex

from support.roots import PACKAGE_DEPENDENCIES, build_debian_root, run_command

_PACKAGES = [
    *("systemd", "systemd-sysv", "dbus", "udev", "kmod", "linux-image-amd64", "python3-pytest"),
    *("mosquitto", "iproute2", "openssh-server", "dpkg-repack", "espeak-ng"),
    *PACKAGE_DEPENDENCIES,
]
_SETUP_COMMANDS = (
    "apt-get install -y linux-headers-amd64 v4l2loopback-dkms v4l-utils",
    "systemctl disable mosquitto ssh",
)


def copy_system(root, files):
    """Copy the cached Debian system to root, and write files, a dict of relative path to text."""
    hooks = [f'--customize-hook=chroot "$1" {command}' for command in _SETUP_COMMANDS]
    cached_root = build_debian_root("vm", "trixie", _PACKAGES, "--variant=apt", *hooks)
    run_command("cp", "-a", cached_root, root)
    for relative_path, text in files.items():
        (root / relative_path).parent.mkdir(parents=True, exist_ok=True)
        (root / relative_path).write_text(text + "\n")


def build_qemu_command(root, console_path, *extra_options):
    """Write a disk image of root, and return the command that boots it."""
    image_path = root.with_suffix(".img")
    run_command("mke2fs", "-q", "-t", "ext4", "-d", root, image_path, "5G")
    return [
        *shlex.split("qemu-system-x86_64 --accel tcg -cpu Nehalem -m 2G -smp 2 -display none"),
        *("-no-reboot", "-serial", f"file:{console_path}", "-kernel", *root.glob("boot/vmlinuz-*")),
        *("-initrd", *root.glob("boot/initrd.img-*")),
        *("-drive", f"file={image_path},format=raw,if=virtio,cache=unsafe"),
        *("-append", "root=/dev/vda rw console=ttyS0 panic=-1 quiet mitigations=off"),
        *extra_options,
    ]

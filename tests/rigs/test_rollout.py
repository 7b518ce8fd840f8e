"""The playbook, over SSH, against the virtual machine. Its network reaches only this test."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import ANY

import pytest

from drowsyd import __version__
from drowsyd.perception.model_directory import DEFAULT_MODEL_DIRECTORY
from support.footage import get_asleep_image, get_awake_image, write_video
from support.machine import build_qemu_command, copy_system
from support.polling import wait_until
from support.roots import REPOSITORY_ROOT, get_deb_path, run_command
from support.servers import find_free_port

pytestmark = pytest.mark.slow(duration_s=200)

GUEST_FILES = {
    "etc/systemd/network/rig.network": "[Match]\nType=ether\n[Network]\nAddress=10.0.2.15/24",
    "etc/modules-load.d/rig.conf": "snd-dummy",
    # On a busy host the emulator can stall for longer than the 6 s watchdog timeout.
    "etc/systemd/system/drowsyd.service.d/rig.conf": (
        "[Service]\nWatchdogSec=60\nTimeoutStartSec=300"
    ),
}
CONFIG_TEMPLATE = (
    "[camera]\nsource = '/opt/cab.mp4'\n[vehicle]\nid = {{ inventory_hostname | to_json }}\n"
)
CONVERT_STORE_COMMAND = (
    "python3 -c \"import sqlite3; sqlite3.connect('/var/lib/drowsyd/events.db', 60)"
    ".execute('PRAGMA user_version = 99')\""
)


def build_package_variant(directory, version, corrupt_path=None):
    """Build the package with another version, uncompressed because the emulator is slow.

    If corrupt_path is given, corrupt that file, and make postinst convert the store to format 99.
    """
    tree = directory / "tree"
    run_command("dpkg-deb", "--raw-extract", get_deb_path("amd64"), tree)
    run_command("sed", "-i", f"s/^Version: .*/Version: {version}/", tree / "DEBIAN/control")
    for python_version in ("3.10", "3.11", "3.12"):
        shutil.rmtree(tree / f"usr/lib/drowsyd/python{python_version}")
    if corrupt_path:
        (tree / corrupt_path).write_text("corrupt")
        script = tree / "DEBIAN/postinst"
        script.write_text(
            script.read_text().replace("set -e\n", f"set -e\n{CONVERT_STORE_COMMAND}\n", 1)
        )
    run_command("dpkg-deb", "-Znone", "--build", tree, directory / f"{version}.deb")
    shutil.rmtree(tree)
    return directory / f"{version}.deb"


@pytest.fixture(scope="module")
def device(tmp_path_factory):
    """Yields functions that run the playbook and a command. The package was installed by hand."""
    directory, port = tmp_path_factory.mktemp("rollout"), find_free_port()
    root, key_path = directory / "root", directory / "key"
    run_command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key_path)
    copy_system(
        root, GUEST_FILES | {"root/.ssh/authorized_keys": key_path.with_suffix(".pub").read_text()}
    )
    # A face that never blinks is classified as a photo.
    blink_cycle = [get_awake_image()] * 29 + [get_asleep_image()]
    write_video(root / "opt/cab.mp4", blink_cycle * 240, 2)
    shutil.move(build_package_variant(directory, "0.0.1"), root / "old.deb")
    run_command("chroot", root, "apt-get", "install", "-y", "/old.deb")
    (root / "etc/drowsyd/conf.d/10-setup.toml").write_text("camera.source = '/opt/cab.mp4'")
    run_command("chroot", root, "systemctl", "enable", "ssh", "systemd-networkd")
    ssh_options = [
        "-i",
        key_path,
        "-oStrictHostKeyChecking=accept-new",
        f"-oUserKnownHostsFile={directory}/known",
    ]
    (directory / "fleet.ini").write_text(
        f"truck-1 ansible_port={port}\nparked ansible_port={find_free_port()}\n[all:vars]\n"
        "ansible_host=127.0.0.1\nansible_user=root\nansible_become=false\n"
        "drowsyd_least_fps=0.2\ndrowsyd_health_tries=30\n"
        f"ansible_python_interpreter=/usr/bin/python3\n"
        f"ansible_ssh_common_args={' '.join(map(str, ssh_options))}\n"
    )

    def run_ssh(command):
        return subprocess.run(
            ["ssh", *ssh_options, "-p", str(port), "root@127.0.0.1", command],
            capture_output=True,
            text=True,
        ).stdout

    def run_playbook(**variables):
        command = [
            Path(sys.executable).with_name("ansible-playbook"),
            "-i",
            directory / "fleet.ini",
        ]
        command += [
            REPOSITORY_ROOT / "deploy/rollout.yml",
            "-e",
            json.dumps(variables, default=str),
        ]
        environment = os.environ | {
            "ANSIBLE_PIPELINING": "1",
            "ANSIBLE_HOME": str(directory),
            "ANSIBLE_TIMEOUT": "60",
            "LC_ALL": "C.UTF-8",
        }
        result = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        print(result.stdout, result.stderr)
        return result

    network = f"user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:{port}-10.0.2.15:22"
    with subprocess.Popen(
        build_qemu_command(root, directory / "console", "-nic", network)
    ) as machine:
        try:
            wait_until(lambda: "watching" in run_ssh("sleep 3; drowsyd status"), 400)
            yield run_playbook, run_ssh
        finally:
            machine.terminate()
    run_command("rm", "-rf", directory)


def get_state(run_ssh):
    status = json.loads(run_ssh("drowsyd status --json"))
    version = run_ssh("dpkg-query --show drowsyd").split()[1]
    return version, status["vehicle"], status["model"], status["state"]


def test_broken_package_rolls_back_to_manually_installed_version(device, tmp_path):
    run_playbook, run_ssh = device
    broken_package_path = build_package_variant(
        tmp_path, "9", "usr/lib/drowsyd/common/drowsyd/assets/model/encoder.onnx"
    )
    (tmp_path / "fleet.toml").write_text(CONFIG_TEMPLATE)
    initial_state = get_state(run_ssh)
    result = run_playbook(drowsyd_deb=broken_package_path, drowsyd_config=tmp_path / "fleet.toml")
    assert result.returncode == 2
    assert "The previous version is back" in result.stdout
    assert "parked" not in result.stdout, "a failed batch stops the roll-out"
    assert get_state(run_ssh) == initial_state == ("0.0.1", ANY, ANY, "watching")
    assert json.loads(run_ssh("drowsyd status --json"))["links"]["store"] is None
    assert run_ssh("ls /var/lib/drowsyd").count("events-newer-") == 1


def test_rollout_of_package_config_and_model_is_idempotent(device, tmp_path):
    run_playbook, run_ssh = device
    model = shutil.copytree(DEFAULT_MODEL_DIRECTORY, tmp_path / "model")
    manifest = json.loads((model / "model.json").read_text()) | {"version": "ours"}
    (model / "model.json").write_text(json.dumps(manifest))
    (tmp_path / "fleet.toml").write_text(CONFIG_TEMPLATE)
    variables = {
        "drowsyd_deb": build_package_variant(tmp_path, __version__),
        "drowsyd_config": tmp_path / "fleet.toml",
        "drowsyd_model": model,
    }
    assert run_playbook(**variables).returncode == 0
    assert get_state(run_ssh) == (__version__, "truck-1", "ours", "watching")
    assert run_playbook(**variables).stdout.count("changed=0") == 2


def test_config_with_missing_camera_is_rolled_back(device, tmp_path):
    run_playbook, run_ssh = device
    (tmp_path / "fleet.toml").write_text("camera.source = '/dev/v4l/by-id/none'")
    result = run_playbook(drowsyd_config=tmp_path / "fleet.toml", drowsyd_health_tries=5)
    assert result.returncode == 2
    assert "no such camera" in result.stdout
    assert get_state(run_ssh) == (__version__, "truck-1", "ours", "watching")

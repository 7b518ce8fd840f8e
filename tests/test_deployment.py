"""The service file, the man page and the set-up scripts. tests/rigs tests the built package."""

import os
import re
import shutil
import subprocess
import tomllib

import pytest

from drowsyd.cli.parser import build_parser
from drowsyd.config.loader import load_config
from support.roots import REPOSITORY_ROOT

SERVICE_FILE = REPOSITORY_ROOT / "packaging/debian/drowsyd.service"
APLAY_OUTPUT = """card 0: vc4hdmi0 [vc4-hdmi-0], device 0: MAI PCM i2s-hifi-0
card 1: Headphones [bcm2835 Headphones], device 0: bcm2835 Headphones
card 2: Device [USB Audio Device], device 0: USB Audio"""
BOARDS = {
    "pi": ("Raspberry Pi 4 Model B", "bookworm"),
    "jetson": ("NVIDIA Jetson Orin Nano", "jammy"),
}


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_service_file_is_valid_and_exposure_is_at_most_two(tmp_path):
    (tmp_path / SERVICE_FILE.name).write_text(
        re.sub(r"/usr/\w+/drowsyd\S*", "/bin/true", SERVICE_FILE.read_text())
    )
    for check in (
        "security --offline=true --threshold=20",
        "verify --recursive-errors=no --man=no",
    ):
        result = subprocess.run(
            ["systemd-analyze", *check.split(), tmp_path / SERVICE_FILE.name],
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stdout + result.stderr


def test_man_page_lists_every_command_and_option():
    page = (REPOSITORY_ROOT / "packaging/drowsyd.1").read_text().replace("\\-", "-")
    for name, command in build_parser()._subparsers._group_actions[0].choices.items():
        assert re.search(rf"(?m)^\.B[IR]? {name}\b", page)
        assert not [
            option for option in re.findall(r"--\w+", command.format_help()) if option not in page
        ]


@pytest.fixture
def run_setup(tmp_path):
    """Runs a script on a directory that imitates a board, with stubs that log their calls."""

    def write_file(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)

    for program in ("apt-get", "systemctl", "drowsyd", "amixer", "alsactl"):
        write_file(f"bin/{program}", f'#!/bin/sh\necho {program} "$@" >>"$ROOT/calls"')
    write_file("bin/dpkg", "#!/bin/sh\necho arm64")
    write_file("bin/aplay", f"#!/bin/sh\necho '{APLAY_OUTPUT}'")
    write_file("boot/firmware/config.txt", "dtparam=audio=on\n")
    write_file("drowsyd.deb", "")
    write_file("calls", "")

    def run_script(script, *options, board=None):
        model, codename = board or BOARDS[script]
        write_file("proc/device-tree/model", model + "\0")
        write_file("etc/os-release", f"VERSION_CODENAME={codename}\n")
        environment = {"ROOT": str(tmp_path), "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
        command = [
            REPOSITORY_ROOT / f"deploy/setup-{script}.sh",
            *options,
            tmp_path / "drowsyd.deb",
        ]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run_script


def read_config_files(directory):
    return {
        path: path.read_text()
        for path in directory.rglob("*")
        if path.suffix in (".toml", ".conf", ".txt")
    }


@pytest.mark.parametrize("script", BOARDS)
def test_setup_configures_device_runs_doctor_and_is_idempotent(run_setup, tmp_path, script):
    assert run_setup(script, "--tuning", "imx219_noir.json").returncode == 0
    first_config_files, calls = read_config_files(tmp_path), (tmp_path / "calls").read_text()
    assert calls.endswith("systemctl restart drowsyd\ndrowsyd doctor\n")
    assert any("RuntimeWatchdogSec" in text for text in first_config_files.values())
    second_result = run_setup(script)
    assert (second_result.returncode, read_config_files(tmp_path)) == (0, first_config_files)
    assert "+ write" not in second_result.stdout
    (tmp_path / "etc/drowsyd/config.toml").touch()
    config = load_config(tmp_path / "etc/drowsyd/config.toml")
    assert (config.audio.device, config.camera.tuning_file) == (
        "plughw:CARD=Device",
        "imx219_noir.json",
    )


@pytest.mark.parametrize("script", BOARDS)
def test_dry_run_changes_nothing(run_setup, tmp_path, script):
    initial_config_files, result = read_config_files(tmp_path), run_setup(script, "--dry-run")
    assert (result.returncode, read_config_files(tmp_path)) == (0, initial_config_files)
    assert result.stdout.endswith("+ drowsyd doctor\n")
    assert all(" sget " in call for call in (tmp_path / "calls").read_text().splitlines())


@pytest.mark.parametrize(
    ("board", "expected_error"),
    [
        (BOARDS["jetson"], "not a Raspberry Pi"),
        (("Raspberry Pi 3", "bullseye"), "supported: bookworm trixie"),
    ],
)
def test_unsupported_board_or_system_is_rejected_before_any_change(
    run_setup, tmp_path, board, expected_error
):
    result = run_setup("pi", board=board)
    assert (result.returncode, (tmp_path / "calls").read_text()) == (1, "")
    assert expected_error in result.stderr


def attach_sensors(directory, *names):
    """Create V4L2 sub-devices with these names, and libcamera's NoIR tuning files."""
    files = {
        f"sys/class/video4linux/v4l-subdev{index}/name": name for index, name in enumerate(names)
    }
    for sensor in ("imx219", "imx477", "imx708", "imx708_wide", "ov5647"):
        files[f"usr/share/libcamera/ipa/rpi/vc4/{sensor}_noir.json"] = "{}"
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text + "\n")
    (directory / "boot/firmware/config.txt").write_text("camera_auto_detect=1\n")


@pytest.mark.parametrize(
    ("names", "tuning"),
    [
        (["imx219 10-0010"], "imx219_noir.json"),
        (["csi2", "pisp-fe", "ov5647 11-0036"], "ov5647_noir.json"),
        (["imx477 10-001a"], "imx477_noir.json"),
        (["imx708_noir", "dw9807 10-000c"], "imx708_noir.json"),
        (["dw9807 10-000c", "imx708_wide_noir"], "imx708_wide_noir.json"),
    ],
)
def test_noir_selects_tuning_for_attached_sensor(run_setup, tmp_path, names, tuning):
    attach_sensors(tmp_path, *names)
    assert run_setup("pi", "--noir").returncode == 0
    (tmp_path / "etc/drowsyd/config.toml").touch()
    assert load_config(tmp_path / "etc/drowsyd/config.toml").camera.tuning_file == tuning


@pytest.mark.parametrize(
    ("names", "expected_error"),
    [([], "no camera is on the ribbon"), (["imx296 10-001a"], "has no imx296_noir.json")],
)
def test_noir_reports_missing_or_unknown_sensor(run_setup, tmp_path, names, expected_error):
    attach_sensors(tmp_path, *names)
    result = run_setup("pi", "--noir")
    assert result.returncode == 1
    assert expected_error in result.stderr


def test_setup_neither_prints_nor_stores_camera_password(run_setup, tmp_path):
    initial_config_files, result = (
        read_config_files(tmp_path),
        run_setup("pi", "--camera", "rtsp://admin:hunter2@cam.example"),
    )
    assert (result.returncode, read_config_files(tmp_path)) == (1, initial_config_files)
    assert "hunter2" not in result.stdout + result.stderr


def test_package_bundles_or_depends_on_every_daemon_library():
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]
    required = {re.match(r"[\w-]+", requirement)[0] for requirement in project["dependencies"]}
    bundled = re.findall(r"(?m)^[\w-]+", (REPOSITORY_ROOT / "packaging/bundled.txt").read_text())
    depends = re.findall(
        r"(?m)^ python3-([\w-]+)", (REPOSITORY_ROOT / "packaging/debian/control").read_text()
    )
    assert required - {*bundled, *depends} == set()


def test_package_bundles_locked_versions_for_newest_board_python():
    lock = tomllib.loads((REPOSITORY_ROOT / "uv.lock").read_text())
    locked_versions = {
        package["name"]: package["version"] for package in lock["package"] if "version" in package
    }
    requirements = (REPOSITORY_ROOT / "packaging/bundled.txt").read_text()
    # The last line for a library is the one for the newest Python.
    bundled_versions = dict(re.findall(r"(?m)^([\w-]+)==([\w.]+)", requirements))
    assert bundled_versions == {name: locked_versions[name] for name in bundled_versions}

"""A wheel and a git URL, installed with the README's command, work outside the checkout."""

import os
import subprocess
import sys

import pytest
from uv import find_uv_bin

from drowsyd.perception.model_directory import DEFAULT_MODEL_DIRECTORY
from support.footage import CLIPS, needs_data, parse_json_lines
from support.polling import wait_until
from support.roots import REPOSITORY_ROOT, run_command
from support.servers import find_free_port, require_program, run_server

CLIP_PATH = CLIPS / "inc1-02.mp4"
CLOSURE_START_S, CLOSURE_END_S = 4.3, 8.7
RTSP_SERVER = ["/usr/bin/python3", REPOSITORY_ROOT / "tests/support/rtsp_file_server.py"]


@pytest.fixture(scope="module", params=["wheel", "git"])
def bin_directory(request, tmp_path_factory):
    directory, uv = tmp_path_factory.mktemp(request.param), find_uv_bin()
    if request.param == "wheel":
        run_command(uv, "build", "--quiet", "--out-dir", directory, REPOSITORY_ROOT)
        (package,) = directory.glob("*.whl")
    elif (REPOSITORY_ROOT / ".git").exists():
        package = f"git+{REPOSITORY_ROOT.as_uri()}"
    else:
        pytest.skip("not a git checkout")
    run_command(
        *(uv, "tool", "install", "--quiet", "--python", sys.executable, package),
        cwd=directory,
        env=os.environ
        | {"UV_TOOL_DIR": f"{directory}/tools", "UV_TOOL_BIN_DIR": f"{directory}/bin"},
    )
    return directory / "bin"


def assert_replay_alarms_during_closure(bin_directory, clip_path):
    output = run_command(
        bin_directory / "drowsyd", "replay", "--json", clip_path, cwd=bin_directory
    )
    (alarm,) = (event for event in parse_json_lines(output) if event["event"] == "microsleep")
    assert CLOSURE_START_S < alarm["t"] < CLOSURE_END_S


def assert_live_command_alarms(bin_directory, command_name, directory, config_text=""):
    config_path, output_path = directory / "device.toml", directory / "output"
    config_path.write_text(
        f"audio.device = 'null'\nstorage = {{dir = '.', run_dir = 'run'}}\n{config_text}"
    )
    command = [bin_directory / "drowsyd", command_name, "--json", "--config", config_path]
    with (
        output_path.open("w") as output,
        subprocess.Popen(command, cwd=directory, stdout=output, stderr=output) as process,
    ):
        try:
            wait_until(output_path.read_text, 60, predicate=lambda text: '"microsleep"' in text)
        finally:
            process.terminate()


@needs_data
def test_installed_command_alarms_on_mp4(bin_directory):
    assert_replay_alarms_during_closure(bin_directory, CLIP_PATH)


@needs_data
def test_installed_command_alarms_on_raw_h264(bin_directory, tmp_path):
    raw_path, ffmpeg = tmp_path / "clip.h264", require_program("ffmpeg")
    run_command(ffmpeg, "-nostdin", "-v", "error", "-i", CLIP_PATH, "-c:v", "copy", raw_path)
    assert_replay_alarms_during_closure(bin_directory, raw_path)


@needs_data
@pytest.mark.slow(duration_s=15)
def test_installed_command_alarms_on_rtsp_stream(bin_directory, tmp_path):
    if subprocess.run([RTSP_SERVER[0], "-c", "from gi.repository import GstRtspServer"]).returncode:
        pytest.skip("python3-gi or gir1.2-gst-rtsp-server-1.0 is not installed")
    port = find_free_port()
    with run_server([*RTSP_SERVER, str(port), CLIP_PATH], port):
        config_text = f"camera.source = 'rtsp://127.0.0.1:{port}/clip'"
        assert_live_command_alarms(bin_directory, "run", tmp_path, config_text)


@pytest.mark.slow(duration_s=15)
def test_installed_demo_alarms(bin_directory, tmp_path):
    assert_live_command_alarms(bin_directory, "demo", tmp_path)


@pytest.mark.parametrize(
    ("extra", "arguments"), [("export", ["build", "faces", "out"]), ("depot", ["demo"])]
)
def test_command_without_its_extra_names_the_extra(bin_directory, tmp_path, extra, arguments):
    command = [bin_directory / f"drowsyd-{extra}", *arguments]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    assert f'".[{extra}]"' in result.stderr


def test_default_model_is_under_ten_megabytes():
    assert 0 < sum(path.stat().st_size for path in DEFAULT_MODEL_DIRECTORY.iterdir()) < 10e6

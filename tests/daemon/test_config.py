"""Loading and validation of configuration files."""

import json
import re
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

from drowsyd.config import loader
from drowsyd.config.loader import load_config
from drowsyd.config.schema import Config, PolicySettings, ThresholdSettings
from drowsyd.protocol.errors import ConfigError

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        (
            "[thresholds]\ndrowzy = 0.5",
            "unknown key 'thresholds.drowzy'; did you mean 'thresholds.drowsy'?",
        ),
        ("[treshold]\ndrowsy = 0.5", "did you mean 'thresholds.drowsy'?"),
        ("device = 'hw:1'", "did you mean 'audio.device'?"),
        (
            "[thresholds]\ndrowsy = 90",
            "drowsy is 90; it must be a probability from 0.01 to 0.999 (for 90%, write 0.9)",
        ),
        ("[thresholds]\ndrowsy = nan", "must be a probability"),
        ("[thresholds]\ndrowsy = '0.5'", "must be a probability"),
        ("[thresholds]\ndrowsy = 0,5", "line 2"),
        ("[thresholds]\ndrowsy = 0.5\nDrowsy = 0.6", "set twice"),
        ("[model]\nthreads = 1.5", "must be an integer"),
        ("[model]\nthreads = true", "must be an integer"),
        ("[audio]\nvolume_percent = 0.8", "must be a percentage from 2 to 100"),
        ("[audio]\ndevice = ''", "not empty"),
        ("[audio]\ntick = 'yes'", "true or false"),
        ("[driver]\nregion_fraction = [0, 0, 640, 480]", "a fraction of the image"),
        ("[policy]\nmicrosleep_s = 4", "rising order"),
        ("[gpio]\nbuzzer_pin = 17\nlight_pin = 17", "uses pin 17 twice"),
        ("[camera]\nrotation_deg = 45", "one of 0, 90, 180, 270"),
        ("format = 2", "this release reads format 1"),
        pytest.param("#" * 2**21, "limit of 1 MB", id="huge"),
    ],
)
def test_invalid_configuration_exits_78_and_names_file_and_cause(
    drowsyd, tmp_path, text, expected_error
):
    (tmp_path / "device.toml").write_text(text)
    status, _, stderr = drowsyd("config", "check", "--config", tmp_path / "device.toml")
    assert (status, stderr.count("\n")) == (78, 1)
    assert "device.toml" in stderr
    assert expected_error in stderr


def test_explicit_file_is_required_but_system_file_is_optional(drowsyd, tmp_path):
    assert drowsyd("config", "check", "--config", tmp_path / "none.toml")[0] == 78
    assert load_config(None) == Config()


def test_bom_crlf_and_letter_case_are_accepted(tmp_path):
    (tmp_path / "a.toml").write_bytes(
        b"\xef\xbb\xbf\r\n[Thresholds]\r\n\r\nDROWSY = 0.9\r\n[camera]\r\nsource='Auto'\r\n"
    )
    config = load_config(tmp_path / "a.toml")
    assert (config.thresholds.drowsy, config.camera.source) == (0.9, "auto")


def test_conf_d_overrides_in_name_order_and_paths_are_relative_to_their_file(drowsyd):
    drop_in_directory = loader.SYSTEM_FILE.parent / "conf.d"
    drop_in_directory.mkdir(parents=True)
    loader.SYSTEM_FILE.write_text(
        "[thresholds]\ndrowsy = 0.6\nyawning = 0.6\n[camera]\nsource = 'a.mp4'"
    )
    (drop_in_directory / "10-fleet.toml").write_text("[thresholds]\ndrowsy = 0.7")
    (drop_in_directory / "20-truck.toml").write_text("[thresholds]\ndrowsy = 0.8")
    (drop_in_directory / "30-old.toml.dpkg-old").write_text("nonsense")
    config = json.loads(drowsyd("config", "check", "--json")[1])["config"]
    assert (config["thresholds"]["drowsy"], config["thresholds"]["yawning"]) == (0.8, 0.6)
    assert config["camera"]["source"] == str(loader.SYSTEM_FILE.parent / "a.mp4")


def test_packaged_file_lists_every_key_at_its_default(tmp_path):
    text = re.sub(r"(?m)^#(?=\w)", "", (ROOT / "packaging" / "config.toml").read_text())
    (tmp_path / "all.toml").write_text(text)
    assert load_config(tmp_path / "all.toml") == Config()
    assert len(re.findall(r"(?m)^\w+ = ", text)) == 1 + sum(map(len, asdict(Config()).values()))


def test_config_check_imports_neither_opencv_nor_onnxruntime():
    script = (
        "import sys, drowsyd.cli as c; c.main(['config', 'check']);"
        "print({'cv2', 'onnxruntime'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")


def test_section_constructor_validates_values():
    with pytest.raises(ConfigError, match="eyes_shut is 90; it must be a probability"):
        ThresholdSettings(eyes_shut=90)
    with pytest.raises(ConfigError, match="rising order"):
        PolicySettings(microsleep_s=4)

from drowsyd.core.process import configure_libraries

configure_libraries()  # as the commands do, before anything imports numpy or OpenCV

# ruff: noqa: E402
import shutil

import pytest
from playwright.sync_api import sync_playwright

from drowsyd.config import loader
from drowsyd.config.schema import Config
from drowsyd.perception.model import load_model

pytest.register_assert_rewrite("support")
pytest_plugins = ["support.suite_plugin"]


@pytest.fixture(autouse=True)
def isolated_system_configuration(monkeypatch, tmp_path):
    monkeypatch.setattr(loader, "SYSTEM_FILE", tmp_path / "etc" / "config.toml")


@pytest.fixture(scope="session")
def model():
    return load_model(Config())


@pytest.fixture
def drowsyd(capfd):
    """Runs the command line in this process and returns (status, stdout, stderr)."""
    from drowsyd.cli import main

    return lambda *arguments: (main(list(map(str, arguments))), *capfd.readouterr())


@pytest.fixture
def export(capfd):
    """Runs drowsyd-export in this process and returns (status, stdout, stderr)."""
    from drowsyd_export.cli import main

    return lambda *arguments: (main(list(map(str, arguments))), *capfd.readouterr())


@pytest.fixture
def recorded_audio(monkeypatch, tmp_path):
    """Records ALSA's default device, and returns a function that reads the recorded samples."""
    from support import alsa

    (tmp_path / "out.raw").touch()
    alsa.apply_config(monkeypatch, tmp_path, alsa.build_recording_config(tmp_path / "out.raw"))
    return lambda: alsa.read_samples(tmp_path / "out.raw")


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page()

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

SKIPS = {
    "test": "def test_server(): pytest.skip('no server')",
    "module": "pytest.skip('no data', allow_module_level=True)",
}


def run_pytest(directory, sources, *options):
    for name, source in sources.items():
        (directory / f"test_{name}.py").write_text(f"import pytest\n{source}\n")
    environment = {"PYTHONPATH": str(Path(__file__).parent), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-v", "-p", "support.suite_plugin", *options],
        cwd=directory,
        env=os.environ | environment | {"PYTEST_ADDOPTS": ""},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(
    ("scope", "options", "expected_status"),
    [
        ("test", "", 0),
        ("test", "--fail-on-skip", 1),
        ("module", "--fail-on-skip -p xdist.plugin -n 1", 1),
    ],
)
def test_skip_fails_run_only_with_fail_on_skip(tmp_path, scope, options, expected_status):
    sources = {"passing": "def test_ok(): pass", "skipping": SKIPS[scope]}
    result = run_pytest(tmp_path, sources, *options.split())
    assert "1 passed, 1 skipped" in result.stdout
    assert result.returncode == expected_status


def test_files_run_in_order_of_slow_test_duration(tmp_path):
    sources = {
        "a": "def test_1(): pass",
        "b": "def test_1(): pass\n@pytest.mark.slow\ndef test_2(): pass",
        "c": "@pytest.mark.slow(duration_s=60)\ndef test_1(): pass",
    }
    result = run_pytest(tmp_path, sources, "--fail-on-skip")
    order = re.findall(r"test_(\w)\.py::test_(\d) PASSED", result.stdout)
    assert order == [("c", "1"), ("b", "1"), ("b", "2"), ("a", "1")]
    assert result.returncode == 0

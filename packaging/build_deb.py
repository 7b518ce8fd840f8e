"""Builds dist/drowsyd_<version>_<architecture>.deb, on a machine of any architecture.

Usage: build_deb.py ARCHITECTURE...
"""

import shutil
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import shtab
from uv import find_uv_bin

from drowsyd import __version__
from drowsyd.cli.parser import build_parser
from drowsyd.config.schema import Config
from drowsyd.outputs.sound.tones import load_sounds
from drowsyd.protocol.events import Sound

PACKAGING_DIRECTORY = Path(__file__).resolve().parent
REPOSITORY_ROOT = PACKAGING_DIRECTORY.parent
BOARD_PYTHON_VERSIONS = ("3.10", "3.11", "3.12", "3.13")
WHEEL_ARCHITECTURES = {"arm64": "aarch64", "amd64": "x86_64"}
# Libraries whose files are identical for every Python version. One that has a python_version
# marker in bundled.txt must not be listed.
COMMON_PATTERNS = (
    *("cv2", "opencv*", "tqdm*", "paho*", "packaging*", "typing_ext*"),
    *("jinja2*", "prometheus_client*"),
)
# Scripts, model conversion tools, test data and type stubs, none of which the daemon uses.
UNUSED_PATTERNS = (
    *("bin", ".lock", "**/*.pyi", "cv2/data/*.xml", "tqdm/*.1", "tqdm/*.sh"),
    *(
        f"onnxruntime/{name}"
        for name in ("backend", "datasets", "quantization", "tools", "transformers")
    ),
    "onnxruntime/capi/libonnxruntime.so*",  # the C library; the Python module has its own copy
)
LICENSE_PATTERNS = ("*/*/LICENSE*", "*/*/LICENCE*", "*/*/licenses/*", "*/*/ThirdPartyNotices*")


def _find_paths(directory: Path, patterns: Iterable[str]) -> list[Path]:
    return [path for pattern in patterns for path in sorted(directory.glob(pattern))]


def _remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()


def _install_wheels(architecture: str, python_version: str, target_directory: Path) -> None:
    subprocess.run(
        [
            *(find_uv_bin(), "pip", "install", "--quiet", "--no-deps", "--only-binary=:all:"),
            "--link-mode=copy",
            f"--python={sys.executable}",
            f"--python-platform={WHEEL_ARCHITECTURES[architecture]}-manylinux_2_28",
            f"--python-version={python_version}",
            f"--target={target_directory}",
            f"--requirement={PACKAGING_DIRECTORY}/bundled.txt",
        ],
        check=True,
    )


def _bundle_libraries(architecture: str, library_directory: Path) -> None:
    """Install the wheels for each board Python, and keep one copy of those in COMMON_PATTERNS."""
    common_directory = library_directory / "common"
    shutil.copytree(
        REPOSITORY_ROOT / "daemon/drowsyd",
        common_directory / "drowsyd",
        ignore=shutil.ignore_patterns("__pycache__", "*.keras"),
    )
    for python_version in BOARD_PYTHON_VERSIONS:
        version_directory = library_directory / f"python{python_version}"
        _install_wheels(architecture, python_version, version_directory)
        for path in _find_paths(version_directory, UNUSED_PATTERNS):
            _remove_path(path)
        for path in _find_paths(version_directory, COMMON_PATTERNS):
            if (common_directory / path.name).exists():
                _remove_path(path)
            else:
                path.move_into(common_directory)


def _collect_licenses(library_directory: Path, output_directory: Path) -> None:
    """Move the license files of the bundled libraries to output_directory, one copy of each."""
    output_directory.mkdir()
    for path in _find_paths(library_directory, LICENSE_PATTERNS):
        top_level_name = path.relative_to(library_directory).parts[1]
        package_name = top_level_name.split("-")[0].replace("cv2", "opencv_python_headless")
        path.replace(output_directory / f"{package_name}-{path.name}")


def _write_completions(output_directory: Path) -> None:
    output_directory.mkdir()
    for shell, file_name in (("bash", "drowsyd"), ("zsh", "_drowsyd")):
        script = shtab.complete(build_parser(), shell)
        (output_directory / file_name).write_text(script, encoding="utf-8")


def build_package(architecture: str) -> None:
    build_directory = REPOSITORY_ROOT / "build" / "deb" / architecture
    shutil.rmtree(build_directory, ignore_errors=True)
    source_directory = shutil.copytree(PACKAGING_DIRECTORY, build_directory / "drowsyd")
    _bundle_libraries(architecture, source_directory / "lib")
    _collect_licenses(source_directory / "lib", source_directory / "licenses")
    _write_completions(source_directory / "completions")
    shutil.copytree(REPOSITORY_ROOT / "docs", source_directory / "manual")
    shutil.copy(REPOSITORY_ROOT / "NOTICE", source_directory)
    (source_directory / "launcher").rename(source_directory / "drowsyd")
    (source_directory / "fault.raw").write_bytes(load_sounds(Config())[Sound.FAULT])
    subprocess.run(
        [
            *("dpkg-buildpackage", "--build=any", "--no-sign", "--no-check-builddeps"),
            f"--host-arch={architecture}",
        ],
        cwd=source_directory,
        check=True,
    )
    (REPOSITORY_ROOT / "dist").mkdir(exist_ok=True)
    for package_path in build_directory.glob("*.deb"):
        package_path.move_into(REPOSITORY_ROOT / "dist")


def main(architectures: list[str]) -> None:
    if not architectures or not set(architectures) <= WHEEL_ARCHITECTURES.keys():
        sys.exit(f"architectures are {architectures}; expected some of {[*WHEEL_ARCHITECTURES]}")
    changelog_path = PACKAGING_DIRECTORY / "debian/changelog"
    if not changelog_path.read_text(encoding="utf-8").startswith(f"drowsyd ({__version__})"):
        sys.exit(f"{changelog_path}: the first entry must be version {__version__}")
    with ThreadPoolExecutor() as executor:
        list(executor.map(build_package, set(architectures)))


if __name__ == "__main__":
    main(sys.argv[1:])

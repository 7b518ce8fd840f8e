"""The contents of the arm64 package, on emulated cores and under every supported Python."""

import os
import shlex
import sys

import pytest
from pytest import approx
from uv import find_uv_bin

from support.footage import DEMO, parse_json_lines, sample_images, write_video
from support.roots import CACHE_DIRECTORY, build_debian_root, get_deb_path, run_command
from support.servers import require_program

JETPACK_NUMPY_VERSIONS = {"3.10": "1.21.5", "3.12": "1.26.4"}


def build_arm_root(suite):
    packages = ["python3", "python3-numpy", "libstdc++6"]
    root = build_debian_root(f"arm-{suite}", suite, packages, "--arch=arm64", "--variant=extract")
    if not (root / "lib").exists():
        (root / "lib").symlink_to("usr/lib")
    return root


def install_conda_python(version):
    """Install conda-forge's arm64 Python as a substitute for JetPack's, and return its path."""
    prefix = CACHE_DIRECTORY / f"arm-python{version}"
    site_packages = prefix / f"lib/python{version}/site-packages"
    if not (site_packages / "numpy").exists():
        run_command(
            require_program("micromamba"),
            *shlex.split("create -q -y -c conda-forge --platform linux-aarch64"),
            *("-p", prefix, f"python={version}"),
            env=os.environ | {"CONDA_OVERRIDE_GLIBC": "2.36"},
        )
        run_command(
            *(find_uv_bin(), "pip", "install", "--python-platform=aarch64-manylinux_2_28"),
            f"--python-version={version}",
            f"--target={site_packages}",
            f"numpy=={JETPACK_NUMPY_VERSIONS[version]}",
        )
    return prefix / "bin" / "python3"


@pytest.fixture(scope="module")
def qemu_path():
    """From Debian 13, because Debian 12's qemu crashes on onnxruntime."""
    root = build_debian_root("qemu", "trixie", ["qemu-user"], "--variant=extract")
    return root / "usr/bin/qemu-aarch64"


@pytest.fixture(scope="module")
def launcher_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("arm")
    run_command("dpkg", "-x", get_deb_path("arm64"), directory)
    return directory / "usr/bin/drowsyd"


@pytest.fixture(scope="module")
def clip_path(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clip") / "a.mp4", sample_images(DEMO, 3, 10, 6), 6)


@pytest.fixture(scope="module")
def native_events(clip_path):
    output = run_command(sys.executable, "-m", "drowsyd", "replay", "--json", clip_path)
    return parse_json_lines(output)


@pytest.mark.slow(duration_s=40)
@pytest.mark.parametrize(
    ("cpu", "suite", "conda_version"),
    [
        ("a53", "bookworm", None),
        ("a53", "trixie", None),
        ("a72", "trixie", None),
        ("a76", "trixie", None),
        ("a76", "bookworm", "3.10"),
        ("a76", "bookworm", "3.12"),
    ],
)
def test_emulated_replay_matches_native_events(
    qemu_path, launcher_path, clip_path, native_events, cpu, suite, conda_version
):
    root = build_arm_root(suite)
    if conda_version:
        python_path, library_path = install_conda_python(conda_version), ""
    else:
        python_path = root / "usr/bin/python3"
        library_path = ":".join(f"{root}/usr/lib/aarch64-linux-gnu/{n}" for n in ("blas", "lapack"))
    output = run_command(
        *(qemu_path, "-cpu", f"cortex-{cpu}", "-L", root, "-E", f"LD_LIBRARY_PATH={library_path}"),
        *(python_path, "-I", launcher_path, "replay", "--json", clip_path),
        env={},
    )
    events = parse_json_lines(output)
    assert (
        [event["event"] for event in events]
        == [event["event"] for event in native_events]
        == ["yawn", "microsleep"]
    )
    assert [event["t"] for event in events] == approx([event["t"] for event in native_events])

import re
import shutil

import pytest

from drowsyd import __version__
from support.footage import DEMO, parse_json_lines
from support.roots import (
    PACKAGE_DEPENDENCIES,
    REPOSITORY_ROOT,
    build_debian_root,
    get_deb_path,
    get_mirror_url,
    run_command,
)


def build_base_tarball():
    return build_debian_root(
        "bookworm.tar.gz", "bookworm", ["systemd", *PACKAGE_DEPENDENCIES], "--variant=minbase"
    )


@pytest.fixture(scope="module")
def old_repository(tmp_path_factory):
    """A repository that contains this package under a lower version."""
    tree, repository = tmp_path_factory.mktemp("tree"), tmp_path_factory.mktemp("repository")
    run_command("dpkg-deb", "--raw-extract", get_deb_path("amd64"), tree / "old")
    run_command(
        "sed", "-i", f"s/^Version: .*/Version: {__version__}~old/", tree / "old/DEBIAN/control"
    )
    run_command("dpkg-deb", "-Znone", "--build", tree / "old", repository / "old.deb")
    (repository / "Packages").write_text(run_command("dpkg-scanpackages", ".", cwd=repository))
    return repository


@pytest.mark.parametrize("architecture", ["arm64", "amd64"])
def test_package_is_at_most_100_mb(architecture):
    assert get_deb_path(architecture).stat().st_size <= 100e6


@pytest.mark.parametrize("architecture", ["arm64", "amd64"])
def test_lintian_is_clean(architecture):
    assert (
        run_command("lintian", "--allow-root", "--fail-on=none", get_deb_path(architecture)) == ""
    )


def test_piuparts_passes_install_upgrade_and_purge(old_repository):
    log = run_command(
        *(
            "unshare",
            "-m",
            "piuparts",
            "--distribution=bookworm",
            f"--mirror={get_mirror_url()} main",
            f"--basetgz={build_base_tarball()}",
        ),
        *(
            f"--bindmount={old_repository}",
            f"--extra-repo=deb [trusted=yes] file://{old_repository} ./",
            get_deb_path("amd64"),
        ),
    )
    assert "PASS: Installation, upgrade and purging tests" in log


def test_only_purge_deletes_config_and_data(old_repository, tmp_path):
    run_command("tar", "-xf", build_base_tarball(), "-C", tmp_path)
    run_command("cp", old_repository / "old.deb", get_deb_path("amd64"), tmp_path)
    run_command("chroot", tmp_path, "dpkg", "--install", "old.deb")
    user_paths = [tmp_path / "etc/drowsyd/config.toml", tmp_path / "var/lib/drowsyd/data"]
    for path in user_paths:
        path.parent.mkdir(exist_ok=True)
        path.write_text("# mine\n")
    run_command("chroot", tmp_path, "dpkg", "--install", get_deb_path("amd64").name)
    assert "OK" in run_command("chroot", tmp_path, "drowsyd", "config", "check")
    run_command("chroot", tmp_path, "dpkg", "--remove", "drowsyd")
    assert [path.read_text() for path in user_paths] == ["# mine\n"] * 2
    assert not (tmp_path / "usr/lib/drowsyd").exists()
    run_command("chroot", tmp_path, "dpkg", "--purge", "drowsyd")
    assert not any(path.parent.exists() for path in user_paths)


def test_jetson_drop_in_is_installed_only_on_jetson_and_removed_with_package(tmp_path):
    run_command("tar", "-xf", build_base_tarball(), "-C", tmp_path)
    run_command("cp", get_deb_path("amd64"), tmp_path)
    drop_in = tmp_path / "etc/systemd/system/drowsyd.service.d/10-jetson.conf"
    run_command("chroot", tmp_path, "dpkg", "--install", get_deb_path("amd64").name)
    assert not drop_in.is_symlink()
    (tmp_path / "etc/nv_tegra_release").touch()
    run_command("chroot", tmp_path, "dpkg-reconfigure", "drowsyd")
    assert "DevicePolicy=auto" in run_command(
        "chroot", tmp_path, "cat", drop_in.relative_to(tmp_path)
    )
    run_command("chroot", tmp_path, "dpkg", "--remove", "drowsyd")
    assert not drop_in.parent.exists()


@pytest.fixture(scope="module")
def installed_root(tmp_path_factory):
    """Debian 12 with the package: Python 3.11, numpy 1.24 and PyAV 10, as on Raspberry Pi OS."""
    root = tmp_path_factory.mktemp("installed")
    run_command("tar", "-xf", build_base_tarball(), "-C", root)
    shutil.copy(get_deb_path("amd64"), root / "drowsyd.deb")
    run_command("chroot", root, "dpkg", "--install", "drowsyd.deb")
    return root


def test_documented_command_imports_monitor_from_package(installed_root):
    manual = (REPOSITORY_ROOT / "docs/api.md").read_text()
    (installed_root / "program.py").write_text(re.search(r"(?s)```python\n(.*?)```", manual)[1])
    shutil.copy(DEMO, installed_root / "trip.mp4")
    command = re.search(r"(?m)^PYTHONPATH=.*", manual)[0]
    output = run_command("chroot", installed_root, "sh", "-c", command)
    assert re.findall(r" s: (\w+)", output)[:2] == ["yawn", "microsleep"]


def test_raw_h264_replays_with_system_pyav(installed_root):
    run_command("ffmpeg", "-nostdin", "-v", "error", "-i", DEMO, installed_root / "trip.h264")
    output = run_command("chroot", installed_root, "drowsyd", "replay", "--json", "trip.h264")
    assert [event["event"] for event in parse_json_lines(output)][:2] == ["yawn", "microsleep"]

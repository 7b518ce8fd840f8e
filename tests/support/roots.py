"""Debian systems for the rigs, built once and cached under build/rigs."""

import fcntl
import subprocess
from pathlib import Path

from drowsyd import __version__

REPOSITORY_ROOT = Path(__file__).parents[2]
CACHE_DIRECTORY = REPOSITORY_ROOT / "build" / "rigs"
PACKAGE_DEPENDENCIES = [
    "alsa-utils",
    "python3-av",
    "python3-numpy",
    "python3-soundfile",
    "python3-systemd",
]


def run_command(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, text=True, stdout=subprocess.PIPE, **options
    ).stdout


def get_deb_path(architecture):
    return REPOSITORY_ROOT / "dist" / f"drowsyd_{__version__}_{architecture}.deb"


def get_mirror_url():
    return run_command(
        "apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"
    ).split()[0]


def build_debian_root(name, suite, packages, *options):
    """Return a cached root directory or, if name ends in .tar.gz, an archive of one."""
    target_path, partial_path = CACHE_DIRECTORY / name, CACHE_DIRECTORY / f"partial-{name}"
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with (CACHE_DIRECTORY / f"{name}.lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)  # rigs that run in parallel share a system
        if not target_path.exists():
            run_command("rm", "-rf", "--one-file-system", partial_path)
            run_command(
                *("unshare", "-m", "mmdebstrap", f"--include={','.join(packages)}", *options),
                *(suite, partial_path, get_mirror_url()),
            )
            partial_path.rename(target_path)
    return target_path

"""A backup is one zip file with the database, the settings, the secrets and the broker's logins."""

import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
import zipfile
import zlib
from contextlib import closing
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from drowsyd import __version__
from drowsyd.protocol.errors import DrowsydError
from drowsyd.protocol.files import replace_atomically
from drowsyd_depot.config import (
    SECRETS_FILENAME,
    SETTINGS_FILENAME,
    SQLITE_FILENAME,
    Config,
    load_config,
)
from drowsyd_depot.fleet.enrolment import ACL_PATH, BROKER_CONFIG_PATH, PASSWORDS_PATH

FORMAT_VERSION = 1
_MANIFEST_FILENAME, _DUMP_FILENAME = "backup.json", "postgresql.dump"
_CONFIG_FILES = (SETTINGS_FILENAME, SECRETS_FILENAME, BROKER_CONFIG_PATH, PASSWORDS_PATH, ACL_PATH)


def _run_postgresql_client(program: str, url: str, *arguments: str | Path) -> None:
    """The password is passed in PGPASSWORD, because all users can read a process's arguments."""
    if not shutil.which(program):
        raise DrowsydError(f"{program} is missing; install it: apt install postgresql-client")
    parameters = {name: str(value) for name, value in conninfo_to_dict(url).items()}
    environment = dict(os.environ)
    if "password" in parameters:
        environment["PGPASSWORD"] = parameters.pop("password")
    options = "--no-owner", "--no-password", "--dbname", make_conninfo("", **parameters)
    result = subprocess.run(
        [program, *options, *arguments], env=environment, capture_output=True, text=True
    )
    if result.returncode:
        raise DrowsydError(" ".join(result.stderr.split()))


def _dump_database(config: Config, output_directory: Path) -> Path:
    if url := config.settings.database:
        dump_path = output_directory / _DUMP_FILENAME
        _run_postgresql_client("pg_dump", url, "--format=custom", "--file", dump_path)
    else:
        dump_path = output_directory / SQLITE_FILENAME
        with closing(sqlite3.connect(config.sqlite_path, timeout=30)) as connection:
            connection.execute("VACUUM INTO ?", (str(dump_path),))
    return dump_path


def create_backup(config: Config, output_path: Path) -> None:
    """Write `output_path` atomically. The depot may be running."""
    manifest = {"format": FORMAT_VERSION, "version": __version__, "folder": str(config.directory)}
    with (
        tempfile.TemporaryDirectory(dir=output_path.parent, prefix=".backup-") as temp_directory,
        replace_atomically(output_path, mode=0o600) as temp_path,
        zipfile.ZipFile(temp_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        dump_path = _dump_database(config, Path(temp_directory))
        archive.writestr(_MANIFEST_FILENAME, json.dumps(manifest))
        archive.write(dump_path, dump_path.name)
        for name in _CONFIG_FILES:
            if (config.directory / name).exists():
                archive.write(config.directory / name, name)


def _extract_backup(backup_path: Path, output_directory: Path) -> str:
    """Return the path of the directory that was backed up."""
    try:
        with zipfile.ZipFile(backup_path) as archive:
            manifest = json.loads(archive.read(_MANIFEST_FILENAME))
            if manifest["format"] != FORMAT_VERSION:
                raise DrowsydError(
                    f"{backup_path}: the backup has format {manifest['format']}; "
                    f"this release reads format {FORMAT_VERSION}"
                )
            for name in {*_CONFIG_FILES, SQLITE_FILENAME, _DUMP_FILENAME} & set(archive.namelist()):
                Path(archive.extract(name, output_directory)).chmod(0o600)
            for name in (SETTINGS_FILENAME, SECRETS_FILENAME):
                archive.getinfo(name)  # raises KeyError if it is missing
            return manifest["folder"]
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError) as error:
        raise DrowsydError(f"{backup_path}: not a complete depot backup ({error})") from error


def _restore_postgresql(url: str, dump_path: Path) -> None:
    with psycopg.connect(url) as connection:
        query = "SELECT 1 FROM pg_tables WHERE tablename = 'django_migrations'"
        if connection.execute(query).fetchone():
            raise DrowsydError("the PostgreSQL database is not empty; create a new one first")
    _run_postgresql_client("pg_restore", url, "--single-transaction", dump_path)


def restore_backup(backup_path: Path, directory: Path) -> None:
    """`directory`, and a PostgreSQL database, must be empty: nothing is overwritten.

    As an exception, a `depot.toml` in `directory` is kept, so that it can name another database.
    """
    directory.mkdir(0o700, parents=True, exist_ok=True)
    if {path.name for path in directory.iterdir()} - {SETTINGS_FILENAME}:
        raise DrowsydError(f"{directory}: the directory is not empty; move it away first")
    with tempfile.TemporaryDirectory(dir=directory) as temp_name:
        original_directory = _extract_backup(backup_path, temp_directory := Path(temp_name))
        if (directory / SETTINGS_FILENAME).exists():
            shutil.copy(directory / SETTINGS_FILENAME, temp_directory)
        url = load_config(temp_directory).settings.database
        dump_path = temp_directory / _DUMP_FILENAME
        if bool(url) != dump_path.exists():
            engine = "PostgreSQL" if dump_path.exists() else "SQLite"
            raise DrowsydError(
                f"{backup_path}: a backup from {engine} can be restored only to {engine}"
            )
        if url:
            _restore_postgresql(url, dump_path)
            dump_path.unlink()
        if (path := temp_directory / BROKER_CONFIG_PATH).exists():
            text = path.read_text(encoding="utf-8")
            text = text.replace(original_directory, str(directory.absolute()))
            path.write_text(text, encoding="utf-8")
        for path in list(temp_directory.iterdir()):
            path.move_into(directory)

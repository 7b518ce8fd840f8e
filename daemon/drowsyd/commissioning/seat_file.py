"""Stores the selected seat in a drop-in file, in the configuration's `conf.d` directory."""

from pathlib import Path

from drowsyd.config import loader
from drowsyd.config.schema import DriverSettings
from drowsyd.protocol.errors import DrowsydError
from drowsyd.protocol.files import replace_atomically

_FILE_NAME = "90-seat.toml"  # sorts after the files of the set-up script and the playbook
_KEYS = ("region_fraction", "seat_fraction")
_QUALIFIED_KEYS = [f"driver.{key}" for key in _KEYS]
_FILE_HEADER = "# Written by `drowsyd aim` each time that the seat is chosen.\n[driver]\n"


class SeatFile:
    """Each change first validates all files, because the service rejects an invalid reload."""

    def __init__(self, config_path: Path | None) -> None:
        self._config_path = config_path
        self.path = (config_path or loader.SYSTEM_FILE).parent / "conf.d" / _FILE_NAME

    def save(self, settings: DriverSettings) -> DriverSettings:
        """Write `settings`, and return the driver settings that result from all files."""
        loader.load_config(self._config_path)
        self._require_no_override()
        text = _FILE_HEADER + "".join(f"{key} = {list(getattr(settings, key))}\n" for key in _KEYS)
        try:
            # The service runs as another user, and sudo's umask could deny it read access.
            for directory in (self.path.parent.parent, self.path.parent):
                if not directory.exists():
                    directory.mkdir()
                    directory.chmod(0o755)
            with replace_atomically(self.path, mode=0o644) as temp_path:
                temp_path.write_text(text, encoding="utf-8")
                loader.read_file_settings(temp_path)  # raises if the text is invalid
        except OSError as error:
            raise self._build_write_error(error) from error
        return loader.load_config(self._config_path).driver

    def remove(self) -> DriverSettings:
        """Delete the file, and return the driver settings that result from the other files."""
        loader.load_config(self._config_path)
        try:
            self.path.unlink(missing_ok=True)
        except OSError as error:
            raise self._build_write_error(error) from error
        return loader.load_config(self._config_path).driver

    def _require_no_override(self) -> None:
        for file in loader.list_config_files(self._config_path):
            if file.parent == self.path.parent and file > self.path:
                keys = [name for name in loader.read_file_settings(file) if name in _QUALIFIED_KEYS]
                if keys:
                    raise DrowsydError(
                        f"the seat was not saved, because {file} overrides {' and '.join(keys)}; "
                        "remove that from the file, and tap again"
                    )

    def _build_write_error(self, error: OSError) -> DrowsydError:
        fix = "; start drowsyd aim with sudo" if isinstance(error, PermissionError) else ""
        return DrowsydError(f"{self.path} cannot be changed: {error.strerror}{fix}")

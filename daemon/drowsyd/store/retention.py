"""Applies storage.keep_days to the event store and to its quarantined copies."""

import logging
import time
from pathlib import Path

from drowsyd.config.schema import StorageSettings
from drowsyd.store.event_store import EventStore
from drowsyd.store.file_age import CREATION_SUFFIX, measure_age_s

log = logging.getLogger(__name__)


def _list_quarantined_files(settings: StorageSettings) -> list[Path]:
    directory = Path(settings.dir)
    return [*directory.glob("*.corrupt-*.db"), *directory.glob("*.corrupt")]


def _is_exempt(path: Path, settings: StorageSettings) -> bool:
    """Releases up to 0.4.1 recorded no creation time."""
    return settings.keep_legacy and not path.with_suffix(CREATION_SUFFIX).exists()


def warn_about_legacy_data(store: EventStore, settings: StorageSettings) -> None:
    has_exempt_file = any(_is_exempt(path, settings) for path in _list_quarantined_files(settings))
    has_exempt_data = has_exempt_file or (settings.keep_legacy and store.has_legacy_rows())
    if settings.keep_days and has_exempt_data:
        log.warning(
            "new records are deleted after storage.keep_days (%g); those that an older release "
            "stored in %s are kept until you set storage.keep_legacy = false",
            settings.keep_days,
            settings.dir,
        )


def delete_expired_data(store: EventStore, settings: StorageSettings, clock_is_set: bool) -> None:
    max_age_s = settings.keep_days * 86400
    for path in _list_quarantined_files(settings):
        if not _is_exempt(path, settings) and measure_age_s(path, clock_is_set) > max_age_s:
            for file_path in (Path(f"{path}-journal"), path, path.with_suffix(CREATION_SUFFIX)):
                file_path.unlink(missing_ok=True)
    if clock_is_set:  # otherwise the age of a row is unknown
        store.delete_expired(time.time() - max_age_s, settings.keep_legacy)

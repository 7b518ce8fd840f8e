"""Recognizes an erased driver in a roster, without storing the driver's name.

The key of the hash is in secrets.json, so the database alone cannot confirm a guessed name.
"""

from collections.abc import Callable, Iterable
from functools import cache

from django.utils.crypto import salted_hmac

from drowsyd_depot.models import DriverTombstone


def _compute_digest(identifier_type: str, identifier: str) -> str:
    return salted_hmac(f"erased {identifier_type}", identifier, algorithm="sha256").hexdigest()


def create_tombstones(keys: Iterable[str], external_id: str | None, last_start: float) -> None:
    """`keys` are the driver's normalized names."""
    identifiers = [("name", key) for key in keys]
    if external_id is None:
        identifiers += [("name without id", key) for _, key in identifiers]
    else:
        identifiers.append(("id", external_id))
    DriverTombstone.objects.bulk_create(
        DriverTombstone(digest=_compute_digest(*identifier), last_start=last_start)
        for identifier in identifiers
    )


def load_erasure_filter() -> Callable[[str, str | None, float], bool]:
    """Return a function of a shift's normalized driver name, external id and start time.

    It returns whether the shift is that of an erased driver. A different id means a namesake.
    """
    last_starts = dict(
        DriverTombstone.objects.order_by("last_start").values_list("digest", "last_start")
    )

    @cache
    def get_last_start(identifier_type: str, identifier: str) -> float:
        return last_starts.get(_compute_digest(identifier_type, identifier), float("-inf"))

    def is_erased(key: str, external_id: str | None, start: float) -> bool:
        if not external_id:
            return start <= get_last_start("name", key)
        return start <= max(
            get_last_start("id", external_id), get_last_start("name without id", key)
        )

    return is_erased

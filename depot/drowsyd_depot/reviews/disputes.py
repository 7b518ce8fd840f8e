"""A driver's dispute of a verdict. It is open until a reviewer changes or confirms the verdict."""

import time

from django.db import transaction

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.database.locks import lock_vehicles
from drowsyd_depot.models import Dispute, Driver, Episode

MAX_DISPUTE_LENGTH = 4000


@transaction.atomic
def open_dispute(episode: Episode, driver: Driver, text: str) -> Dispute:
    """Raise DrowsydError, with a message for the driver, if the dispute is not permitted."""
    lock_vehicles(id=episode.vehicle_id)
    episode.refresh_from_db()
    if episode.driver_id != driver.id:
        raise DrowsydError("this alarm belongs to another driver")
    if not episode.verdict:
        raise DrowsydError("this alarm has no verdict to dispute")
    if episode.disputes.filter(driver=driver, resolved_time=None).exists():
        raise DrowsydError(
            "you have already disputed this verdict; a reviewer has not yet answered"
        )
    if not 0 < len(text := text.strip()) <= MAX_DISPUTE_LENGTH:
        raise DrowsydError(f"the explanation must have 1 to {MAX_DISPUTE_LENGTH:,} characters")
    episode.disputed = True
    episode.save(update_fields=["disputed"])
    return episode.disputes.create(
        driver=driver, time=time.time(), text=text, reason=episode.reason
    )


@transaction.atomic
def resolve_disputes(episode: Episode, username: str) -> None:
    lock_vehicles(id=episode.vehicle_id)
    open_disputes = episode.disputes.filter(resolved_time=None)
    open_disputes.update(resolved_time=time.time(), resolved_by=username)
    Episode.objects.filter(id=episode.id, disputed=True).update(disputed=False)
    episode.disputed = False

from argparse import ArgumentParser
from typing import Any

from django.db import transaction

from drowsyd.protocol.errors import DrowsydError
from drowsyd_depot.accounts.audit import log_action
from drowsyd_depot.database.locks import lock_vehicles
from drowsyd_depot.fleet.enrolment import revoke_vehicle
from drowsyd_depot.management.base import BROKER_RELOAD_HINT, DepotCommand
from drowsyd_depot.models import Shift, Trip, Vehicle


class Command(DepotCommand):
    help = "remove a vehicle and its broker login"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("vehicle")
        parser.add_argument(
            "--delete-records",
            action="store_true",
            help="also delete its trips, alarms, clips and shifts; this cannot be undone",
        )

    def handle(self, *, vehicle: str, delete_records: bool, **options: Any) -> None:
        with transaction.atomic():
            if not (vehicle_id := lock_vehicles(name=vehicle).get(vehicle)):
                raise DrowsydError(f"no vehicle is named {vehicle!r}")
            trip_count = Trip.objects.filter(vehicle=vehicle_id).count()
            shift_count = Shift.objects.filter(vehicle=vehicle_id).count()
            if (trip_count or shift_count) and not delete_records:
                raise DrowsydError(
                    f"{vehicle!r} has records (trips: {trip_count}, shifts: {shift_count}); "
                    "to delete them too, add --delete-records"
                )
            Vehicle.objects.filter(id=vehicle_id).delete()
            log_action(None, "removed a vehicle", vehicle)
        self.stdout.write(f"removed {vehicle}")
        if revoke_vehicle(self.config, vehicle):
            self.stdout.write(f"Its broker login is removed too. {BROKER_RELOAD_HINT}")

import json
import sys
from typing import Any

from drowsyd_depot import jobs
from drowsyd_depot.management.base import DepotCommand
from drowsyd_depot.models import Episode, Notification, RejectedMessage, Trip, Vehicle


class Command(DepotCommand):
    help = "print the depot's counts and problems as JSON"

    def handle(self, **options: Any) -> None:
        problems = {name: state["problem"] for name, state in jobs.get_failing_jobs().items()}
        status = {
            "vehicles": Vehicle.objects.count(),
            "episodes": Episode.objects.count(),
            "alarms": Episode.objects.filter(silent=False).count(),
            "reviewed": Episode.objects.exclude(verdict="").count(),
            "notices_waiting": Notification.objects.filter(due_time__isnull=False).count(),
            "trips_to_add_up": Trip.objects.filter(stale_since__isnull=False).count(),
            "set_aside": RejectedMessage.get_total_count(),
            "problems": problems,
        }
        self.stdout.write(json.dumps(status))
        if problems:
            sys.exit(1)

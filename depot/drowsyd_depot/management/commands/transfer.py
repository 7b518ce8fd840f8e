from typing import Any

from drowsyd_depot.management.base import DepotCommand
from drowsyd_depot.operations.transfer import transfer_to_postgresql


class Command(DepotCommand):
    help = "copy the SQLite database to the PostgreSQL database that depot.toml names"

    def handle(self, **options: Any) -> None:
        row_count = transfer_to_postgresql(self.config)
        self.stdout.write(f"copied {row_count:,} rows to PostgreSQL")
        self.stdout.write(
            f"Delete {self.config.sqlite_path} when you have checked the result. "
            "Retention and erasure no longer apply to that file."
        )

"""Upgrades the database schema at startup."""

from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from drowsyd.protocol.errors import ConfigError
from drowsyd_depot.config import Config


def migrate_database(config: Config) -> None:
    """Apply pending migrations. Raise ConfigError if a later release has migrated the database."""
    if not config.settings.database:
        config.sqlite_path.touch(0o600)
    executor = MigrationExecutor(connection)
    loader = executor.loader
    if unknown := sorted(loader.applied_migrations.keys() - loader.disk_migrations.keys()):
        raise ConfigError(
            f"{config.directory}: the database is from a later release "
            f"(it has the migration {unknown[-1][1]}); install that release, or restore a backup"
        )
    if executor.migration_plan(loader.graph.leaf_nodes()):
        call_command("migrate", verbosity=0)

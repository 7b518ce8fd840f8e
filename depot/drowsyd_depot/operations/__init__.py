"""Running the depot: the server process, its workers, and backups."""

"""The rights of one driver: the export of all that is held, and its erasure."""

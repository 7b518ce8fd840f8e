"""The Django management commands behind `drowsyd-depot`."""

PROGRAM = "drowsyd-depot"

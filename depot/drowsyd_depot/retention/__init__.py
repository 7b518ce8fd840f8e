"""Deletes records: those past their retention period, and those in an erased shift."""

"""Turns probabilities and time into events and alarms. It does no I/O and reads no clock."""

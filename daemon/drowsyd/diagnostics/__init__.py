"""Diagnoses a device: the checks behind `drowsyd doctor`, its bundle, and `drowsyd bench`."""

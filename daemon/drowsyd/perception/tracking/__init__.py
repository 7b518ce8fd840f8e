"""Detects the driver's face and tracks it."""

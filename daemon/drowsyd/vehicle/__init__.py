"""Inputs from the vehicle: speed, location and the driver's button."""

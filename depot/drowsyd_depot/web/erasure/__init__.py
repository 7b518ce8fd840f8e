"""Exporting and erasing a driver from the driver's page."""

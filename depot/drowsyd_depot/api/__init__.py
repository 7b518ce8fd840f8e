"""The HTTP API at /api/v1, built with Django Ninja."""

"""Notifications: what is queued, and its delivery by webhook and e-mail."""

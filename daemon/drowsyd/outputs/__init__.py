"""The consumers of each step: sound, GPIO, records, messages and metrics."""

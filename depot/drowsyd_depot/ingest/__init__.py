"""Ingestion from the broker or a copied event store. It is idempotent and independent of order."""

"""Database access that Django's ORM does not provide: upserts, locking and schema upgrades."""

"""Login, passwords, and the admin page: users, the audit log and rejected messages."""

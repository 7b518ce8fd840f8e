"""CSV downloads for users who are logged in."""

"""The running daemon: its pipeline, status, control socket and systemd integration."""

"""The board, which shows the current status of each vehicle."""

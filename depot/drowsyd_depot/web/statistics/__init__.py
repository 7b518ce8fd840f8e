"""The pages of drivers, vehicles, trips and configuration changes."""

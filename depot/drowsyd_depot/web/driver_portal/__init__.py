"""The pages on which a driver sees their own alarms and disputes a verdict."""

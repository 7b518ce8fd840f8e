"""Reviewing alarms: verdicts, clips, and the export of reviewed clips as labelled data."""

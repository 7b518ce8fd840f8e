"""Detectors. Each reads the signals of one frame and reports one cue; none raises an event."""

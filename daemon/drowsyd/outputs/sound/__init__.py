"""Synthesizes the sounds and plays them through ALSA."""

"""Synthesizes labelled frames and clips from aligned photos."""

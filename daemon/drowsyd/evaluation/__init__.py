"""Scores a model on labelled clips."""

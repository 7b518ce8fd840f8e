"""Reads the public photo datasets and labelled video."""

"""Trains and fine-tunes the default model."""

"""Converts images to signals: the face tracker, the ten-frame window and the networks."""

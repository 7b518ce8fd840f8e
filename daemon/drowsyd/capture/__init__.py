"""Live frame sources: cameras, and video files played in real time."""

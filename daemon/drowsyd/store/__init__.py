"""The data that a device keeps: the event store, signals files and the queue of clips."""

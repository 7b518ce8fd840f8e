"""The review queue, the page of one episode, its clip, and the export of reviewed clips."""

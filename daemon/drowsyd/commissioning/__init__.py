"""The web page of `drowsyd aim`, with which an installer sets up a device."""

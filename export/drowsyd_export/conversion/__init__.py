"""Converts Keras models to the ONNX model directories that the daemon runs."""

"""The values that pass between the stages of the pipeline, and utilities for all stages."""

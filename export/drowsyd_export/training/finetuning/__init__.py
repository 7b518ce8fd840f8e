"""Fine-tunes a face model on a fleet's labelled clips."""

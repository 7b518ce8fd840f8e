"""The columns of labels.csv, which the depot exports and evaluation reads."""

LABEL_COLUMNS = ("clip", "person", "light", "eyewear", "kind", "start_s", "end_s")

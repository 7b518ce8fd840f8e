"""The recipe of the paper: records, augmentation, training and export of two-class networks."""

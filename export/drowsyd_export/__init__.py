"""Builds drowsyd's models: teacher labels, synthesis, training and export."""

import os
from functools import partial

from drowsyd.core.process import configure_libraries, retain_freed_memory

configure_libraries()
retain_freed_memory(2000)  # Otherwise page faults take a quarter of the training time.

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # nearly twice as fast on AMD processors
os.environ["KERAS_BACKEND"] = "tensorflow"

import numpy as np  # noqa: E402  (after configure_libraries)

# Importing TensorFlow 2.22 sets an attribute on np.issubdtype. That raises AttributeError since
# numpy 2.6, where the function is a builtin. A partial object accepts attributes.
np.issubdtype = partial(np.issubdtype)

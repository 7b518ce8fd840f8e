"""The networks, in Keras."""

import tensorflow as tf

# With oneDNN on, TensorFlow 2.22's operator fusion crashes the process on the face detector.
tf.config.optimizer.set_experimental_options({"remapping": False})

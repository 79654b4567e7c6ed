"""Private federated learning across hospitals."""

import os

# Read when TensorFlow starts. Sites run side by side, so each operation keeps to one thread.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

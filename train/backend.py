"""Keras with fast settings. Import it from here: the back ends read these only once."""

import os
from typing import Any

from handforge.errors import require

os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# JAX would take most of the GPU's memory, and no second run could start.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

keras: Any = require("keras", "train")

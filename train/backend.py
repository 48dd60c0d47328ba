"""Keras with fast settings. Import it from here: the back ends read these only once."""

from typing import Any

from handforge.keras_files import import_keras

keras: Any = import_keras()

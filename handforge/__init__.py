"""What the generator, the trainer and an application share. No TensorFlow, no renderer."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from handforge.estimator import Estimator, Hand

__all__ = ["Estimator", "Hand"]


def __getattr__(name: str) -> Any:
    # On first use, so that no command's --help waits for Numba.
    if name in __all__:
        from handforge import estimator

        return getattr(estimator, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""How long a run trains, and the learning rate along the way."""

import math
from dataclasses import dataclass, field
from typing import Any

_WARM_UP = 0.03


@dataclass
class Progress:
    """What a checkpoint knows beside the weights."""

    steps: int = 0
    seconds: float = 0.0
    """Spent training and validating, over all sittings. Starting up and compiling are left out."""
    history: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Budget:
    """Training ends with whichever runs out first."""

    steps: float = math.inf
    seconds: float = math.inf

    def used(self, progress: Progress, steps_ahead: float = 0.0) -> float:
        return max((progress.steps + steps_ahead) / self.steps, progress.seconds / self.seconds)

    def rate_factor(self, progress: Progress) -> float:
        """The next step's share of the peak rate: a short climb, then a straight line to 0."""
        used = min(self.used(progress, steps_ahead=0.5), 1.0)
        return min(used / _WARM_UP, (1 - used) / (1 - _WARM_UP))

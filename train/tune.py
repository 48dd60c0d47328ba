"""Search a preset's size and learning rate, on validation frames only."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eval.tables import Table
from handforge.cli import main
from train.pose import Data


@dataclass(frozen=True, kw_only=True)
class Tune(Data):
    """Search with Optuna for a model that is both small and good. Repeat the command to resume."""

    out: Path
    """The search's folder. Each finished trial is a run in it."""
    model: str = "voting"
    """The preset to vary."""
    trials: int = 30
    """How many in all, pruned ones included. Raise it later to search on."""
    minutes: float | None = None
    """Each trial's budget; 2 if neither this nor --steps is given."""
    steps: int | None = None
    size_cost: float = 0.5
    """The error in mm that a model must gain to be worth twice the parameters."""
    json: bool = False

    def run(self) -> dict[str, Any]:
        """Search, and return what search.json holds."""
        from train.search import search

        result = search(self)
        print(json.dumps(result) if self.json else _as_text(result))
        return result


def _as_text(result: dict[str, Any]) -> str:
    rows = [
        [
            trial["run"],
            f"{trial['error']:.2f}",
            f"{trial['parameters']:,}",
            "best" if trial == result["best"] else "",
            ", ".join(f"{name} {value:.4g}" for name, value in trial["choices"].items()),
        ]
        for trial in result["front"]
    ]
    titles = ["run", f"{result['validation']} validation error", "parameters", "", "choices"]
    return (
        f"{result['finished']} trials finished and {result['pruned']} were pruned. "
        f"No trial is both smaller and better than these:\n{Table(titles, rows).as_text()}"
    )


if __name__ == "__main__":
    main(Tune)

"""Train a pose model on real frames, synthetic frames or both."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from handforge.cli import main
from handforge.errors import HandforgeError

_POSITIVE = (
    *("minutes", "epochs", "steps", "pause_after", "real_frames", "batch_size"),
    *("learning_rate", "prior_width", "reuse", "workers"),
)


def cpu_has_bfloat16() -> bool:
    from llvmlite.binding import get_host_cpu_features

    return bool(get_host_cpu_features().get("avx512bf16"))


@dataclass(frozen=True, kw_only=True)
class Data:
    """The frames to train on."""

    real: tuple[Path, ...] = ()
    """Data set files from train.prepare. Only their train split is read."""
    synth: tuple[str, ...] = ()
    """Data set files from synth.render, or `live` to render fresh frames while training."""
    real_share: float = 0.5
    """With both kinds of frame, the share of each batch that is real."""
    real_frames: int | None = None
    """Use only this many real frames, spread evenly over the files, validation included."""
    profile: str | None = None
    """With `--synth live`: the profile to render, by name or path."""
    reuse: int = 1
    """With `--synth live`: train on each frame this many times, augmented anew each time."""
    workers: int | None = None
    """With `--synth live`: threads that render. By default one for each core."""
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class Pose(Data):
    """Train a pose model. Repeat the command to resume a run that was stopped."""

    out: Path
    """The run's folder."""
    model: str | None = None
    """voting (the default), voting_large, baseline, augmented, more_pca, deeper, narrow,
    oberweger, autoencoder, or refined (a second stage for the model of --init)."""
    init: str | None = None
    """Start from this run, or from `pretrained`, with its preset and a lower learning rate."""
    minutes: float | None = None
    """Train this long, not counting start-up. The first budget to run out ends the run."""
    epochs: int | None = None
    """Passes over the frames; 100 if no budget is given. A live epoch is 50,000 frames."""
    steps: int | None = None
    """Batches to train on."""
    pause_after: float | None = None
    """Stop at a checkpoint after this many minutes. The same command goes on from there."""
    batch_size: int | None = None
    """By default the preset's, like the four flags that follow."""
    learning_rate: float | None = None
    """The peak. The rate falls to 0 as the budget is used."""
    rotation_deg: float | None = None
    """The full width of the augmentation's turns: 0 is none and 360 every direction."""
    shift_mm: float | None = None
    """The furthest that the augmentation moves a crop's centre along each axis."""
    prior_width: int | None = None
    """The size of the bottleneck, in the presets that have a prior."""
    mixed_precision: bool = field(default_factory=cpu_has_bfloat16)
    """Compute in bfloat16 while training, by default if the CPU can. The model stays float32."""
    json: bool = False
    """Print run.json's content."""

    def run(self) -> dict[str, Any]:
        """Train, and return what run.json holds."""
        from train.training import train

        report = train(self)
        print(json.dumps(report) if self.json else _summary(self.out, report))
        return report

    def __post_init__(self) -> None:
        for name in _POSITIVE:
            self._check(name, "above 0", lambda value: 0 < value < math.inf)
        self._check("seed", "from 0 to 4294967295", lambda value: 0 <= value < 2**32)
        self._check("real_share", "from 0 to 1", lambda value: 0 <= value <= 1)
        self._check("rotation_deg", "from 0 to 360", lambda value: 0 <= value <= 360)
        self._check("shift_mm", "from 0 to 150", lambda value: 0 <= value <= 150)

    def _check(self, name: str, allowed: str, holds: Any) -> None:
        value = getattr(self, name)
        if value is not None and not holds(value):
            raise HandforgeError(f"--{name.replace('_', '-')} must be {allowed}, not {value}.")


def _summary(out: Path, report: dict[str, Any]) -> str:
    text = f"{out}: {report['preset']}, {report['steps']} steps in {report['seconds'] / 60:.1f} min"
    if checked := report["validation"]:
        text += (
            f"; {checked['error']:.2f} {report['scored_in']} on {checked['frames']} "
            f"{checked['on']} validation frames"
        )
    return text + ("." if report["finished"] else ". Paused: repeat the command to go on.")


if __name__ == "__main__":
    main(Pose)

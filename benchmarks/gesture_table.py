"""Every gesture model on real, synthetic and mixed pictures, and the effect of the light."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from eval.gesture_scores import score_pictures
from handforge.cli import main
from handforge.pictures import PictureSet
from synth.gestures import Gestures
from train.gesture import Gesture
from train.training import train

RENDERS, LIGHT_RENDERS = 120_000, 12_000
LIGHTS: dict[str, dict[str, Any]] = {
    "fixed": {"fixed_light": True},
    "moving": {},
    "held": {"lights": 4},
}
LIGHT_STEPS = {"small": 2000, "resnet18": 300}
LARGE = ("vgg16", "inception_resnet_v2")
_PLAIN = ("dense2", "conv1_dense2", "conv2_dense3", "conv3_dense3", "conv4_dense1")
# Steps with renders, and with real pictures alone, which are soon learnt by heart.
STEPS = {
    **dict.fromkeys(_PLAIN, (2000, 2000)),
    "small": (12_000, 3000),
    "small_dropout": (2000, 2000),
    "resnet18": (1500, 700),
    "vgg16": (600, 600),
    "inception_resnet_v2": (400, 400),
}
DATA = ("real", "synthetic", "mixed")


@dataclass
class Benchmark:
    """Render, train and print both tables. Repeat the command to resume."""

    real: Path
    """Marcel's training and test pictures, from train.prepare."""
    out: Path
    backgrounds: Path | None = None
    models: tuple[str, ...] = tuple(STEPS)

    def run(self) -> None:
        self.render("renders", RENDERS)
        for name, flags in LIGHTS.items():
            self.render(name, LIGHT_RENDERS, **flags)
        for columns in (DATA, tuple(LIGHTS)):
            models = [model for model in self.models if columns == DATA or model in LIGHT_STEPS]
            print("| Model |", " | ".join(columns), "|\n|---|---|---|---|")
            for model in models:
                cells = [self._cell(list(self.runs(model, data))) for data in columns]
                print(f"| `{model}` |", " | ".join(cells), "|", flush=True)

    def render(self, name: str, count: int, **flags: Any) -> None:
        Gestures(count, self.out / f"{name}.h5", backgrounds=self.backgrounds, **flags).run()

    def runs(self, model: str, data: str) -> Iterator[Gesture]:
        renders = self.out / f"{data if data in LIGHTS else 'renders'}.h5"
        for seed in range(1 if model in LARGE else 3):
            yield Gesture(
                out=self.out / f"{model}-{data}-{seed}",
                real=(self.real,) if data in ("real", "mixed") else (),
                synth=() if data == "real" else (renders,),
                model=model,
                steps=LIGHT_STEPS[model] if data in LIGHTS else STEPS[model][data == "real"],
                seed=seed,
            )

    def _cell(self, runs: list[Gesture]) -> str:
        """The mean accuracy, its standard deviation over seeds, and each subset's mean."""
        for run in runs:
            train(run)
        with PictureSet(self.real) as pictures:
            scores = score_pictures(pictures, [run.out for run in runs]).summary["scores"]
        shares = [[s["accuracy"], s["subsets"]["uniform"], s["subsets"]["complex"]] for s in scores]
        percent = 100 * np.array(shares)
        overall, uniform, cluttered = percent.mean(0)
        spread = f" ± {percent[:, 0].std(ddof=1):.1f}" if len(runs) > 1 else ""
        return f"{overall:.1f}{spread} ({uniform:.1f} / {cluttered:.1f})"


if __name__ == "__main__":
    main(Benchmark)

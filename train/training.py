"""Carries out a training run, or the rest of one."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from handforge.errors import HandforgeError
from train.budget import Progress
from train.plan import Plan, make_plan
from train.pose import Pose
from train.presets import Preset, RefinementNet
from train.run_folder import RunFolder
from train.trained import Trained
from train.validation import validation_error

# A round ends with a validation and a line of progress. Long runs have more rounds than this.
ROUNDS = 10
_LONGEST_ROUND_SECONDS = 60.0
_SECONDS_BETWEEN_CHECKPOINTS = 45.0

Watch = Callable[[dict[str, Any]], None]


class Diverged(HandforgeError):
    """The loss is no longer a number."""


def train(pose: Pose, preset: Preset | None = None, watch: Watch | None = None) -> dict[str, Any]:
    """Returns run.json's content. `watch` sees it after each round, and may raise to stop."""
    with ExitStack() as files:
        plan = make_plan(pose, files, preset)
        folder = files.enter_context(RunFolder(pose.out, plan.settings))
        if folder.earlier and folder.earlier["finished"]:
            return folder.earlier
        return _Sitting(pose, plan, folder).run(watch)


class _Sitting:
    def __init__(self, pose: Pose, plan: Plan, folder: RunFolder) -> None:
        from train.backend import keras
        from train.precision import training_twin
        from train.stepper import make_stepper

        self.pose, self.plan, self.folder = pose, plan, folder
        self.software = f"Keras {keras.__version__} on {keras.backend.backend()}"
        keras.utils.set_random_seed(pose.seed)
        self.model, self.prior_loss = self._starting_model()
        twin = training_twin(self.model, pose.mixed_precision, plan.freeze_norms)
        self.stepper = make_stepper(twin, plan.preset)
        self.progress: Progress = folder.restore(self.stepper.variables)

    def run(self, watch: Watch | None) -> dict[str, Any]:
        progress = self.progress
        pause_at = progress.seconds + 60 * (self.pose.pause_after or math.inf)
        saved_at = progress.seconds
        with closing(self.plan.mix.batches(progress.steps, self.stepper.place)) as batches:
            # Both compile, and so come before the clock starts.
            self._step(next(batches))
            validation_error(self.model, self.plan.held_out)
            self._zero = time.monotonic() - progress.seconds
            while True:
                row = self._round(batches, pause_at)
                if watch:
                    watch(self._report(finished=False))
                finished = row["used"] >= 1
                if finished or progress.seconds >= pause_at:
                    return self._save(finished, final=True)
                if progress.seconds - saved_at >= _SECONDS_BETWEEN_CHECKPOINTS:
                    saved_at = progress.seconds
                    self._save(finished=False, final=False)

    def _starting_model(self) -> tuple[Any, dict[str, float]]:
        from train.backend import keras
        from train.models import build_model
        from train.refinement import build_refinement

        plan, network = self.plan, self.plan.preset.network
        if self.folder.earlier:
            return Trained.find(self.folder.path).load(), self.folder.earlier["prior_loss_mm"]
        if not isinstance(network, RefinementNet) and not plan.init:
            return build_model(network, plan.mix, plan.held_out)
        assert plan.init
        model = plan.init.load()
        if isinstance(network, RefinementNet) and plan.init.record.preset != plan.record.preset:
            model = keras.Model(model.input, build_refinement(network, model))
        return model, {}

    def _step(self, batch: Any) -> None:
        factor = self.plan.budget.rate_factor(self.progress)
        self.stepper.step(batch, self.plan.preset.learning_rate * factor)
        self.progress.steps += 1

    def _round(self, batches: Iterator[Any], pause_at: float) -> dict[str, Any]:
        from train.precision import copy_weights

        progress, budget = self.progress, self.plan.budget
        first_step, began, waited = progress.steps, time.monotonic(), 0.0
        until_used = min(math.floor(budget.used(progress) * ROUNDS + 1) / ROUNDS, 1)
        until_seconds = min(progress.seconds + _LONGEST_ROUND_SECONDS, pause_at)
        while budget.used(progress) < until_used and progress.seconds < until_seconds:
            asked = time.monotonic()
            batch = next(batches)
            waited += time.monotonic() - asked
            self._step(batch)
            progress.seconds = time.monotonic() - self._zero
        loss = self.stepper.settle()
        took = max(time.monotonic() - began, 1e-9)
        if not np.isfinite(loss):
            raise Diverged("training diverged. Try a lower --learning-rate and a new --out.")
        copy_weights(self.stepper.model, self.model)
        row = {
            "steps": progress.steps,
            "seconds": progress.seconds,
            "used": min(budget.used(progress), 1.0),
            "loss": loss,
            "validation": validation_error(self.model, self.plan.held_out),
            "frames_per_second": (progress.steps - first_step) * self.plan.mix.batch_size / took,
            "waiting_for_data": waited / took,
        }
        progress.history.append(row)
        print(self._line(row), file=sys.stderr, flush=True)
        return row

    def _line(self, row: dict[str, Any]) -> str:
        checked = self._validation()
        error = (
            checked and f"{row['validation']:.2f} {self.plan.record.scored_in} ({checked['on']})"
        )
        return (
            f"{row['used']:4.0%} {row['seconds'] / 60:6.1f} min  step {row['steps']}  "
            f"loss {row['loss']:.5f}  validation {error or 'none (too few frames)'}  "
            f"{row['frames_per_second']:.0f} frames/s, {row['waiting_for_data']:.0%} waiting"
        )

    def _validation(self) -> dict[str, Any] | None:
        if not (held_out := self.plan.held_out):
            return None
        return {
            "on": "synthetic" if any(part.synthetic for part in held_out) else "real",
            "frames": sum(len(part.frames.label) for part in held_out),
            "error": self.progress.history[-1]["validation"],
        }

    def _save(self, finished: bool, final: bool) -> dict[str, Any]:
        if not finished:
            self.folder.save_checkpoint(self.stepper.variables, self.progress)
        return self.folder.save(self.model, self.plan.record, self._report(finished), final)

    def _report(self, finished: bool) -> dict[str, Any]:
        plan, progress = self.plan, self.progress
        return {
            "preset": plan.record.preset,
            "scored_in": plan.record.scored_in,
            "finished": finished,
            "parameters": self.model.count_params(),
            "steps": progress.steps,
            "frames": progress.steps * plan.mix.batch_size,
            "seconds": progress.seconds,
            "validation": self._validation(),
            "prior_loss_mm": self.prior_loss,
            "init": self.pose.init and str(self.pose.init),
            "software": self.software,
            "mixed_precision": self.pose.mixed_precision,
            "settings": plan.settings,
            "data": plan.data,
            "history": progress.history,
        }

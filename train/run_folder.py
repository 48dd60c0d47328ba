"""A run's folder: the model, its record, its curves and, until it ends, a checkpoint."""

import json
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np

from eval import seen
from handforge.errors import HandforgeError
from handforge.output import whole_output
from train.budget import Progress

MODEL, REPORT, CHECKPOINT, CURVES = "model.keras", "run.json", "checkpoint.npz", "curves.png"


def read_report(folder: Path) -> dict[str, Any]:
    try:
        report = json.loads((folder / REPORT).read_bytes())
        if not isinstance(report, dict) or not {"settings", "finished"} <= report.keys():
            raise ValueError("it is no run's record")
    except ValueError as error:
        raise HandforgeError(f"cannot use {folder / REPORT}: {error}. Check the path.") from error
    return report


def refuse_other_settings(
    folder: Path, earlier: dict[str, Any], settings: dict[str, Any], remedy: str
) -> None:
    now = json.loads(json.dumps(settings))
    if changed := [name for name in now if earlier.get(name) != now[name]]:
        details = "; ".join(f"{n} was {earlier.get(n)}, now {now[n]}" for n in changed[:3])
        raise HandforgeError(
            f"{folder} was begun with other settings or data ({details}). {remedy}"
        )


class RunFolder:
    """The folder appears with its first checkpoint, and each file is then replaced whole."""

    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        self.path = self._writing_to = path
        self._first_save = ExitStack()
        self.earlier = read_report(path) if (path / REPORT).is_file() else None
        if self.earlier:
            remedy = f"Choose another --out, and add --init {path} to go on from its weights."
            refuse_other_settings(path, self.earlier["settings"], settings, remedy)

    def __enter__(self) -> Self:
        if not self.earlier:
            self._writing_to = self._first_save.enter_context(whole_output(self.path))
            self._writing_to.mkdir()
        return self

    def __exit__(self, *error: Any) -> None:
        self._first_save.__exit__(*error)

    def saved_progress(self) -> Progress:
        if not self.earlier:
            return Progress()
        with self._checkpoint() as saved:
            return Progress(**json.loads(saved["progress"].item()))

    def restore(self, variables: Sequence[Any]) -> None:
        """Load the checkpoint, if the run has begun, into the variables that were saved."""
        if self.earlier:
            with self._checkpoint() as saved:
                for index, variable in enumerate(variables):
                    variable.assign(saved[f"arr_{index}"])

    @contextmanager
    def _checkpoint(self) -> Iterator[Any]:
        try:
            with np.load(self.path / CHECKPOINT) as saved:
                yield saved
        except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
            raise HandforgeError(
                f"cannot resume from {self.path / CHECKPOINT} ({error}). Go on from the model "
                f"alone with --init {self.path} and another --out."
            ) from error

    def save_checkpoint(self, variables: Sequence[Any], progress: Progress) -> None:
        with whole_output(self._writing_to / CHECKPOINT, overwrite=True) as scratch:
            values = [variable.numpy() for variable in variables]
            np.savez(scratch, *values, progress=json.dumps(asdict(progress)))

    def save(
        self, model: Any, record: seen.Record, report: dict[str, Any], final: bool
    ) -> dict[str, Any]:
        """Write the model and then the report, which is returned as it reads back."""
        with whole_output(self._writing_to / MODEL, overwrite=True) as scratch:
            model.save(scratch)
            seen.stamp(scratch, record)
        if final:
            with whole_output(self._writing_to / CURVES, overwrite=True) as scratch:
                _draw_curves(report, scratch)
        with whole_output(self._writing_to / REPORT, overwrite=True) as scratch:
            scratch.write_text(json.dumps(report, indent=1) + "\n")
        self._first_save.close()
        self._writing_to = self.path
        if report["finished"]:
            (self.path / CHECKPOINT).unlink(missing_ok=True)
        return read_report(self.path)


def _draw_curves(report: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    history, validation = report["history"], report["validation"]
    curves = {"loss": "training loss"}
    if validation:
        unit = "share wrong" if report["scored_in"] == "accuracy" else report["scored_in"]
        curves["validation"] = f"error on {validation['on']} validation frames, {unit}"
    figure = Figure(figsize=(5 * len(curves), 3.6), layout="constrained")
    for index, (name, title) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(1, len(curves), index, title=title, xlabel="minutes")
        axes.plot([row["seconds"] / 60 for row in history], [row[name] for row in history], ".-")
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.3)
    figure.savefig(path, dpi=100)

"""The search behind train.tune."""

import json
import math
import shutil
import sys
from contextlib import ExitStack
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from handforge.errors import HandforgeError, require
from handforge.output import whole_output
from train.plan import make_plan
from train.pose import Data, Pose
from train.presets import Preset, PriorNet, VotingNet
from train.run_folder import refuse_other_settings
from train.sources import FEWEST_TO_VALIDATE
from train.training import ROUNDS, Diverged, train
from train.tune import Tune

optuna: Any = require("optuna", "tune")
optuna.logging.set_verbosity(optuna.logging.WARNING)
State = optuna.trial.TrialState

JOURNAL, RESULT = "trials.jsonl", "search.json"
_DEFAULT_MINUTES = 2.0


def search(tune: Tune) -> dict[str, Any]:
    if tune.trials < 1 or not 0 <= tune.size_cost < math.inf:
        raise HandforgeError("--trials must be 1 or more, and --size-cost 0 or more.")
    pose = Pose(
        **{field.name: getattr(tune, field.name) for field in fields(Data)},
        out=tune.out,
        model=tune.model,
        minutes=_DEFAULT_MINUTES if tune.minutes is None and tune.steps is None else tune.minutes,
        steps=tune.steps,
    )
    with ExitStack() as files:
        plan = make_plan(pose, files)
    if not plan.held_out:
        raise HandforgeError(
            f"a search needs validation frames. Give {FEWEST_TO_VALIDATE} frames or more."
        )
    study = _open_study(tune.out, plan.settings | {"size_cost": tune.size_cost})
    for stopped in study.get_trials(states=[State.RUNNING]):
        # The same choices go to the same folder, and so resume from its checkpoint.
        study.enqueue_trial(stopped.params)
        study.tell(stopped.number, state=State.FAIL)
    while (done := len(study.get_trials(states=[State.COMPLETE, State.PRUNED]))) < tune.trials:
        # Seeded for each trial, or a resumed search would draw its first trials again.
        study.sampler = optuna.samplers.TPESampler(seed=(tune.seed + done) % 2**32)
        trial_pose = replace(pose, out=tune.out / f"trial-{done:03d}")
        _run_trial(study, trial_pose, plan.preset, tune.size_cost)
    result = _summary(study, tune.out)
    with whole_output(tune.out / RESULT, overwrite=True) as scratch:
        scratch.write_text(json.dumps(result, indent=1) + "\n")
    return result


def vary(preset: Preset, trial: Any) -> Preset:
    """The search space."""
    network = preset.network
    if isinstance(network, VotingNet):
        factor = trial.suggest_float("width", 0.25, 2.0, log=True)
        blocks = trial.suggest_int("blocks", 0, 2)
        network = replace(
            network,
            widths=tuple(8 * math.ceil(width * factor / 8) for width in network.widths),
            blocks=tuple(blocks if present else 0 for present in network.blocks),
        )
    else:
        assert isinstance(network, PriorNet)
        units = trial.suggest_int("dense_units", 64, 1024, log=True)
        network = replace(
            network,
            filters=trial.suggest_int("filters", 4, 24, step=4),
            dense=(units,) * trial.suggest_int("dense_layers", 1, 3),
            prior_width=trial.suggest_int("prior_width", 6 * network.axes, 12 * network.axes),
        )
    usual = preset.learning_rate
    rate = trial.suggest_float("learning_rate", usual / 5, usual * 3, log=True)
    return replace(preset, network=network, learning_rate=rate)


def _open_study(folder: Path, settings: dict[str, Any]) -> Any:
    def opened(folder: Path) -> Any:
        journal = optuna.storages.journal.JournalFileBackend(str(folder / JOURNAL))
        return optuna.create_study(
            study_name="pose",
            storage=optuna.storages.JournalStorage(journal),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=ROUNDS // 3),
            load_if_exists=True,
        )

    if not (folder / JOURNAL).is_file():
        with whole_output(folder) as scratch:
            scratch.mkdir()
            opened(scratch).set_user_attr("settings", settings)
    study = opened(folder)
    earlier = study.user_attrs.get("settings", {})
    refuse_other_settings(folder, earlier, settings, "Choose another --out.")
    return study


def _run_trial(study: Any, pose: Pose, preset: Preset, size_cost: float) -> None:
    from train.backend import keras

    trial = study.ask()
    preset = vary(preset, trial)
    print(f"{pose.out.name}: {trial.params}", file=sys.stderr)
    reported = set()

    # Optuna prunes on one objective only, so size is paid for in error.
    def cost(report: dict[str, Any]) -> float:
        return report["validation"]["error"] + size_cost * math.log2(report["parameters"] / 1e6)

    def watch(report: dict[str, Any]) -> None:
        stage = int(report["history"][-1]["used"] * ROUNDS)
        if stage < ROUNDS and stage not in reported:
            reported.add(stage)
            trial.report(cost(report), stage)
            if trial.should_prune():
                raise optuna.TrialPruned

    try:
        report = train(pose, preset, watch)
    except (optuna.TrialPruned, Diverged):
        shutil.rmtree(pose.out, ignore_errors=True)
        study.tell(trial, state=State.PRUNED)
    else:
        facts = {"run": pose.out.name, "parameters": report["parameters"]}
        trial.set_user_attr("result", facts | report["validation"])
        study.tell(trial, cost(report))
    keras.backend.clear_session(free_memory=False)


def _summary(study: Any, folder: Path) -> dict[str, Any]:
    complete = study.get_trials(states=[State.COMPLETE])
    if not complete:
        raise HandforgeError("no trial finished. Raise --trials.")
    trials = [
        {
            "run": str(folder / trial.user_attrs["result"]["run"]),
            **{name: trial.user_attrs["result"][name] for name in ("error", "parameters")},
            "cost": trial.value,
            "choices": trial.params,
        }
        for trial in complete
    ]
    front: list[dict[str, Any]] = []
    for trial in sorted(trials, key=lambda trial: (trial["parameters"], trial["error"])):
        if not front or trial["error"] < front[-1]["error"]:
            front.append(trial)
    return {
        "finished": len(trials),
        "pruned": len(study.get_trials(states=[State.PRUNED])),
        "validation": complete[0].user_attrs["result"]["on"],
        "best": min(front, key=lambda trial: trial["cost"]),
        "front": front,
        "trials": trials,
    }

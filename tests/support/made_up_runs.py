"""Run folders with chosen results, written through the store as a worker would, but without training."""

import json
import math
import random
from dataclasses import dataclass, field

from tuner.common.state import SweepState
from tuner.metrics.records import summarise
from tuner.programs.kinds import program_of
from tuner.space.sweep import Measured, Range, Scale, SearchSpec, Stage, Sweep
from tuner.store.paths import create_run_folder
from tuner.store.profile import JobRequest, Profile
from tuner.store.records import Ending, Owner, SweepEnd, Usage
from tuner.store.sweeps.folder import SweepFolder, Version
from tuner.store.trials.trial import Trial, TrialSpec
from tuner.train.settings import Settings

# Of another machine's processes nothing is known, so its running trials stay running.
FAR_WORKER = Owner("workstation", "77_0", 1, "far-away", "someone", "far-away")


@dataclass
class MadeUp:
    params: dict
    values: list = field(default_factory=list)  # of the sweep's metric, by epoch
    state: str = "completed"
    cause: str | None = None
    detail: str = ""
    confirms: int | None = None  # the position of the trial that it repeats
    also: dict = field(default_factory=dict)  # further keys of its rows: one value, or one for each epoch
    lost_epochs: int = 0  # that an earlier attempt spent for nothing
    fingerprint: str = ""  # any other is that of earlier code


def version_of(sweep, *, gpus=0, parallel=1, project="", data=None):
    request = JobRequest(gpus, 1, 1, 1, None, 3600, 60, parallel)
    return Version(
        1, sweep, Profile("workstation", backend="workstation"), request, "python3", 1, project, data
    )


def write_run(
    out,
    trials,
    *,
    name="mine",
    ending="finished",
    detail="",
    gpus=1,
    built_in=False,
    data="digits",
    epoch_seconds=3600.0,
    **sweep,
):
    """Returns the trials' folders."""
    command = None if built_in else ["python", "train.py", "--lr", "{lr}"]
    sweep = Sweep(name, command, **sweep)
    specs = []
    for trial in trials:
        params = (Settings().identity() if built_in else {}) | sweep.fixed | trial.params
        confirms = None if trial.confirms is None else specs[trial.confirms].id
        specs.append(TrialSpec(*program_of(sweep).trial_name(params), params, confirms))
    create_run_folder(out)
    folder = SweepFolder.named(out, name)
    version = version_of(sweep, gpus=gpus, parallel=2, project=str(out), data=data)
    assert folder.publish(version, "", [spec for spec in specs if not spec.confirms])
    for number, spec in enumerate((spec for spec in specs if spec.confirms), 1):
        folder.propose(number, spec)
    for spec, trial in zip(specs, trials, strict=True):
        if trial.state != "pending":
            _run(Trial(out / spec.id), spec, trial, sweep, gpus, epoch_seconds)
    if ending:
        folder.mark(1, SweepEnd(SweepState(ending), detail, lacks_metric=detail.startswith("the program ")))
    return [out / spec.id for spec in specs]


def _run(stored, spec, trial, sweep, gpus, epoch_seconds):
    metric = sweep.search.metric

    def usage(epochs):
        return Usage(epoch_seconds * epochs, gpus * epochs * epoch_seconds / 3600)

    if trial.lost_epochs:
        stored.claim(spec, 1, FAR_WORKER, sweep.name, 1).beat(usage(trial.lost_epochs))
    attempt = stored.claim(
        spec, 1 + bool(trial.lost_epochs), FAR_WORKER, sweep.name, 1, fingerprint=trial.fingerprint
    )
    stored.hand_over(attempt)
    rows = [
        {"epoch": trial.also.get(sweep.program.progress.key, range(1, 10**9))[n]}
        | ({} if value is None else {metric: value})
        | {key: each[n] if isinstance(each, list) else each for key, each in trial.also.items()}
        for n, value in enumerate(trial.values)
    ]
    attempt.metrics_file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    if trial.state == "running":
        attempt.beat(usage(len(rows)))
    else:
        ending = Ending(trial.state, trial.cause, detail=trial.detail)
        attempt.end(ending, usage(len(rows)), summarise(rows, metric, 0))


def write_search(out, count, *, epochs=27, ending="finished"):
    """A search with early stopping, in which the rate matters most and `noise` not at all."""
    draw = random.Random(count)
    trials = []
    for number in range(count):
        params = {
            "lr": float(f"{10 ** draw.uniform(-3, 0.3):.3g}"),
            "momentum": draw.choice([0, 0.5, 0.9]),
            "optimizer": draw.choice(["sgd", "adamw"]),
            "noise": round(draw.random(), 5),
        }
        ceiling = 76 - 5 * (math.log10(params["lr"]) + 1) ** 2 - 5 * (0.9 - params["momentum"])
        values = [round(ceiling * (1 - 0.7 * 0.85**n) + draw.gauss(0, 0.4), 3) for n in range(epochs)]
        if params["lr"] > 1.3:
            trials.append(MadeUp(params, [values[0], math.nan], "diverged"))
        elif number % 37 == 5:
            trials.append(
                MadeUp(params, [], "failed", "gpu_memory", "torch.OutOfMemoryError: CUDA out of memory.")
            )
        elif ceiling < 68 and count > 1:
            trials.append(MadeUp(params, values[: 3 if ceiling < 64 else 9], "stopped"))
        else:
            trials.append(MadeUp(params, values, lost_epochs=2 * (number % 9 == 1)))
    ranges = {"lr": Range(0.001, 2, log=True), "noise": Range(0, 1)}
    search = SearchSpec("random", "asha", trials=max(count, 1))
    return write_run(out, trials, ending=ending, fixed={"epoch": epochs}, ranges=ranges, search=search)


def write_scales(out, **search):
    """A search whose first two scales have ended. The best rate falls from 0.1 to 0.01, and will be 0.001."""
    scales = [Scale({"width": width}) for width in (1, 10, 100)]
    sweep = {
        "ranges": {"lr": Range(1e-4, 1, log=True)},
        "search": SearchSpec(method="auto", scales=scales, **search),
    }
    stage = Stage("mine", scales[1].set, shares_budget=True, measured=[Measured([], 1, 1)])
    for number, (name, before) in enumerate([("mine", None), ("mine_scale2", stage)]):
        trials = [
            MadeUp({"lr": 10 ** (-n / 2)}, [70 + 9 * number - (n / 2 - 1 - number) ** 2]) for n in range(8)
        ]
        write_run(out, trials, name=name, fixed=scales[number].set, stage=before, **sweep)

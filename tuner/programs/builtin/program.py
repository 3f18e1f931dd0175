"""The built-in trainer, as the rest of tune sees it."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from tuner.classic import fields as classic
from tuner.common.errors import UserError
from tuner.common.files import read_json
from tuner.programs.builtin import inputs
from tuner.programs.builtin.entries import KEYS, read_trainer_entry
from tuner.programs.program import Call, Program, Runtime
from tuner.space import grid
from tuner.space.entries.entry import MASTER, PROGRAM, Entry
from tuner.space.entries.overrides import Override
from tuner.space.names import classic_head, config_string, run_name
from tuner.space.sweep import Params, SearchSpec, Sweep
from tuner.train import COMPARE_VARIABLE, COMPARISON, LEAST, REMARKS, TEST_VARIABLE
from tuner.train.models.catalogue import check_model, dataset_of, is_users_own
from tuner.train.settings import DEFAULTS, SETTINGS, can_extend, check_together, stream_key

_IN_RUN_NAME = ("model", "dataset")
_NAMED_DEFAULTS = {
    name: setting.default
    for name, setting in SETTINGS.items()
    if setting.affects_results and name not in (*classic.FIELDS, *_IN_RUN_NAME)
}
_SPEED_SETTINGS = frozenset(name for name, setting in SETTINGS.items() if not setting.affects_results)
usual_dataset = cache(dataset_of)


class Builtin(Program):
    keys = KEYS
    entry_scripts = {"train": 'import runpy\n\nrunpy.run_module("tuner.train", run_name=__name__)\n'}
    libraries = LEAST
    shares_names = True
    obeys_stop_file = True
    has_working_folder = False

    why_not_extended = "their schedule depends on the number of epochs"
    remarks = REMARKS

    @classmethod
    def read(cls, entry: Entry, overrides: Sequence[Override], notes: list[str]) -> Sweep:
        sweep = read_trainer_entry(entry, overrides, notes)
        for given in entry.sections[PROGRAM].values():
            if entry.layers[given.layer - 1] != MASTER:
                raise given.location.error('"program" describes a program of your own; add its "command"')
        return sweep

    def trial_name(self, params: Params) -> tuple[str, str]:
        dataset = params.get("dataset") or usual_dataset(params["model"])
        named = {
            key: params[key] for key, usual in _NAMED_DEFAULTS.items() if params.get(key, usual) != usual
        }
        named |= {key: params[key] for key in self._searched_in_run_name}
        return run_name(f"{dataset}_{params['model']}"), config_string(
            named, self._twins, classic_head(params)
        )

    @cached_property
    def _searched_in_run_name(self) -> list[str]:
        return [key for key in grid.varying(self.sweep) if key in _IN_RUN_NAME]

    def identity(self, params: Params) -> Params:
        return {key: value for key, value in params.items() if key not in _SPEED_SETTINGS}

    def telling_values(self, params: Params) -> Params:
        used = {
            key: value for key, value in params.items() if key in SETTINGS and not SETTINGS[key].label_only
        }
        always = (*classic.FIELDS, "model")
        return {key: value for key, value in used.items() if key in always or value != SETTINGS[key].default}

    @property
    def needs_project(self) -> bool:
        return any(map(is_users_own, grid.values_of(self.sweep, "model")))

    @property
    def needs_data(self) -> bool:
        return not self.sweep.fixed.get("fake")

    @property
    def data_in_entry(self) -> str | None:
        return self.sweep.fixed.get("data")

    def check_data(self, data: str) -> str:
        from tuner.train.data.formats.layout import recognise

        return recognise(data)

    def describe_data(self, data: str, seconds: float, *, runs_here: bool) -> list[str]:
        return inputs.describe_data(self.sweep, data, seconds, runs_here) if self.needs_data else []

    @property
    def starts_from_weights(self) -> bool:
        return any(value for key in ("weights", "pretrained") for value in grid.values_of(self.sweep, key))

    def check_weights(self, project: Path) -> list[str]:
        return inputs.check_weights(self.sweep, project)

    def fetching(self, folder: Path, project: Path) -> Call | None:
        return inputs.fetching(self.sweep, inputs.pretrained_folder(self.sweep, folder, project))

    def check_values(self, params: Params) -> None:
        check_model(params["model"])
        check_together(DEFAULTS | params)

    def check_other_gpu_count(self, before: int) -> None:
        if any(grid.values_of(self.sweep, "batch_per_gpu")) or grid.range_of(self.sweep, "batch_per_gpu"):
            raise UserError(
                f"{self.sweep.name} has been training on {before} GPUs, and with batch_per_gpu their number "
                "decides the results; keep it, or submit to another --out"
            )

    def trying_model(self, params: Params, project: Path, data: str | None) -> Call | None:
        arguments = [params, str(project) if self.needs_project else None, inputs.is_parquet(data)]
        return Call(inputs.READINESS, "try_model", arguments, [project] if self.needs_project else [])

    def trying_weights(self, params: Params, project: Path) -> Call | None:
        paths = [project / Path(params["weights"]).expanduser()] if params.get("weights") else []
        if not (paths or params.get("pretrained")):
            return None
        return Call(inputs.READINESS, "try_weights", [params, str(project)], [project, *paths])

    @property
    def rehearsal_env(self) -> dict[str, str]:
        return {COMPARE_VARIABLE: "1"}

    def comparison(self, output: Path) -> dict[str, Any] | None:
        return read_json(output / COMPARISON)

    def arguments(self, params: Params, runtime: Runtime) -> list[str]:
        return [runtime.python, str(runtime.code.entry("train"))]

    def values(self, params: Params, runtime: Runtime) -> Params:
        """With the speed settings of the latest submission."""
        speed = {key: value for key, value in self.sweep.fixed.items() if key in _SPEED_SETTINGS}
        values = params | speed | {"data": runtime.data}
        if values.get("weights"):
            [values["weights"]] = self.input_files(params, runtime)
        if values.get("pretrained"):
            [values["pretrained_dir"]] = self.input_files(params, runtime)
        if values.get("device", "auto") == "auto":
            values["device"] = "cuda" if runtime.has_gpus else "cpu"
        return values

    def input_files(self, params: Params, runtime: Runtime) -> list[str]:
        if params.get("pretrained"):
            return [str(inputs.pretrained_folder(self.sweep, runtime.code.folder.parent, runtime.project))]
        weights = params.get("weights")
        return [str(runtime.project / Path(weights).expanduser())] if weights else []

    def reports_metric(self, params: Params) -> bool:
        return (self.sweep.fixed | params).get("validation") != "none"

    def can_extend(self, params: Params) -> bool:
        return can_extend(params)

    @property
    def processes(self) -> int:
        return 1  # one loader then feeds them all

    def sharing_key(self, params: Params) -> Hashable:
        return stream_key(params)

    def test_sweep(self, params: Params, weights: Path | None, data: str | None) -> Sweep:
        if weights is None:
            raise UserError("the winner has no checkpoint; `tune retrain` trains it again")
        inputs.check_test_split(params, data)
        # The checkpoint brings the model and the splits. These only name the trial and size its job.
        kept = {
            key: params[key]
            for key in ("model", "batch_size", "batch_per_gpu", "accumulate")
            if key in params
        }
        speed = {key: value for key, value in self.sweep.fixed.items() if key in _SPEED_SETTINGS}
        fixed = (
            dict(KEYS.defaults)
            | speed
            | kept
            | {"epoch": 1, "weights": str(weights), "validation": "distributed"}
        )
        search = SearchSpec(metric="test_top1", goal="max")
        env = self.sweep.env | {TEST_VARIABLE: "1"}
        return replace(self.sweep, fixed=fixed, choices={}, ranges={}, cases=[], search=search, env=env)

    def weights_file(self, checkpoints: Path, *, last: bool) -> Path | None:
        file = checkpoints / ("last.pt" if last else "best.pt")
        return file if file.is_file() else None

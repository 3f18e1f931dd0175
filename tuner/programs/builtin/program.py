"""The built-in trainer, as the rest of tune sees it."""

from collections.abc import Hashable, Sequence
from functools import cache, cached_property

from tuner.classic import fields as classic
from tuner.programs.builtin.entries import KEYS, read_trainer_entry
from tuner.programs.builtin.trainer import SPEED_SETTINGS, Trainer
from tuner.programs.program import Program, Runtime
from tuner.space import grid
from tuner.space.entries.entry import MASTER, PROGRAM, Entry
from tuner.space.entries.overrides import Override
from tuner.space.formulas import worked_out
from tuner.space.names import classic_head, config_string, run_name
from tuner.space.stages import with_each_stages_values
from tuner.space.sweep import Params, Sweep
from tuner.train import LEAST
from tuner.train.models.catalogue import dataset_of, is_users_own
from tuner.train.settings import SETTINGS, can_extend, stream_key

_IN_RUN_NAME = ("model", "dataset")
_NAMED_DEFAULTS = {
    name: setting.default
    for name, setting in SETTINGS.items()
    if setting.affects_results and name not in (*classic.FIELDS, *_IN_RUN_NAME)
}
usual_dataset = cache(dataset_of)


class Builtin(Program):
    keys = KEYS
    entry_scripts = {"train": 'import runpy\n\nrunpy.run_module("tuner.train", run_name=__name__)\n'}
    libraries = LEAST
    shares_names = True
    has_working_folder = False

    why_not_extended = "their schedule depends on the number of epochs"

    @cached_property
    def trainer(self) -> Trainer:
        return Trainer(self)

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
        return {key: value for key, value in params.items() if key not in SPEED_SETTINGS}

    @property
    def needs_project(self) -> bool:
        stages = with_each_stages_values(self.sweep)
        return any(is_users_own(model) for each in stages for model in grid.values_of(each, "model"))

    @property
    def needs_data(self) -> bool:
        return not self.sweep.fixed.get("fake")

    def check_data(self, data: str) -> str:
        from tuner.train.data.formats.layout import recognise

        return recognise(data)

    def arguments(self, params: Params, runtime: Runtime) -> list[str]:
        return [runtime.python, str(runtime.code.entry("train"))]

    def values(self, params: Params, runtime: Runtime) -> Params:
        """A trial's values, with the speed settings of the latest submission."""
        speed = {key: value for key, value in self.sweep.fixed.items() if key in SPEED_SETTINGS}
        formulas = {key: text for key, text in self.sweep.formulas.items() if key in SPEED_SETTINGS}
        values = worked_out(formulas, params | speed) | {"data": runtime.data}
        if values.get("weights"):
            [values["weights"]] = self.trainer.input_files(params, runtime)
        if values.get("pretrained"):
            [values["pretrained_dir"]] = self.trainer.input_files(params, runtime)
        if any(augment != "none" for augment in grid.values_of(self.sweep, "augment")):
            values["decoder"] = "cpu"  # which those trials need, and a sweep trains with one
        if values.get("device", "auto") == "auto":
            values["device"] = "cuda" if runtime.has_gpus else "cpu"
        return values

    def can_extend(self, params: Params) -> bool:
        return can_extend(params)

    @property
    def processes(self) -> int:
        return 1  # one loader then feeds them all

    def sharing_key(self, params: Params) -> Hashable:
        return stream_key(params)

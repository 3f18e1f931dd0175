"""What tune knows about the built-in trainer, and cannot know about a user's program."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tuner.classic import fields as classic
from tuner.common.errors import UserError
from tuner.common.files import read_json
from tuner.programs.builtin import inputs
from tuner.programs.builtin.entries import KEYS
from tuner.programs.program import Call, Program, Runtime
from tuner.space import grid
from tuner.space.sweep import Params, SearchSpec, Sweep
from tuner.train import COMPARE_VARIABLE, COMPARISON, FORMAT_VARIABLE, REMARKS, RESULTS_FORMAT, TEST_VARIABLE
from tuner.train.models.catalogue import check_model
from tuner.train.settings import DEFAULTS, SETTINGS, check_together

SPEED_SETTINGS = frozenset(name for name, setting in SETTINGS.items() if not setting.affects_results)


class Trainer:
    """The data, weights and checks of one sweep of the built-in trainer. It is that program's `trainer`."""

    remarks = REMARKS  # what the user must be told when a trial reports such a key

    def __init__(self, program: Program) -> None:
        self._program, self.sweep = program, program.sweep

    def telling_values(self, params: Params) -> Params:
        """The values worth showing: the classic fields, and settings that are not at their default."""
        used = {
            key: value for key, value in params.items() if key in SETTINGS and not SETTINGS[key].label_only
        }
        always = (*classic.FIELDS, "model")
        return {key: value for key, value in used.items() if key in always or value != SETTINGS[key].default}

    @property
    def data_in_entry(self) -> str | None:
        return self.sweep.fixed.get("data")

    def describe_data(self, data: str, seconds: float, *, runs_here: bool) -> list[str]:
        """What a trial will read there, and then any warnings. `runs_here`: in this very environment."""
        return inputs.describe_data(self.sweep, data, seconds, runs_here) if self._program.needs_data else []

    @property
    def starts_from_weights(self) -> bool:
        return any(value for key in ("weights", "pretrained") for value in grid.values_of(self.sweep, key))

    def check_weights(self, project: Path) -> list[str]:
        """What trials start from, if not from scratch. Raises UserError for a file that is missing."""
        return inputs.check_weights(self.sweep, project)

    def fetching(self, folder: Path, project: Path) -> Call | None:
        """The downloads that must be done where there is a network. `folder` is the sweep's."""
        return inputs.fetching(self.sweep, inputs.pretrained_folder(self.sweep, folder, project))

    def check_values(self, params: Params) -> None:
        """Raises UserError for values that cannot be trained together."""
        check_model(params["model"])
        check_together(DEFAULTS | params)

    def check_other_gpu_count(self, before: int) -> None:
        """Raises UserError if results that were trained on `before` GPUs cannot go on with another number."""
        if any(grid.values_of(self.sweep, "batch_per_gpu")) or grid.range_of(self.sweep, "batch_per_gpu"):
            raise UserError(
                f"{self.sweep.name} has been training on {before} GPUs, and with batch_per_gpu their number "
                "decides the results; keep it, or submit to another --out"
            )

    def check_same_decoder(self, before: Sweep) -> None:
        """Raises UserError if trials would train with another decoder than those of `before` have."""
        then, now = (each.fixed.get("decoder", "auto") for each in (before, self.sweep))
        if (then == "nvjpeg") != (now == "nvjpeg"):
            raise UserError(
                f"{self.sweep.name} has been training with the decoder {then}, and {now} gives other pixels; "
                "keep it, or submit to another --out"
            )

    def format_env(self, results_format: int) -> dict[str, str]:
        """The variable that has an older sweep's trials read their data as its first ones did."""
        return {FORMAT_VARIABLE: str(results_format)} if results_format < RESULTS_FORMAT else {}

    def trying_model(self, params: Params, project: Path, data: str | None) -> Call | None:
        """Builds the model inside the image, and answers with its number of parameters."""
        arguments = [params, str(project) if self._program.needs_project else None, inputs.is_parquet(data)]
        return Call(
            inputs.READINESS, "try_model", arguments, [project] if self._program.needs_project else []
        )

    def trying_weights(self, params: Params, project: Path) -> Call | None:
        paths = [project / Path(params["weights"]).expanduser()] if params.get("weights") else []
        if not (paths or params.get("pretrained")):
            return None
        return Call(inputs.READINESS, "try_weights", [params, str(project)], [project, *paths])

    @property
    def rehearsal_env(self) -> dict[str, str]:
        """The extra variables of the trial that `tune doctor --job` runs."""
        return {COMPARE_VARIABLE: "1"}

    def comparison(self, output: Path) -> dict[str, Any] | None:
        """How the fast path compared with the plain one in the trial of `tune doctor --job`."""
        return read_json(output / COMPARISON)

    def input_files(self, params: Params, runtime: Runtime) -> list[str]:
        """The weights that a container must see, beside the data and the project."""
        if params.get("pretrained"):
            return [str(inputs.pretrained_folder(self.sweep, runtime.code.folder.parent, runtime.project))]
        weights = params.get("weights")
        return [str(runtime.project / Path(weights).expanduser())] if weights else []

    def reports_metric(self, params: Params) -> bool:
        """False when the metric is measured later, by `tune eval --follow`."""
        return (self.sweep.fixed | params).get("validation") != "none"

    def test_sweep(self, params: Params, weights: Path | None, data: str | None) -> Sweep:
        """A sweep of one trial that scores `weights` on the test split. Raises UserError where none can."""
        if weights is None:
            raise UserError("the winner has no checkpoint; `tune retrain` trains it again")
        inputs.check_test_split(params, data)
        # The checkpoint brings the model and the splits. These only name the trial and size its job.
        kept = {
            key: params[key]
            for key in ("model", "batch_size", "batch_per_gpu", "accumulate")
            if key in params
        }
        speed = {key: value for key, value in self.sweep.fixed.items() if key in SPEED_SETTINGS}
        fixed = (
            dict(KEYS.defaults)
            | speed
            | kept
            | {"epoch": 1, "weights": str(weights), "validation": "distributed"}
        )
        search = SearchSpec(metric="test_top1", goal="max")
        env = self.sweep.env | {TEST_VARIABLE: "1"}
        whole = replace(self.sweep.resources, min_time=0)  # scoring cannot be continued
        return replace(
            self.sweep, fixed=fixed, choices={}, ranges={}, cases=[], search=search, env=env, resources=whole
        )

    def weights_file(self, checkpoints: Path, *, last: bool) -> Path | None:
        """The checkpoint of the best epoch, or of the last."""
        file = checkpoints / ("last.pt" if last else "best.pt")
        return file if file.is_file() else None

"""Validates saved weights: a checkpoint of ours, or anyone's state dict."""

import csv
import io
import re
import sys
from pathlib import Path
from typing import Any

import torch
from torch import nn

from tuner.errors import UserError
from tuner.files import write_text
from tuner.metrics import Row
from tuner.train import devices, weights
from tuner.train.data.cache import no_tick
from tuner.train.data.dataset import FileSplit
from tuner.train.data.formats.label_files import decode_text
from tuner.train.data.loader import Batches
from tuner.train.distributed.group import ProcessGroup
from tuner.train.errors import DataError, some_of
from tuner.train.loop.data_module import DataModule, open_data
from tuner.train.loop.validation import validate
from tuner.train.models.build import build_model
from tuner.train.outputs import checkpoints
from tuner.train.settings import DEFAULTS, Settings
from tuner.train.step.replica import move_model

_GIVE_CLASSES = "give the model's class names in order, one a line, with --classes FILE"


class Evaluator:
    """Keeps the data open from one file to the next."""

    def __init__(self, given: dict[str, Any], group: ProcessGroup, classes_file: Path | None = None) -> None:
        self.given, self.group, self._classes_file = given, group, classes_file
        self._data: DataModule | None = None

    def evaluate(self, content: Any, path: Path, table: Path | None = None) -> Row:
        """With `table`, each image's predicted class is written there."""
        ours = checkpoints.is_ours(content)
        settings = self.group.run_on_all(lambda: self._settings(content, path))
        if self._data is None:
            self._data = self.group.run_on_all(lambda: self._open(settings, content if ours else None))
        data = self._data
        model, names = self.group.run_on_all(lambda: self._model(settings, content, path, data))
        outputs = torch.tensor([names.index(name) for name in data.dataset.classes], device=self.group.device)

        def relabelled() -> Batches:
            for images, labels in data.val_batches():
                yield images, torch.where(labels < 0, labels, outputs[labels.clamp(min=0)])

        precision = devices.choose_precision(settings.precision, self.group.device)
        predictions: list[int] | None = [] if table else None
        row = validate(model, relabelled(), self.group, precision, predictions=predictions) or {}
        if table:
            of_all_ranks = [label for part in self.group.gather(predictions or []) for label in part]
            self.group.run_on_main(lambda: _write_predictions(table, data, names, of_all_ranks))
        return ({"epoch": content["epoch"]} if ours else {}) | row | data.report_broken()

    def close(self) -> None:
        if self._data is not None:
            self._data.loader.close()

    def _settings(self, content: Any, path: Path) -> Settings:
        if not checkpoints.is_ours(content):
            if "model" not in self.given:
                raise UserError(f"{path} does not say which model it is for; add --model NAME")
            return Settings.from_values(self.given)
        trained = DEFAULTS | content["settings"]
        # A GPU's share of the training batch is unknown here, so the batch is the default one.
        kept = {name: trained[name] for name in ("model", "norm", "val_crop", "interpolation", "data")}
        kept |= {"image_size": content["image_size"], "fake": trained["fake"] and "data" not in self.given}
        return Settings.from_values(kept | self.given)

    def _open(self, settings: Settings, checkpoint: checkpoints.Checkpoint | None) -> DataModule:
        dataset = open_data(settings, settings.batch_size, hold_out=False)
        if checkpoint is not None and len(dataset.splits) == 1 and not settings.fake:
            divided = open_data(settings, settings.batch_size)
            if divided.train is not None and len(divided.train) == checkpoint["train_count"]:
                dataset = divided  # the run held some of these images out, and trained on the rest
        if dataset.val is None:
            raise DataError(f"{settings.data} has no validation images; give the folder that holds val/")
        for note in dataset.notes if self.group.is_main else ():
            print(f"Note: {note}", file=sys.stderr)
        batch = max(settings.batch_size, self.group.world_size)
        return DataModule(settings, dataset, batch, self.group, no_tick)

    def _model(
        self, settings: Settings, content: Any, path: Path, data: DataModule
    ) -> tuple[nn.Module, list[str]]:
        """The network, and the class of each of its outputs."""
        state, present = weights.state_dict_in(content, path), data.dataset.classes
        if self._classes_file is not None:
            names = _read_classes(self._classes_file)
        else:
            names = content["classes"] if checkpoints.is_ours(content) else present
        if unknown := sorted(set(present) - set(names)):
            what = f"has classes that {self._classes_file or path} lacks: {some_of(unknown)}"
            raise DataError(f"{settings.data} {what}; {_GIVE_CLASSES}")
        model = build_model(settings, len(names), data.size)
        count = weights.outputs_in(state, model)
        if count not in (None, weights.outputs_in(model.state_dict(), model)):
            other = f"{self._classes_file or settings.data} has {len(names)}"
            raise UserError(f"{path} tells {count} classes apart, but {other}; {_GIVE_CLASSES}")
        weights.load_into(model, state, path)
        return move_model(model, settings, self.group.device).eval(), names


def _read_classes(path: Path) -> list[str]:
    """In the usual ImageNet lists a description follows each n01234567."""
    try:
        text = decode_text(path.read_bytes())
    except OSError as error:
        raise UserError(f"--classes: {path}: {error.strerror}") from None
    except UnicodeError:
        raise UserError(f"--classes: {path} is cut short or is not text; save it as UTF-8") from None
    return [re.sub(r"^(n\d{8})\s.*", r"\1", line.strip()) for line in text.splitlines() if line.strip()]


def _write_predictions(path: Path, data: DataModule, names: list[str], predictions: list[int]) -> None:
    split, text = data.dataset.splits["val"], io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(["image", "class", "predicted"])
    for index, label in enumerate(predictions):
        image = split.names[index] if isinstance(split, FileSplit) else str(index)
        predicted = "" if label < 0 else names[label] if label < len(names) else str(label)
        cells = [image, data.dataset.classes[split.labels[index]], predicted]
        # A spreadsheet would run these as formulas.
        table.writerow(["'" + cell if cell.startswith(tuple("=+-@")) else cell for cell in cells])
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, text.getvalue())

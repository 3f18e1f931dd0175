"""Validates saved weights: a checkpoint of ours, or anyone's state dict."""

import csv
import io
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from tuner.common.errors import UserError
from tuner.common.files import write_text
from tuner.metrics.records import Row
from tuner.train import devices, weights
from tuner.train.data.cache import Tick, no_tick
from tuner.train.data.dataset import Dataset, FileSplit
from tuner.train.data.formats.label_files import decode_text
from tuner.train.data.loader import Batches
from tuner.train.data.selection import CHOSEN_ON_TEST, for_training, held_out, no_test_split
from tuner.train.distributed.group import ProcessGroup
from tuner.train.errors import DataError, some_of
from tuner.train.loop.data_module import DataModule, open_data, results_format_of
from tuner.train.loop.validation import validate
from tuner.train.models.build import build_model
from tuner.train.models.published import model_input
from tuner.train.outputs.files import Outputs, append_row
from tuner.train.outputs.progress import Progress, heartbeat_while_busy, scores
from tuner.train.settings import DEFAULTS, Settings
from tuner.train.step.replica import move_model

_GIVE_CLASSES = "give the model's class names in order, one a line, with --classes FILE"


NUMERIC = "numeric"
_KEPT = ("model", "norm", "val_crop", "interpolation", "data")
Description = dict[str, Any]


class Evaluator:
    """Scores files of weights on a dataset, which it keeps open from one file to the next."""

    def __init__(
        self, given: dict[str, Any], group: ProcessGroup, classes_file: Path | None = None, split: str = "val"
    ) -> None:
        self.given, self.group, self._classes_file, self._split = given, group, classes_file, split
        self._data: DataModule | None = None
        self._said: set[str] = set()
        self.tick: Tick = no_tick
        self.needs_own_data = False  # refuse any other than the weights were trained on

    def evaluate(self, content: Any, path: Path, table: Path | None = None) -> Row:
        """The score of one file's weights. With `table`, each image's predicted class is written there."""
        ours = weights.description_of(content)
        settings = self.group.run_on_all(lambda: self._settings(ours, path))
        if self._data is None:
            self._data = self.group.run_on_all(lambda: self._open(settings, ours))
        data = self._data
        names, indices = self.group.run_on_all(lambda: self._outputs(settings, ours, path, data))
        model = self.group.run_on_all(lambda: self._model(settings, content, path, data, len(names)))
        outputs = torch.tensor(indices, device=self.group.device)

        def relabelled() -> Batches:
            for images, labels in data.val_batches():
                self.tick()
                yield images, torch.where(labels < 0, labels, outputs[labels.clamp(min=0)])

        precision = devices.choose_precision(settings.precision, self.group.device)
        own: list[int] = []
        row = validate(model, relabelled(), self.group, precision, predictions=own) or {}
        predictions = [label for part in self.group.all_gather(own) for label in part]
        if table:
            self.group.run_on_main(lambda: _write_predictions(table, data, names, predictions))
        if not ours and self._classes_file is None:
            self._warn_of_order(data.dataset, predictions)
        return ({"epoch": ours["epoch"]} if ours else {}) | row | data.report_broken()

    def close(self) -> None:
        if self._data is not None:
            self._data.loader.close()

    def _note(self, note: str) -> None:
        if self.group.is_main and note not in self._said:
            self._said.add(note)
            print(f"Note: {note}", file=sys.stderr)

    def _settings(self, ours: Description | None, path: Path) -> Settings:
        if not ours:
            if "model" not in self.given:
                raise UserError(f"{path} does not say which model it is for; add --model NAME")
            return Settings.from_values(self.given)
        trained = DEFAULTS | ours["settings"]
        # A GPU's share of the training batch is unknown here, so the batch is the default one.
        kept = {name: trained[name] for name in _KEPT}
        kept |= {"image_size": ours["image_size"], "fake": trained["fake"] and "data" not in self.given}
        return Settings.from_values(kept | self.given)

    def _open(self, settings: Settings, ours: Description | None) -> DataModule:
        rules = {"results_format": results_format_of(ours), "renumbers": ours is not None}
        dataset = open_data(settings, settings.batch_size, self.tick, **rules)
        if ours and not settings.fake:
            dataset = self._as_trained(dataset, ours, settings)
        if self._split == "test":
            dataset = self._test_as_val(dataset, settings)
        if dataset.val is None:
            raise DataError(f"{settings.data} has no validation images; give the folder that holds val/")
        for note in dataset.notes:
            self._note(note)
        expected = model_input(settings, dataset.native_size)
        if ours and "mean" in ours:
            expected = expected._replace(mean=tuple(ours["mean"]), std=tuple(ours["std"]))
        if not ours and not settings.image_size:
            self._note(f"scoring at {expected.size} pixels; add --image-size N if it was trained at another")
        batch = max(settings.batch_size, self.group.world_size)
        return DataModule(settings, dataset, batch, self.group, self.tick, expected)

    def _as_trained(self, dataset: Dataset, ours: Description, settings: Settings) -> Dataset:
        """The dataset with the splits of the run, if it is the run's own: some images may be held out."""
        trained = DEFAULTS | ours["settings"]
        if ours.get("fingerprint") == dataset.fingerprint:
            dataset = for_training(dataset, trained["val_fraction"])
            return replace(dataset, notes=tuple(note for note in dataset.notes if note != CHOSEN_ON_TEST))
        if self.needs_own_data and "fingerprint" in ours:
            what = f"has other images or labels than the winner was trained on, {trained['data']}"
            raise DataError(f"{settings.data} {what}; give the same data")
        divided = held_out(dataset)
        return divided if divided.train and len(divided.train) == ours["train_count"] else dataset

    def _test_as_val(self, dataset: Dataset, settings: Settings) -> Dataset:
        if dataset.test is not None:
            return replace(dataset, val=dataset.test, fingerprint=f"{dataset.fingerprint}-test")
        if not dataset.val_is_test or self.needs_own_data:
            raise DataError(f"{settings.data}: {no_test_split(dataset)}")
        self._note("these test images also stand in as `val`, so they may have chosen the weights")
        return dataset

    def _outputs(
        self, settings: Settings, ours: Description | None, path: Path, data: DataModule
    ) -> tuple[list[str], list[int]]:
        """The class of each of the network's outputs, and the output for each of the data's classes."""
        present = data.dataset.classes
        are_numbers = all(name.isascii() and name.isdecimal() for name in present)
        if str(self._classes_file) == NUMERIC and not Path(NUMERIC).exists():
            if not are_numbers:
                raise DataError(f"--classes numeric: {settings.data} has the classes {some_of(present, 3)}")
            count = len(ours["classes"]) if ours else max(map(int, present)) + 1
            names = list(map(str, range(count)))
        elif self._classes_file is not None:
            names = _read_classes(self._classes_file)
        else:
            names = ours["classes"] if ours else present
        index = {name: number for number, name in reversed(list(enumerate(names)))}
        if are_numbers:  # 07 is 7
            by_value = {int(name): index[name] for name in names if name.isascii() and name.isdecimal()}
            index = {name: by_value[int(name)] for name in present if int(name) in by_value} | index
        if unknown := sorted(set(present) - index.keys()):
            what = f"has classes that {self._classes_file or path} lacks: {some_of(unknown)}"
            numeric = "; or --classes numeric, if the numbers count its outputs" * are_numbers
            raise DataError(f"{settings.data} {what}; {_GIVE_CLASSES}{numeric}")
        return names, [index[name] for name in present]

    def _model(
        self, settings: Settings, content: Any, path: Path, data: DataModule, classes: int
    ) -> nn.Module:
        state, model = weights.state_dict_in(content, path), build_model(settings, classes, data.size)
        count = weights.outputs_in(state, model)
        if count not in (None, weights.outputs_in(model.state_dict(), model)):
            other = f"{self._classes_file or settings.data} has {classes}"
            raise UserError(f"{path} tells {count} classes apart, but {other}; {_GIVE_CLASSES}")
        for note in weights.load_into(model, state, path).notes:
            self._note(note)
        return move_model(model, settings, self.group.device).eval()

    def _warn_of_order(self, dataset: Dataset, predictions: list[int]) -> None:
        """Give the score with the classes in numeric order too.

        Outside weights do not say whether they count the folders 0 to 11 as text or as numbers.
        """
        if not all(name.isascii() and name.isdecimal() for name in dataset.classes):
            return
        numbers = [int(name) for name in dataset.classes]
        if numbers == sorted(numbers) or sorted(numbers) != list(range(len(numbers))):
            return
        predicted = np.array(predictions)
        is_right = (predicted == np.array(numbers)[dataset.splits["val"].labels])[predicted >= 0]
        self._note(
            f"the class folders were counted in the order of text ({some_of(dataset.classes, 4)}), as "
            f"torchvision does. In the order of their numbers, as for ImageNetV2, top-1 is "
            f"{100 * is_right.mean():.2f}%; add --classes numeric for that"
        )


def named_for(split: str, row: Row) -> Row:
    return {key.replace("val_", f"{split}_"): value for key, value in row.items()}


def score_on_test(settings: Settings, outputs: Outputs, group: ProcessGroup) -> int:
    """For `tune test`: a trial of one epoch, whose row is the score of `weights` on the test split."""
    given = {name: getattr(settings, name) for name in ("workers", "decoder", "precision", "channels_last")}
    given |= {"data": outputs.staged_data or settings.data}
    share = settings.batch_per_gpu or settings.batch_size // (group.world_size * settings.accumulate)
    given["batch_size"] = min(max(share, 1), DEFAULTS["batch_size"]) * group.world_size
    progress = Progress(outputs.progress, group.device, enabled=group.is_main)
    evaluator, path = Evaluator(given, group, split="test"), Path(str(settings.weights))
    evaluator.tick, evaluator.needs_own_data = progress.heartbeat, True
    with heartbeat_while_busy([progress]):
        scored = evaluator.evaluate(group.run_on_all(lambda: weights.read_file(path)), path)
    row = named_for("test", scored) | {"epoch": 1, "weights_epoch": scored["epoch"]}
    group.run_on_main(lambda: append_row(outputs.metrics, row))
    progress.say(scores(row, "test"))
    evaluator.close()
    return 0


def _read_classes(path: Path) -> list[str]:
    """The classes in a `--classes` file. In the usual ImageNet lists a description follows each id."""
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

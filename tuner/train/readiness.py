"""What `tune submit` and `tune doctor` call inside the image, on the login node."""

import os
from importlib.util import find_spec
from typing import Any

from tuner.train.errors import MissingLibrary
from tuner.train.models import catalogue, published
from tuner.train.models.build import build_model, count_parameters, starting_model
from tuner.train.settings import Settings

_SOME_CLASSES = 10


def fetch(models: list[str], pretrained: list[str], folder: str) -> None:
    """Check timm's names, and put the published weights into `folder`."""
    for name in filter(catalogue.timm_name, models):
        published.timm_description(name)
    for name in pretrained:
        published.published_weights(name, folder)


def try_model(values: dict[str, Any], project: str | None, reads_parquet: bool) -> int:
    """Fail as a trial would for want of a package or a layer. Returns the number of parameters."""
    settings = _settings(values, project)
    if reads_parquet and find_spec("pyarrow") is None:
        raise MissingLibrary("reading parquet", "pyarrow", "parquet")
    if settings.tensorboard and find_spec("tensorboard") is None:
        raise MissingLibrary("the setting tensorboard", "tensorboard", "tensorboard")
    if not (catalogue.is_users_own(settings.model) or settings.freeze or settings.drop_path):
        return count_parameters(settings.model)
    model = build_model(settings, _SOME_CLASSES, published.model_input(settings).size)
    return sum(parameter.numel() for parameter in model.parameters())


def try_weights(values: dict[str, Any], project: str) -> None:
    settings = _settings(values, project)
    starting_model(settings, _SOME_CLASSES, published.model_input(settings).size)


def _settings(values: dict[str, Any], project: str | None) -> Settings:
    if project:
        os.chdir(project)
    return Settings.from_values(values)

"""Feeds experiment trackers, each through its own library. For `mlflow` in TRACKERS, `mlflow.py` holds it."""

TRACKERS = ("tensorboard", "mlflow", "wandb")

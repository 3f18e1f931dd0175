"""Hyperparameter search on Slurm."""

"""The trainer. It knows nothing of Slurm or searches."""

"""The backend that runs workers as Slurm job arrays."""

"""The trainer. It knows nothing of Slurm or searches."""

LEAST = {"torch": (2, 11), "torchvision": (0, 26), "numpy": (1, 23), "PIL": (9, 1)}  # the oldest versions

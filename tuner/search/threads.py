"""Loads the linear algebra libraries with one thread, without changing what trials inherit."""

import os
from importlib import import_module

_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS")


def load_with_one_thread() -> None:
    """A worker's cores are the trial's, and a search's matrices are too small to gain from more."""
    before = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    os.environ.update(dict.fromkeys(_VARIABLES, "1"))
    try:
        import_module("scipy.linalg")  # NumPy and SciPy each read these once, as they are loaded
    finally:
        for name in _VARIABLES:
            del os.environ[name]
        os.environ.update(before)

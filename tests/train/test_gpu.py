"""The GPU checks, on a GPU where there is one. The trainer's own also run on the CPU."""

import pytest
import torch

from benchmarks.gpu import find_checks

CHECKS = find_checks()
ALSO_ON_THE_CPU = [name for name, check in CHECKS.items() if check.__module__.endswith(".gpu_checks")]


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("name", CHECKS)
def test_on_a_gpu(name, tmp_path):
    CHECKS[name]("cuda", tmp_path)


@pytest.mark.parametrize("name", ALSO_ON_THE_CPU)
def test_on_the_cpu(name, tmp_path):
    CHECKS[name]("cpu", tmp_path)

"""The user's image picks the torch version, and only public names are the same in all."""

import ast
import re

from tests.support.trainer import ROOT

RUN_IN_IMAGES = ("tuner/**/*.py", "benchmarks/*.py", "tests/support/gpu_*checks.py")
PRIVATE = re.compile(r"torch(vision)?\b.*\._[A-Za-z]")


def private_names(source):
    tree = ast.parse(source)
    imported, used = {}, []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            imported |= {alias.asname or alias.name: prefix + alias.name for alias in node.names}
        elif isinstance(node, ast.Attribute):
            used.append(ast.unparse(node).partition("."))
    names = [*imported.values(), *(imported.get(first, first) + dot + rest for first, dot, rest in used)]
    return sorted(filter(PRIVATE.match, set(names)))


def test_no_private_torch_name_is_used():
    paths = [path for pattern in RUN_IN_IMAGES for path in ROOT.glob(pattern)]
    assert ROOT / "tuner/train/step/optimizers.py" in paths
    assert [(path.name, name) for path in paths for name in private_names(path.read_text())] == []


def test_private_names_are_found_however_they_are_imported():
    source = """
import torch, torch.distributed as dist
from torch import nn, _dynamo
torch._fused_sgd_(torch.__version__, self._own, dist._tools, nn.modules.batchnorm._NormBase)
"""
    assert private_names(source) == [
        "torch._dynamo",
        "torch._fused_sgd_",
        "torch.distributed._tools",
        "torch.nn.modules.batchnorm._NormBase",
    ]

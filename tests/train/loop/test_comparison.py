"""The comparison of `tune doctor --job`. Here bf16 on the CPU stands for the fast path."""

import json

import pytest

from tests.support.trainer import pretend_to_use_graphs, rows, train
from tuner.rehearsal.doctor import fast_path_finding
from tuner.train import COMPARE_VARIABLE, COMPARISON, REMARKS


def replay_nothing():
    from tuner.train.step import speedups

    pretend_to_use_graphs()
    speedups.capture = lambda work: lambda: None


def fail_to_capture():
    from tuner.train.step import speedups

    def capture(work):
        raise RuntimeError("operation not permitted when stream is capturing")

    pretend_to_use_graphs()
    speedups.capture = capture


@pytest.mark.parametrize(
    ("prepare", "ranks", "status", "words"),
    [
        (None, 2, "ok", "(bf16, channels-last) against"),
        (replay_nothing, 1, "failed", "does not train as the plain path does"),
        (fail_to_capture, 1, "warning", "capturing a CUDA graph failed"),
    ],
)
def test_the_fast_path_is_held_against_the_plain_one(prepare, ranks, status, words, tmp_path):
    train(tmp_path, ranks=ranks, prepare=prepare, env={COMPARE_VARIABLE: 1}, precision="bf16", epoch=1)
    finding = fast_path_finding(json.loads((tmp_path / COMPARISON).read_text()), REMARKS)
    assert finding.status == status and words in finding.detail
    assert rows(tmp_path)[0].keys() & REMARKS == ({"without_cuda_graph"} if status == "warning" else set())

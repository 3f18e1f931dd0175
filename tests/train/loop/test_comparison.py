"""The comparison of `tune doctor --job`. Here bf16 on the CPU stands for the fast path."""

import gc
import json
import weakref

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


def count_live_steps():
    from tuner.train.step.train_step import TrainStep

    real, steps = TrainStep.__init__, weakref.WeakSet()

    def make(self, *arguments, **options):
        print(f"{len(steps)} steps live", flush=True)
        real(self, *arguments, **options)
        steps.add(self)

    pretend_to_use_graphs()
    gc.disable()
    TrainStep.__init__ = make


def test_the_compared_steps_and_their_graphs_are_freed_before_the_trial(tmp_path):
    done = train(tmp_path, prepare=count_live_steps, env={COMPARE_VARIABLE: 1}, precision="bf16", epoch=1)
    assert done.stdout.count("0 steps live") == 3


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

"""The step against torch's own optimisers, and as much of the fast path as a CPU can show."""

import copy
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional

from tests.support import networks
from tests.support.tape import Tape
from tests.support.trainer import PLAIN, assert_same_weights, lose_the_compiler, train
from tuner.train import devices
from tuner.train.distributed.group import ProcessGroup
from tuner.train.distributed.ranks import RankInfo
from tuner.train.models.build import build_model
from tuner.train.settings import Settings
from tuner.train.step import optimizers, replica, speedups, train_step
from tuner.train.step.mixing import mix
from tuner.train.step.train_step import wants_graph


def make(model=None, **values):
    torch.manual_seed(0)
    model = model or networks.noisy(10)
    return replica.Replica(Settings(**values), model, ProcessGroup(RankInfo(), "cpu", Path()), 16, 10)


def batches(count=7, size=8):
    generator = torch.Generator().manual_seed(1)
    for _ in range(count):
        yield (
            torch.randn(16, 3, size, size, generator=generator),
            torch.randint(10, (16,), generator=generator),
        )


def run(trained, sizes=(8,)):
    for number, (images, labels) in enumerate(batch for size in sizes for batch in batches(size=size)):
        trained.train_step.run(images, labels, 0.02 / (1 + number), number)
        trained.after_step(number + 1)
    return trained.flat.snapshot()


@pytest.mark.parametrize(
    ("values", "reference"),
    [
        ({"momentum": 0}, lambda groups: torch.optim.SGD(groups)),
        ({"clip_grad": 0.1}, lambda groups: torch.optim.SGD(groups, momentum=0.9)),
        ({"nesterov": True}, lambda groups: torch.optim.SGD(groups, momentum=0.9, nesterov=True)),
        ({"optimizer": "adamw", "clip_grad": 0.1}, lambda groups: torch.optim.AdamW(groups)),
        (
            {"optimizer": "rmsprop"},
            lambda groups: torch.optim.RMSprop(groups, alpha=0.9, eps=0.0316, momentum=0.9),
        ),
    ],
)
def test_updates_equal_a_textbook_loop(values, reference):
    model = networks.plain(10)
    ours = make(
        copy.deepcopy(model), weight_decay=0.1, weight_decay_on="weights", label_smoothing=0.1, **values
    )
    run(ours)
    optimizer = reference([{"params": [p], "weight_decay": 0.1 * (p.ndim > 1)} for p in model.parameters()])
    for number, (images, labels) in enumerate(batches()):
        for group in optimizer.param_groups:
            group["lr"] = 0.02 / (1 + number)
        optimizer.zero_grad()
        functional.cross_entropy(model(images), labels, label_smoothing=0.1).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), values.get("clip_grad", 1e9))
        optimizer.step()
    torch.testing.assert_close(ours.model.state_dict(), model.state_dict(), rtol=0, atol=2e-5)


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ("all", {"0.weight", "0.bias", "1.weight", "1.bias", "6.weight", "6.bias"}),
        ("weights", {"0.weight", "6.weight"}),
        ("weights_and_norms", {"0.weight", "1.weight", "1.bias", "6.weight"}),
    ],
)
def test_what_decays(choice, expected):
    trained = make(weight_decay=0.5, weight_decay_on=choice)
    trained.flat.values.fill_(1)
    trained.train_step.optimizer.lr.fill_(1)
    trained.train_step.optimizer.step(None, None)
    assert {name for name, value in trained.model.named_parameters() if (value == 0.5).all()} == expected


def test_the_moving_average_is_what_is_shown():
    trained = make(ema=0.15)
    expected = trained.flat.snapshot()
    for number, (decay, batch) in enumerate(zip([0.1, 0.15, 0.15], batches(3), strict=True)):
        trained.train_step.run(*batch, 0.1, number)
        trained.after_step(number + 1)
        expected = decay * expected + (1 - decay) * trained.flat.snapshot()
    live = trained.flat.snapshot()
    with trained.eval_model():
        torch.testing.assert_close(trained.flat.snapshot(), expected)
    assert torch.equal(trained.flat.snapshot(), live)


@pytest.mark.parametrize("values", [{"mixup": 1.0}, {"cutmix": 1.0}, {"mixup": 0.2, "cutmix": 1.0}])
def test_mixed_labels_weigh_what_their_pixels_weigh(values):
    labels = torch.arange(4)
    images = labels.float().view(4, 1, 1, 1).expand(4, 3, 9, 9).clone()
    shares = set()
    for step in range(20):
        mixed = mix(Settings(**values), images, labels, step)
        expected = mixed.lam * mixed.labels + (1 - mixed.lam) * mixed.other_labels
        torch.testing.assert_close(mixed.images.mean((1, 2, 3)), expected)
        shares.add(mixed.lam)
    assert len(shares) > 5 and images.mean((1, 2, 3)).tolist() == [0, 1, 2, 3]


def test_the_loss_of_a_mixed_batch_is_that_of_its_soft_targets():
    trained, (images, labels) = make(networks.plain(10), mixup=1.0), next(batches())
    mixed = mix(trained.settings, images, labels, 0)
    targets = functional.one_hot(mixed.other_labels, 10).float().lerp(torch.eye(10)[labels], mixed.lam)
    expected = functional.cross_entropy(trained.model(mixed.images), targets, reduction="sum").item()
    trained.train_step.run(images, labels, 0.1, 0)
    assert trained.train_step.totals[0].item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw", "rmsprop"])
def test_an_fp16_overflow_skips_the_update_and_halves_the_scale(optimizer):
    trained = make(networks.plain(10), precision="fp16", optimizer=optimizer)
    before = trained.flat.snapshot()
    trained.train_step.loss_scale.value.fill_(2.0**40)
    trained.train_step.run(*next(batches()), 0.1, 0)
    assert torch.equal(trained.flat.snapshot(), before)
    assert (trained.train_step.loss_scale.value, trained.train_step.optimizer.updates) == (2.0**39, 0)


@pytest.mark.parametrize("start", [2.0**16, 2.0**127])
def test_the_loss_scale_follows_torchs_own(start, monkeypatch):
    monkeypatch.setattr(optimizers, "GROWTH_INTERVAL", 3)
    ours = optimizers.LossScale(torch.device("cpu"))
    ours.value.fill_(start)
    theirs = torch.amp.GradScaler("cpu", init_scale=start, growth_interval=3)
    theirs.scale(torch.ones(()))
    weight = torch.zeros(1, requires_grad=True)
    for overflows in [0, 0, 0, 0, 0, 1, 1, 0, 0, 0, 0, 0, 0, 1]:
        weight.grad = torch.tensor([torch.inf if overflows else 1.0])
        theirs.step(torch.optim.SGD([weight]))
        theirs.update()
        ours.update(torch.tensor(float(overflows)))
        assert ours.value.item() == theirs.get_scale()


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("clip", [None, 0.5])
def test_mixed_precision_stays_near_fp32(precision, clip):
    mixed, exact = (run(make(precision=name, clip_grad=clip)) for name in (precision, "fp32"))
    assert 0 < (mixed - exact).abs().max() < 0.05 * (exact - make().flat.snapshot()).abs().max()


def test_precision_suits_the_card():
    cards = [(6, 0), (7, 0), (7, 5), (8, 0), (9, 0)]
    assert [devices.precision_for_card(card) for card in cards] == ["fp32", "fp16", "fp16", "bf16", "bf16"]


@pytest.fixture
def taped(monkeypatch):
    def make_taped(*arguments, **values):
        with monkeypatch.context() as patch:
            patch.setattr(train_step, "wants_graph", lambda *_: True)
            return make(*arguments, **values)

    monkeypatch.setattr(speedups, "capture", Tape.capture)
    return make_taped


@pytest.mark.parametrize(
    "values",
    [
        {"nesterov": True, "mixup": 0.4, "cutmix": 1.0, "label_smoothing": 0.1, "accumulate": 3},
        {"optimizer": "adamw", "clip_grad": 0.5, "precision": "bf16"},
        {"optimizer": "rmsprop", "clip_grad": 0.5, "precision": "fp16"},
        {"sync": "easgd", "easgd_period": 2},
    ],
)
def test_the_step_never_waits_for_the_device_and_can_be_replayed(values, taped):
    replayed, plain = taped(**values), make(**values)
    assert torch.equal(run(replayed, sizes=(8, 14)), run(plain, sizes=(8, 14)))
    assert replayed.train_step.graph_runner.replay is not None
    assert torch.equal(replayed.train_step.totals, plain.train_step.totals)


def test_a_step_that_cannot_be_captured_warns_and_runs_plainly(taped, capsys):
    model = networks.synchronising(10)
    assert torch.equal(run(taped(copy.deepcopy(model))), run(make(model)))
    assert capsys.readouterr().err.count("cannot be a CUDA graph") == 1


def test_when_graphs_and_compiling_are_chosen():
    one_node, two_nodes = (SimpleNamespace(device=torch.device("cuda"), nodes=count) for count in (1, 2))
    assert wants_graph(Settings(), one_node) and wants_graph(Settings(sync="ps"), two_nodes)
    assert not wants_graph(Settings(), two_nodes) and not wants_graph(Settings(model=PLAIN), one_node)
    assert speedups.pays_off(1_281_167, 224, 64, graphed=True, cached=False)
    assert not speedups.pays_off(10**9, 224, 64, graphed=False, cached=True)
    assert not speedups.pays_off(400_000, 224, 64, graphed=True, cached=False)
    assert speedups.pays_off(400_000, 224, 64, graphed=True, cached=True)


def test_a_broken_compiler_costs_a_warning_and_nothing_else(tmp_path):
    env = {"TORCHINDUCTOR_CACHE_DIR": tmp_path / "cache"}
    result = train(tmp_path / "tried", compile="always", env=env, prepare=lose_the_compiler)
    assert result.stderr.count("Warning: compiling failed") == 1
    assert "without_compile" in (tmp_path / "tried/metrics.jsonl").read_text()
    train(tmp_path / "plain")
    assert_same_weights(tmp_path / "tried", tmp_path / "plain")


def test_trials_with_other_rates_and_decays_share_one_compilation_for_each_size(monkeypatch, tmp_path):
    compiled, real_compile = [], torch.compile

    def backend(graph, inputs):
        compiled.append(graph)
        return graph.forward

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(
        torch, "compile", lambda model, **options: real_compile(model, backend=backend, **options)
    )
    for values in ({"weight_decay": 0.0}, {"weight_decay": 0.1, "label_smoothing": 0.1, "momentum": 0.5}):
        settings = Settings(compile="always", **values)
        trained, plain = (
            make(build_model(settings, 10, 8), **values, compile=way) for way in ("always", "never")
        )
        for size in (8, 14):
            trained.train_step.prepare(*next(batches(size=size)), steps_left=7)
            assert torch.equal(run(trained, [size]), run(plain, [size]))
    assert len(compiled) == 2

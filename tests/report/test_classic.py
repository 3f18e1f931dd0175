import json

import pytest

from tests.support.made_up_runs import MadeUp, write_run
from tuner.classic.log_reader import read_log
from tuner.common.errors import UserError
from tuner.train.settings import Settings

HEADER = "Learning Rate\tTrain Loss\tValid Loss\tTrain Acc.\tValid Acc.\t\n"


def log(*accuracies):
    return HEADER + "".join(f"0.100000\t2.500000\t2.250000\t40.000000\t{each:.6f}\t\n" for each in accuracies)


def write_classic(out, rate, text, *, run="ImageNet_shufflenet_v2_x0_5", extra=""):
    job = f"{run}@{rate}_0.25_2_0.9_2000000_3_64_4e-05_0_False_fixedStep{extra}@{out.name}"
    (out / "tmps" / job / "checkpoints").mkdir(parents=True)
    (out / "tmps" / job / "checkpoints" / "log.txt").write_bytes(text.encode())


def listing(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in [folder, *folder.rglob("*")]}


@pytest.fixture
def old(project):
    out = project / "old"
    write_classic(out, 0.1, log(10, 30, 25))
    write_classic(out, 0.2, log(10, 20, 40).replace("\n", "\r\n"), extra="_0_1_0.5")
    write_classic(out, 0.3, log(10, 90) + "0.100000\t2.500000\t2.250000\t40.000000\t9")
    write_classic(out, 0.4, HEADER)
    write_classic(out, 0.5, log(95, 1, 1).replace("2.500000", "nan"))
    write_classic(out, 0.1, log(1, 2, 3), run="ImageNet_resnet18")
    (out / "tmps" / ".DS_Store").touch()
    (out / "tmps" / "notes" / "checkpoints").mkdir(parents=True)
    return out


def test_a_classic_folder_is_ranked_and_left_untouched(run, old, project):
    before = listing(old)
    rows = run("best", old, "--json")
    assert [(row["group"], row["params"]["lr_value"], row["value"]) for row in rows] == [
        ("ImageNet_shufflenet_v2_x0_5", 0.2, 40),
        ("ImageNet_shufflenet_v2_x0_5", 0.1, 30),
        ("ImageNet_resnet18", 0.1, 3),
    ]
    assert rows[0]["params"]["model"] == "shufflenet_v2_x0_5"
    assert "Left out tmps/notes" in run.notes
    assert run("worst", "old", "--last", "--json")[0]["value"] == 25
    assert "Not ranked: 1 pending, 1 paused, 1 diverged" in run("best", old)
    assert f"tune retrain ./old {rows[0]['id']} --data DATA" in run("show", old)
    run("report", old)
    assert "ImageNet_resnet18" in (project / "report.html").read_text()
    assert listing(old) == before


def test_it_compares_with_a_sweep_of_ours(run, old, runs):
    same = {"model": "resnet18", "lr_gamma": 0.25, "lr_gamma_freq": 2, "track_size": 2000000, "epoch": 3}
    same |= {"momentum": 0, "step_type": "fixedStep"}
    write_run(runs / "new", [MadeUp(same | {"lr_value": 0.4}, [1, 2, 50])], built_in=True)
    lines = run("best", old, "new", "--by", "epoch").splitlines()
    assert lines[1].split() == ["#", "val_top1", "id", "out", "lr_value", "model", "curve"]
    assert [lines[2].split()[column] for column in (0, 1, 3, 4)] == ["1", "50.00", "new", "0.4"]


def test_its_models_are_compared_by_size(run, old):
    write_classic(old, 0.1, log(1, 2, 99), run="Flowers_resnet18")  # its last layer has another size
    rows = [line.split() for line in run("best", old).partition("side by side\n")[2].splitlines()[:4]]
    assert [(row[0], row[2]) for row in rows] == [
        ("group", "parameters"),
        ("Flowers_resnet18", "-"),
        ("ImageNet_shufflenet_v2_x0_5", "1.4"),
        ("ImageNet_resnet18", "11.7"),
    ]


def test_a_report_is_not_put_in_it_even_from_inside(run, old, monkeypatch):
    monkeypatch.chdir(old)
    with pytest.raises(UserError, match="--output"):
        run("report", ".")


CLEAN = log(10.5, 71.25)
SAVED_AS = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "trimmed": CLEAN.replace("\t\n", "\n").rstrip().encode(),
    "blank lines": CLEAN.replace("\n", "\n\n").encode(),
    "titled": f"My best run\n{CLEAN}".encode(),
    "spaces": CLEAN.replace("\t", "    ").encode(),
    "decimal commas": (HEADER + CLEAN[len(HEADER) :].replace(".", ",")).replace("\t", ";").encode(),
    "header again": (log(10.5) + log(71.25)).encode(),
    "zeros after a crash": CLEAN.encode() + bytes(500),
    "a title that is not UTF-8": b"Essai n\xb0 2\n" + CLEAN.encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_log_as_editors_save_it(project, form):
    (project / "log.txt").write_bytes(SAVED_AS[form])
    rows, damaged = read_log(project / "log.txt")
    assert ([(row["epoch"], row["val_top1"]) for row in rows], damaged) == ([(1, 10.5), (2, 71.25)], 0)


def test_a_log_cut_anywhere_gives_only_true_rows(project):
    for length in range(len(CLEAN)):
        (project / "log.txt").write_text(CLEAN[:length])
        values = [row["val_top1"] for row in read_log(project / "log.txt")[0]]
        assert values == [10.5, 71.25][: len(values)]
        assert len(values) >= CLEAN[:length].count("\n") - 1


@pytest.mark.parametrize("row", ["0.1\t2\t2\t40\t2.0x\t\n", "#N/A\t2\t2\t40\t2\t\n", "0.1\t2\n"])
def test_a_damaged_row_keeps_the_later_epochs_in_place(project, row):
    (project / "log.txt").write_text(log(1) + row + log(3).removeprefix(HEADER))
    rows, damaged = read_log(project / "log.txt")
    assert ([row["epoch"] for row in rows], damaged) == ([1, 3], 1)


def test_a_folder_of_tune_train_is_one_trial(run, project):
    out = project / "by hand"
    out.mkdir()
    (out / "params.json").write_text(json.dumps(Settings(epoch=2, lr_value=0.3, data="digits").values()))
    (out / "metrics.jsonl").write_text('{"epoch": 1, "train_loss": 2}\n{"epoch": 2, "train_loss": 1}\n')
    (out / "eval.jsonl").write_text('{"epoch": 2, "val_top1": 88.5}\n')
    (row,) = run("best", out, "--json")
    assert (row["group"], row["value"], row["params"]["lr_value"]) == ("Digits_smallnet", 88.5, 0.3)
    assert "1 completed" in run("status", out)
    assert run("show", out, "--json")[0]["metrics"][1] == {"epoch": 2, "train_loss": 1, "val_top1": 88.5}

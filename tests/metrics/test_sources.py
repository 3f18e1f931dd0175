"""Reading what programs already write."""

import json

import pytest
from tensorboard.summary import Writer

from tuner.metrics.axis import Axis
from tuner.metrics.discovery.choice import suggestion
from tuner.metrics.files import records_of
from tuner.metrics.progress import Points, restart_mark
from tuner.metrics.sources.again import read_again
from tuner.metrics.sources.printed import Printed
from tuner.metrics.sources.source import MetricSource
from tuner.programs.own import FILE_SOURCES
from tuner.worker.ranks import relay
from tuner.workspace.trial_files import TrialFiles


@pytest.fixture
def files(tmp_path):
    files = TrialFiles(*(tmp_path / "trial" / name for name in TrialFiles.__annotations__))
    files.work.mkdir(parents=True)
    files.params.touch()
    return files


def write_csv(path, rows, mode):
    with path.open(mode) as file:
        file.write("epoch,v\r\n" * (not file.tell()) + "".join(f"{epoch},{v}\r\n" for epoch, v in rows))


def write_jsonl(path, rows, mode):
    with path.open(mode) as file:
        file.writelines(json.dumps({"epoch": epoch, "v": v}) + "\n" for epoch, v in rows)


def write_events(path, rows, mode):
    for old in path.glob("*") if mode == "w" else ():
        old.unlink()
    writer = Writer(str(path))
    for epoch, v in rows:
        writer.add_scalar("v", v, step=100 * epoch)
        writer.add_scalar("epoch", epoch, step=100 * epoch)
    writer.close()


WRITERS = {"csv": write_csv, "jsonl": write_jsonl, "tensorboard": write_events}


def curve_of(records):
    points = Points(Axis("v"))
    for record in records:
        points.add(record)
    return points.curve()


@pytest.mark.parametrize("kind", FILE_SOURCES)
@pytest.mark.parametrize(
    ("name", "mode", "again"),
    [
        ("log0", "a", [(3, 0.3)]),
        ("log0", "a", [(2, 0.2), (3, 0.3)]),
        ("log0", "w", [(3, 0.3)]),
        ("log0", "w", [(1, 0.1), (2, 0.2), (3, 0.3)]),
        ("log1", "w", [(2, 0.2), (3, 0.3)]),
    ],
)
def test_each_point_counts_once_however_the_log_goes_on(files, kind, name, mode, again):
    WRITERS[kind](files.work / "log0", [(1, 0.1), (2, 0.2)], "w")
    first = FILE_SOURCES[kind]("log*", files)
    earlier = first.read() + first.read()
    assert curve_of(earlier) == [(1, 0.1), (2, 0.2)] and not first.read()

    second = FILE_SOURCES[kind]("log*", files)
    second.continue_after(json.loads(json.dumps(earlier)))
    assert not second.read(is_final=True)
    WRITERS[kind](files.work / name, again, mode)
    assert curve_of([*earlier, restart_mark(2), *second.read(is_final=True)]) == [
        (1, 0.1),
        (2, 0.2),
        (3, 0.3),
    ]


@pytest.mark.parametrize(
    "text", ["\ufeffepoch; v\n1; 0,5\n2;0,7", "   epoch,\t  v\n  1,  0.5\n\n2,0.", "epoch\tv\tx\n1\t0.5\t\n"]
)
def test_csv_as_programs_write_it_and_never_half_a_number(files, text):
    (files.work / "log").write_text(text)
    assert curve_of(FILE_SOURCES["csv"]("log", files).read(is_final=True)) == [(1, 0.5)]


def test_the_splits_of_tensorboard_are_told_apart(files):
    write_events(files.work / "logs" / "train", [(1, 0.9)], "a")
    write_events(files.work / "logs" / "validation", [(1, 0.5)], "a")
    records = FILE_SOURCES["tensorboard"]("logs", files).read(is_final=True)
    assert {key: row[key] for row in records for key in row if key.endswith("/v")} == {
        "train/v": 0.9,
        "validation/v": 0.5,
    }


def test_a_log_that_all_trials_share_is_never_read(files, tmp_path):
    (tmp_path / "shared").mkdir()
    write_csv(tmp_path / "shared" / "log", [(1, 1)], "w")
    (files.work / "data").symlink_to(tmp_path / "shared")
    assert not FILE_SOURCES["csv"]("*/log", files).read(is_final=True)


PATTERN = r"^Epoch (?P<epoch>\d+).*v=(?P<v>\S+)"


@pytest.mark.parametrize(
    "output",
    [
        "Epoch 1 v=0.5\nEpoch 2 v=0.7\n",
        "Epoch 1 v=0.5\r\nnoise \udcff\r\nEpoch 2 v=tensor(0.7)\r\n",
        "\x1b[1;32mEpoch 1\x1b[0m v=\x1b[33m0.5\x1b[0m\n\x1b[2KEpoch 2 v=0.7\n",
        "\rEpoch 1 |#  | v=0.9\rEpoch 1 |###| v=0.5\rEpoch 2 |#  | v=0.5\rEpoch 2 |###| v=0.7\r   \r\n",
    ],
)
@pytest.mark.parametrize("piece", [1, 1000])
def test_printed_lines_with_colours_and_progress_bars(output, piece):
    printed, data = Printed([PATTERN], "epoch"), output.encode(errors="surrogateescape")
    records = [
        row for start in range(0, len(data), piece) for row in printed.feed(data[start : start + piece])
    ]
    assert [row for row in records if "v" in row] == [{"epoch": 1, "v": 0.5}, {"epoch": 2, "v": 0.7}]


@pytest.mark.parametrize("draws", ["\rEpoch {0} 0%\rEpoch {0} 50%\r     \r", "\n\rEpoch {0} 0%"])
def test_a_bar_places_what_the_other_stream_prints(draws):
    bars, results = (Printed([r"Epoch (?P<epoch>\d+)", r"v=(?P<v>\S+)"], "epoch") for _ in range(2))
    records = []
    for epoch in (1, 2, 3):
        records += bars.feed(draws.format(epoch).encode())
        records += results.feed(f"v={10 * epoch}\n".encode())
    assert curve_of(records + bars.feed(b"\n")) == [(1, 10), (2, 20), (3, 30)]


@pytest.mark.parametrize("pattern", [r"v=(?P<v>[\d.]+)", r"v=(?P<v>[\d.]+).* done", r"v=(?P<v>\S+)"])
@pytest.mark.parametrize("number", ["9e-05", "9.5e-01", "1.2E+03", "3.e-2", "0.5"])
def test_a_pattern_never_cuts_off_an_exponent(pattern, number):
    assert Printed([pattern], "epoch").feed(f"v={number} e-7 done\n".encode()) == [{"v": float(number)}]


@pytest.mark.parametrize("pattern", [r"v: (?P<v>[\d.]+)", r"v\D+(?P<v>\d+\.\d+)", r"v:.*?(?P<v>[0-9.]+)"])
@pytest.mark.parametrize("number", ["0.5", "-0.5", "-1.5e-05", "nan", "NaN", "-inf"])
def test_a_pattern_of_digits_loses_no_sign_and_no_nan(pattern, number):
    (record,) = Printed([pattern], "epoch").feed(f"v: {number}\nv: information\n".encode())
    assert str(record["v"]) == str(float(number))


@pytest.mark.parametrize(
    ("pattern", "line"),
    [(r"v\D+(?P<v>[\d.]+)", "v-0.5"), (r"v\D+(?P<v>[\d.]+)", "v - 0.5"), (r"v -(?P<v>[\d.]+)", "v -0.5")],
)
def test_a_dash_is_not_always_a_sign(pattern, line):
    assert Printed([pattern], "epoch").feed(f"{line}\n".encode()) == [{"v": 0.5}]


@pytest.mark.parametrize("printing", [1, 3])
def test_each_value_counts_once_whether_one_rank_prints_or_all(printing):
    values = [0.1, 0.1, 0.3, 0.3, 0.5]
    output = "".join(f"v={value}\n" * printing for value in values)
    records = Printed([r"v=(?P<v>\S+)"], "epoch", printers=3).feed(output.encode())
    assert curve_of(records) == list(enumerate(values, 1))


@pytest.mark.parametrize(("printing", "read"), [([0, 1, 2], 0), ([0], 0), ([2], 2)])
def test_of_several_ranks_one_is_read(tmp_path, monkeypatch, printing, read):
    monkeypatch.setattr(relay, "HEAD_START", 0.0 if read else 1000.0)
    reporters = {rank: relay.Reporter(tmp_path / "m", "v", rank, 3) for rank in range(3)}
    for epoch in (1, 2):
        for rank in reversed(printing):
            reporters[rank].report([{"epoch": epoch, "v": rank}])
    assert curve_of(records_of(tmp_path / "m")) == [(1, read), (2, read)]


@pytest.mark.parametrize(
    ("pattern", "printed", "values"),
    [
        (r"v=(?P<v>[\d.]+)", ["1,234.5", "987.5"], [1234.5, 987.5]),
        (r"v=(?P<v>[\d.]+)", ["1,234", "0,91"], [1.234, 0.91]),
        (r"v=(?P<v>\S+)", ["1,234", "987"], [1234, 987]),
        (r"v=(?P<v>\S+)", ["1.234,5"], [1234.5]),
        (r"v=(?P<v>\S+)", ["1,234", "1,100"], []),
        (r"v=(?P<v>[\d.]+)", ["0.5,100", "0.7, 200"], [0.5, 0.7]),
        (r"v=(?P<v>\d+),", ["5,100"], [5]),
    ],
)
def test_a_comma_is_read_as_the_programs_other_numbers_show(pattern, printed, values):
    records = Printed([pattern], "epoch").feed("".join(f"v={text}\n" for text in printed).encode())
    assert curve_of(records) == list(enumerate(values, 1))


def test_the_rows_of_a_printed_table_are_one_record():
    tables = "| epoch | 1 |\n---\n| v | 9 |\n| time/ | |\n| epoch | 2 |\n---\n| epoch | 3 |\n| v | 5 |\n"
    printed = Printed([r"v \| (?P<v>\S+)", r"epoch \| (?P<epoch>\d+)"], "epoch")
    assert curve_of(printed.feed(tables.encode())) == [(2, 9), (3, 5)]


@pytest.mark.parametrize("top", ['#{"t": 1, "a": 2, "b": 3}\nepoch,text,v\n', "\n# epoch,text,v\n"])
def test_a_csv_is_read_alike_wherever_its_writing_pauses(files, top):
    text = top + '1,a,0.5\n2,"two\r\n3,lines",0.7\n# resumed\n3,"""",0.6\n'
    source, records = FILE_SOURCES["csv"]("log", files), []
    for size in range(len(text) + 1):
        (files.work / "log").write_bytes(text[:size].encode())
        records += source.read()
    assert curve_of(records) == [(1, 0.5), (2, 0.7), (3, 0.6)]


def test_logs_are_read_again_with_a_restart_between_jobs(tmp_path):
    logs = {"t_1.stdout": "Epoch 1 v=1\nEpoch 2 v=9\n", "t_1.stderror": "", "t_2.stdout": "Epoch 2 v=2"}
    for name, text in logs.items():
        (tmp_path / name).write_text(text)
    records = read_again(MetricSource(), [PATTERN], Axis("v"), [tmp_path / name for name in logs])
    assert curve_of(records) == [(1, 1), (2, 2)]


def suggested(files, printed, metric):
    return json.loads(suggestion(files, printed, metric).partition('"program": ')[2])["metrics"]


@pytest.mark.parametrize(
    ("line", "metric", "record"),
    [
        (
            "Epoch 3/10 - loss: 0.9 - val_loss: 0.45 - val_acc: 0.8",
            "val_loss",
            {"epoch": 3, "val_loss": 0.45},
        ),
        (" * Acc@1  71.25 Acc@5 90.1", "acc1", {"acc1": 71.25}),
        ("{'eval_loss': 0.3, 'epoch': 2.0}", "eval_loss", {"eval_loss": 0.3, "epoch": 2}),
        ("Test set: Average loss: 0.0265, Accuracy: 9916/10000", "loss", {"loss": 0.0265}),
    ],
)
def test_the_suggested_pattern_reads_the_line(files, line, metric, record):
    pattern = suggested(files, ["loading", line, "done in 3.5 s"], metric)["regex"]
    patterns = [pattern] if isinstance(pattern, str) else pattern
    assert Printed(patterns, "epoch").feed(f"{line}\n".encode()) == [record]


@pytest.mark.parametrize(("kind", "name"), [("csv", "m.csv"), ("jsonl", "m.jsonl"), ("tensorboard", "")])
def test_the_suggested_files_can_be_read(files, kind, name):
    folder = files.work / "logs" / "version_12"
    folder.mkdir(parents=True)
    WRITERS[kind](folder / name, [(1, 0.5), (2, 0.7)], "a")
    [(found, pattern)] = suggested(files, [], "v").items()
    assert found == kind and "12" not in pattern
    assert curve_of(FILE_SOURCES[kind](pattern, files).read(is_final=True)) == [(1, 0.5), (2, 0.7)]

"""Draws a script's habits, and writes the entry that a user would write for such a script."""

from pathlib import Path

EPOCHS = 6
CHECKPOINTS = {
    "none": None,
    "one file": "model.ckpt",
    "renamed file": "model.ckpt",
    "numbered files": "model-*.ckpt",
    "folders": "save-*",
}


def draw_habits(draw, **given):
    habits = {
        "logs": draw.choice(["lines", "lines", "tables", "csv", "jsonl", "tune"]),
        "counts": draw.choice(["epoch", "epoch", "step"]),
        "first_epoch": draw.choice([0, 1]),
        "per_epoch": draw.choice([1, 1, 1, 2]),
        "before": draw.choice([None, None, "no label", "next label", "zero"]),
        "before_each_start": draw.random() < 0.3,
        "saves": draw.choice(list(CHECKPOINTS)),
        "saves_every": draw.choice([1, 1, 2]),
        "saves_first": draw.random() < 0.25,
        "finds_its_save": draw.random() < 0.3,
        "out": draw.choice(["out", "checkpoints", "../results"]),
        "tidies_up": draw.random() < 0.3,
        "has_old_results": draw.random() < 0.6,
    } | given
    name = CHECKPOINTS[habits["saves"]]
    if habits["before"] == "zero":
        habits["first_epoch"] = 1
    habits["finds_its_save"] &= bool(name)
    return habits | {"checkpoint": name and f"{habits['out']}/{name}"}


def script_with(habits):
    return f"HABITS = {habits!r}\n" + Path(__file__).with_name("script.py").read_text()


def program_section(habits):
    key, out = habits["counts"], habits["out"]
    metrics = {
        "lines": {"regex": rf"(?:{key} (?P<{key}>\d+):)? val_loss (?P<val_loss>\S+)"},
        "tables": {"regex": [r"val_loss \| (?P<val_loss>\S+)", rf"{key} \| (?P<{key}>\d+)"]},
        "csv": {"csv": f"{out}/log.csv"},
        "jsonl": {"jsonl": f"{out}/log.jsonl"},
        "tune": {},
    }[habits["logs"]]
    section = {"args": "flags"} | ({"metrics": metrics} if metrics else {})
    if key == "step":
        section["progress"] = {"key": key, "end": 10 * EPOCHS * habits["per_epoch"]}
    if habits["checkpoint"]:
        section["checkpoint"] = habits["checkpoint"]
        section |= {} if habits["finds_its_save"] else {"resume": ["--resume", "{checkpoint}"]}
    return section

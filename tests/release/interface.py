"""What users' scripts can depend on, found by running a checkout.

Each section is a set of facts, one line each. A later release may add facts, and must keep the old ones.
"""

import ast
import csv
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image

from tests.release.user import FIXTURES, Tune, UserProject, unpack
from tests.support.slurm import PrivateSlurm

PROBE = Path(__file__).with_name("probe.py")
JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "text", list: "list", dict: "object"}

# Every key of a profile, with a value that is not its default wherever a job can have one.
PROFILE = {
    "extends": "local",
    "description": "Our lab",
    "backend": "slurm",
    "template": "lab.j2",
    "variables": {"LAB": "ours"},
    "hosts": ["login1"],
    "gpus": [0, 2, 4],
    "gpu_type": "a100",
    "gpu_types": {"a100": {"cpus_per_gpu": 5}},
    "mig": True,
    "whole_nodes_together": True,
    "cpus_per_gpu": 3,
    "memory_per_gpu": "8G",
    "cpus_without_gpu": 2,
    "memory_without_gpu": "1G",
    "node_cpus": 32,
    "node_memory": "64G",
    "min_time": "0:10:00",
    "default_time": "2:00:00",
    "max_time": "1-00:00:00",
    "parallel": 3,
    "needs_account": True,
    "account": "def-lab",
    "partition": "vip",
    "qos": "high",
    "constraint": "fast",
    "mail": "me@example.org",
    "sbatch": ["--nice=7"],
    "max_jobs": 50,
    "max_array": 40,
    "can_requeue": False,
    "can_submit": False,
    "chain": 2,
    "submit_spacing": 0.5,
    "poll_seconds": 1.5,
    "modules": ["apptainer"],
    "setup": ["ulimit -n 9999"],
    "env": {"A": "b"},
    "binds": ["/datasets"],
    "srun_args": ["--mpi=none"],
    "container": "srun",
    "python": "python",
    "fake_gpus": True,
    "node_local": "/local",
    "stage": False,
    "no_output_under": ["/nowhere"],
    "project_roots": ["/project"],
    "file_quotas": {"/scratch": 1000},
}
JOB_VARIABLES = ("job_name", "workers", "log_folder", "warns", "command", "env")
IMAGE_VARIABLES = ("base", "mirror", "wheels", "packages", "cuda")
FILTERS = (
    '"a b" | shell',
    '"a b" | directive',
    '"--exclude node1" | option',
    "log_folder | log_pattern",
    "90000 | time",
    "2048 | memory",
    "1500 | memory",
)
TEMPLATES = ("base.sbatch", "alliance.sbatch", "daint.sbatch", "piz-daint.sbatch", "workstation.sh")
VARIABLE = re.compile(r"(TUNE|SLURMD?|SBATCH|OMPI|PMI|MASTER|CUDA|XDG|LOCAL)_[A-Z_]*[A-Z]|RANK|WORLD_SIZE")
BETWEEN_OUR_PROCESSES = {"TUNE_GROUP", "TUNE_LAUNCHER_PID", "TUNE_LAUNCH_ID"}


def commands(tune):
    return tune.python(PROBE, "commands").splitlines()


def trainer_flags(tune):
    for words in ("tuner train", "tuner eval", "tuner.train", "tuner.train eval"):
        for fact in tune.python(PROBE, "flags", *words.split()).splitlines():
            yield f"python -m {words} {fact}"


def json_of_results(tune):
    _copy_run(tune.project)
    tune.project.entry(x=[0.1, 0.2])
    for command in (
        "expand mine",
        "status old",
        "best old",
        "best old --all",
        "best old --merge-seeds",
        "worst old",
        "show old",
        "show old x=0.3",
        "show old x=0.4",
        "suggest old",
    ):
        yield from _json_keys(tune, command)
    yield from _keys("decode ", json.loads(tune("decode", "epoch=3+x=0.5")))
    for command in ("export old", "export old --curves"):
        header = next(csv.reader(tune(*command.split()).splitlines()))
        yield from (f"{command} column {column}" for column in header)


def json_of_a_search(tune):
    """Commands that need many trials, or a search's decisions."""
    unpack("runs-c055b08", tune.project.root.parent)
    for command in (
        "importance finished",
        "status half_done",
        "worst half_done",
        "best staged",
        "show staged",
    ):
        yield from _json_keys(tune, command)
    yield from tune.python(PROBE, "analysis").splitlines()


def json_of_the_site(tune):
    tune.project.entry(x=0.5)
    for command in ("clusters", "aliases", "doctor mine --cluster workstation", "data disks . --size 1"):
        yield from _json_keys(tune, command)
    yield from (f"clusters has {row['name']}" for row in tune.json("clusters"))
    yield from (f"aliases has {row['name']}" for row in tune.json("aliases"))


def json_of_the_queue(tune):
    with tempfile.TemporaryDirectory(prefix="slurm-") as folder, PrivateSlurm(folder) as slurm:
        tune.project.env |= slurm.env
        slurm.run("sbatch", "--hold", "--gres=gpu:1", "--job-name=waits", "--wrap=true")
        yield from _json_keys(tune, "queue")


def json_of_the_trainer(tune):
    root = tune.project.root
    for name in ("train/cat", "train/dog", "val/cat", "val/dog"):
        (root / "photos" / name).mkdir(parents=True)
        Image.new("RGB", (40, 40)).save(root / "photos" / name / "1.jpg")
    shutil.copy(FIXTURES / "checkpoint-1" / "last.pt", root)
    for command in (
        "eval --load last.pt --device cpu",
        "models smallnet",
        "data show photos",
        "data bench photos --seconds 0.05 --batch-size 2 --size 32 --device cpu",
    ):
        yield from _json_keys(tune, command)
    (root / "photos/train/cat/2.jpg").write_bytes(b"\xff\xd8 broken")
    yield from _json_keys(tune, "data verify photos", code=1)
    yield from _json_keys(tune, "data pack photos packed")


def json_of_a_test(tune):
    root = tune.project.root
    for name in (f"{split}/{kind}" for split in ("train", "val", "test") for kind in ("cat", "dog")):
        (root / "data" / name).mkdir(parents=True)
        Image.new("RGB", (32, 32)).save(root / "data" / name / "1.jpg")
    entry = {"model": "smallnet", "epoch": 1, "batch_size": 2, "resources": {"gpus": 0}}
    tune.project.write("models/parameters.json", {"mine": entry})
    tune("submit", "mine", "--cluster", "workstation", "--data", root / "data", "--wait")
    yield from _json_keys(tune, "test mine")


def python_and_trials(tune):
    """The Python API, and what the one trial that it submits is given."""
    project = tune.project
    _copy_run(project)
    project.entry(x=0.5)
    yield from tune.python(PROBE, "python").splitlines()
    (start,) = project.starts()
    inherited = json.loads(tune.python("-c", "import json, os; print(json.dumps(dict(os.environ)))"))
    for name, value in start["env"].items():
        if name.startswith("SUBMITIT_") or not (VARIABLE.fullmatch(name) or name not in inherited):
            continue
        yield f"a trial gets {name}"
        if value.isdecimal() and name != "MASTER_PORT":
            yield f"a trial gets {name}={value}"
    yield f"a trial's TUNE_PARAMS holds {sorted(start['params'].items())}"
    yield f"job.sh ends in {_portable(tune, (project.sweep / 'version-1/job.sh').read_text())[-1]}"


def variables_read(tune):
    project = tune.project
    project.entry(x=0.5, resources={})
    project.write("shared/profiles/shared.json", {"extends": "local", "partition": "shared"})
    project.write("home/tune/profiles/own.json", {"extends": "local", "partition": "own"})
    for name, value, flags, sign in (
        ("TUNE_RUNS", project.root / "elsewhere", "--cluster local", "/elsewhere/mine/"),
        ("TUNE_CONFIG_DIR", project.root / "shared", "--cluster shared", "--partition=shared"),
        ("XDG_CONFIG_HOME", project.root / "home", "--cluster own", "--partition=own"),
        ("SBATCH_ACCOUNT", "def-lab", "--cluster local", "--account=def-lab"),
        ("CC_CLUSTER", "narval", "", "--gpus-per-node=a100:1"),
        ("CLUSTER_NAME", "daint", "", "--cpus-per-task=72"),
    ):
        if sign in tune("submit", "mine", "--dry-run", *flags.split(), env={name: str(value)}):
            yield f"{name} is obeyed"
    # The others act only under a launcher, in a job or on a GPU, so the source has to speak for them.
    for module in (tune.checkout / "tuner").rglob("*.py"):
        for node in ast.walk(ast.parse(module.read_bytes())):
            text = node.value if isinstance(node, ast.Constant) else None
            if isinstance(text, str) and VARIABLE.fullmatch(text) and text not in BETWEEN_OUR_PROCESSES:
                yield f"{text} is named in the source"


def templates(tune):
    """What a user's own template prints for each thing that it can use."""
    project = tune.project
    project.entry(x=[0.1, 0.2], resources={"gpus": 2})
    project.write("templates/profiles/lab.json", PROFILE)
    # The release froze every attribute of both into the run folder.
    frozen = json.loads((FIXTURES / "run-1/sweeps/mine/version-1/sweep.json").read_text())
    attributes = [f"{owner}.{name}" for owner in ("profile", "request") for name in frozen[owner]]
    lines = [_template_line(expression) for expression in (*JOB_VARIABLES, *attributes, *FILTERS)]
    project.write("templates/lab.j2", "".join(lines))
    yield from _portable(tune, tune("submit", "mine", "--cluster", "lab", "--dry-run"))

    blocks = {"directives": "{{ super() }}", "gpus": "has gpus = {{ gpus }}", "setup": "", "exports": ""}
    lines = [f"{{% block {name} %}}block {name} {body}\n{{% endblock %}}" for name, body in blocks.items()]
    project.write("templates/lab.j2", '{% extends "tune/base.sbatch.j2" %}' + "".join(lines))
    script = tune("submit", "mine", "--cluster", "lab", "--dry-run")
    yield from re.findall(r"^block \w+(?: has .*)?", script, re.MULTILINE)

    lines = [f'{name}.j2 {{% include "tune/{name}.j2" ignore missing %}}\n\n' for name in TEMPLATES]
    project.write("templates/lab.j2", "".join(lines))
    script = tune("submit", "mine", "--cluster", "lab", "--dry-run")
    yield from (f"{name} can be extended" for name in re.findall(r"(\S+) #!/bin/bash", script))

    project.write("templates/image.def.j2", "".join(map(_template_line, IMAGE_VARIABLES)))
    flags = ["--base", "docker", "--mirror", "mirror", "--package", "timm", "--cuda", "126"]
    yield from (f"image: {line}" for line in _portable(tune, tune("image", "--dry-run", *flags)))


SECTIONS = (
    commands,
    trainer_flags,
    json_of_results,
    json_of_a_search,
    json_of_the_site,
    json_of_the_queue,
    json_of_the_trainer,
    json_of_a_test,
    python_and_trials,
    variables_read,
    templates,
)


def facts(section, checkout, folder):
    return sorted(set(section(Tune(checkout, UserProject(folder.resolve())))))


def _copy_run(project):
    """As `old`: a finished sweep with confirmed, failed, diverged and interrupted trials."""
    shutil.copytree(FIXTURES / "run-1", project.root / "runs" / "old", symlinks=True)


def _json_keys(tune, command, **options):
    return _keys(f"{command} --json ", tune.json(*command.split(), **options))


def _keys(path, value):
    """Each path into the value, and its type where it is not null."""
    yield path.strip()
    if value is not None:
        yield f"{path.strip()}: {JSON_TYPES[type(value)]}"
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _keys(f"{path}.{key}", item)
    elif isinstance(value, list):
        for item in value:
            yield from _keys(f"{path}[]", item)


def _template_line(expression):
    """Collections are printed as JSON, since a template cannot tell a list from a tuple in a loop."""
    value = f"({expression})"
    printed = f"{value} | tojson if {value} is iterable and {value} is not string else {value}"
    return f"{expression} = {{{{ ({printed}) if {value} is defined else 'undefined' }}}}\n"


def _portable(tune, text):
    return text.replace(str(tune.project.root), "PROJECT").replace(sys.executable, "PYTHON").splitlines()

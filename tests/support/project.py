"""A user's project folder, with `program.py` as its training program."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from unittest import mock

from tests.support.cli import tune
from tests.support.slurm import PrivateSlurm, wait_until, write_test_profile
from tests.support.users import LIBRARIES, ordinary_user
from tuner.common.state import SweepState
from tuner.control.cancel import cancel
from tuner.control.submission.starting import record
from tuner.control.submission.submit import SubmitOptions, plan
from tuner.store.reading import read_snapshot
from tuner.store.records import SweepEnd
from tuner.store.sweeps.folder import SweepFolder
from tuner.store.trials.trial import Trial

WORKSTATION = {"extends": "workstation", "fake_gpus": True}


class Project:
    def __init__(self, root, *, cluster="bench", env=None):
        self.root = root / "project"
        self.stage = root / "stage"
        self.config = root / "config"
        for folder in (self.root / "models", self.stage, self.config / "profiles"):
            folder.mkdir(parents=True)
        self.stage.chmod(0o1777)  # like /tmp, so tune does not blame a trial for what the test writes there
        (self.config / "profiles" / "bench.json").write_text(json.dumps(WORKSTATION))
        shutil.copy(Path(__file__).with_name("program.py"), self.root / "train.py")
        self.cluster = cluster
        self.env = {"TUNE_CONFIG_DIR": str(self.config)} | (env or {})
        self.out = self.root / "runs" / "mine"
        self._workers = []
        self.python, self.as_user = sys.executable, {}

    def give_to_ordinary_user(self):
        """Its commands, and so its jobs, then run without privileges. The group may write too."""
        user, self.python = ordinary_user()
        self.as_user = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": [], "umask": 0o002}
        home = self.root.parent
        self.env |= {"PYTHONPATH": LIBRARIES, "HOME": str(home), "XDG_CONFIG_HOME": str(home / "xdg")}
        for path in [home, *home.rglob("*")]:
            os.chown(path, user.pw_uid, user.pw_gid)
            path.chmod(path.stat().st_mode | 0o070 * path.is_dir())

    def entry(self, **values):
        """Write the entry `mine`, which runs the program."""
        program = {"command": [self.python, "train.py"], "epoch": 3, "binds": [str(self.stage)]}
        self.entries(mine=program | {"env": {"STAGE": str(self.stage)}} | values)

    def entries(self, **entries):
        (self.root / "models" / "parameters.json").write_text(json.dumps(entries, indent=1))

    def tune(self, *arguments, env=None, **options):
        options = self.as_user | {"python": self.python} | options
        return tune(*arguments, cwd=self.root, env=self.env | (env or {}), **options)

    def json(self, *arguments):
        return json.loads(self.tune(*arguments, "--json").stdout)

    def submit(self, *arguments, entry="mine", **options):
        return self.tune("submit", entry, "--cluster", self.cluster, *arguments, **options)

    def run(self, *arguments, **options):
        result = self.submit(*arguments, **options)
        self.wait()
        return result

    def freeze(self):
        """Submit without starting anything, so that the test can start the workers itself."""
        with chdir(self.root), mock.patch.dict(os.environ, self.env):
            planned = plan(SubmitOptions("mine", cluster=self.cluster))
            record(planned.folder, planned.version, planned.trials.added, planned.trial_count)

    def start_worker(self, log=None, **env):
        folder = SweepFolder.named(self.out, "mine")
        self._workers.append(
            subprocess.Popen(
                ["bash", folder.script(folder.latest_number())], env=os.environ | env, stdout=log
            )
        )
        return self._workers[-1]

    def snapshot(self):
        return read_snapshot(self.out)

    def trials(self):
        return self.snapshot().trials

    def states(self):
        return sorted(trial.state for trial in self.trials())

    def attempts(self, trial):
        return Trial(self.out / trial.id).attempts()

    def starts(self):
        text = (self.stage / "starts").read_text() if (self.stage / "starts").exists() else ""
        return [json.loads(line) for line in text.splitlines(keepends=True) if line.endswith("\n")]

    def ask_to_cancel(self):
        """At once: on a busy machine, the command takes longer to start than a test's trial to end."""
        folder = SweepFolder.named(self.out, "mine")
        folder.mark(folder.latest_number(), SweepEnd(SweepState.CANCELLED))

    def hold(self):
        (self.stage / "hold").touch()

    def let_go(self):
        (self.stage / "hold").unlink()

    def until(self, condition, timeout=300):
        try:
            return wait_until(condition, "the sweep", timeout)
        except AssertionError:
            raise AssertionError(f"timed out\n{self.logs()}") from None

    def until_held(self, count=1, *, attempt=1):
        """The running trials, once that many have saved an epoch."""

        def held():
            running = [
                t for t in self.trials() if t.state == "running" and t.attempts >= attempt and t.epochs
            ]
            saved = [
                t for t in running if any(self.out.glob(f"{t.id}/attempt-{t.attempts}/checkpoints/state"))
            ]
            return saved if len(saved) >= count else None

        return self.until(held)

    def wait(self, timeout=300):
        def ended():
            snapshot = self.snapshot()
            is_over = all(sweep.state != "active" for sweep in snapshot.sweeps.values())
            return is_over and all(trial.state != "running" for trial in snapshot.trials) and snapshot

        return self.until(ended, timeout)

    def logs(self):
        paths = [*self.out.glob("sweeps/*/logs/*"), *self.out.glob("*/*.stderror")]
        return "\n".join(f"== {path.name}\n{path.read_text()[-3000:]}" for path in paths[:20])

    def close(self):
        for worker in self._workers:
            with suppress(ProcessLookupError):
                worker.send_signal(signal.SIGKILL)
            worker.wait()
        with mock.patch.dict(os.environ, self.env):
            cancel(SweepFolder.all_in(self.out), now=True, on_wait=lambda: None)


@contextmanager
def project_on_slurm(root, profile=None, *, as_root=False, **options):
    """Unless `as_root`, the folder must be one that others can reach."""
    with (
        tempfile.TemporaryDirectory(prefix="slurm-", ignore_cleanup_errors=True) as folder,
        PrivateSlurm(folder, **{"kill_wait": 10} | options) as slurm,
    ):
        project = Project(root, cluster="test", env=slurm.env)
        write_test_profile(project.config, **profile or {})
        project.slurm = slurm
        if not as_root:
            project.give_to_ordinary_user()
        yield project


def processes_of(project, script):
    """The ids and variables of what runs `script` in this project's own jobs."""
    ours = project.env["SLURM_CONF"]
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if any(
                word.endswith(script.encode()) for word in (process / "cmdline").read_bytes().split(b"\0")
            ):
                pairs = (process / "environ").read_text(errors="replace").split("\0")
                variables = dict(pair.partition("=")[::2] for pair in pairs)
                if variables.get("SLURM_CONF") == ours:
                    yield int(process.name), variables


def assert_whole(trials, epochs):
    for trial in trials:
        assert trial.state == "completed", trial
        assert [epoch for epoch, _ in trial.curve] == list(range(1, epochs + 1))


def jobs(project, fields="%i", *filters):
    """A line for each job or array task in the queue."""
    return project.slurm.run("squeue", "-hr", "-o", fields, *filters).splitlines()


def until_queue_is_empty(project):
    project.until(lambda: not jobs(project))


def shadow(project, name, script):
    """Put a script before a real command, which it finds as $REAL, to inject faults or count calls."""
    folder = project.stage / "bin"
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/bash\nREAL={shutil.which(name)}\ncd {project.stage}\n{script}\n")
    (folder / name).chmod(0o755)
    project.env["PATH"] = f"{folder}:{os.environ['PATH']}"

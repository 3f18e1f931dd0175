"""A real Slurm of one's own, on loopback, with GPUs that are only names; and a tiny real image.

    with PrivateSlurm(folder) as slurm:
        slurm.run("sbatch", "job.sh")

The folder's path must be short, since it holds Unix sockets. The daemons need root.
"""

import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from tests.support.users import ORDINARY

SEARCH_PATH = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"])
SCHEDULER = "batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1"


def require(*commands):
    """Skip where a command is missing, or fail when TUNE_REQUIRE_TOOLS=1."""
    for command in commands:
        if not shutil.which(command, path=SEARCH_PATH):
            _unavailable(f"{command} is not installed")


def _unavailable(reason):
    if os.environ.get("TUNE_REQUIRE_TOOLS") == "1":
        pytest.fail(reason)
    pytest.skip(reason)


def wait_until(condition, what, timeout=120):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.1)
    return value


@dataclass(frozen=True)
class Node:
    gpu_type: str | None = "v100l"
    gpus: int = 4
    cpus: int = 32
    memory: int = 192000  # MB
    features: str = ""


class PrivateSlurm:
    """Partitions `gpu` and `urgent`, which preempts it. With accounting, the account is `def-lab`.

    Nodes are named 127.0.0.1, 127.0.0.2, ... so that a node's name is also its address.
    `max_submit` limits a user's queued jobs, and turns accounting on. Lines of `extra_conf` come last.
    With `joins`, it is a further cluster behind that one's accounting database, and needs its own `name`.
    """

    def __init__(
        self,
        folder,
        *,
        accounting=False,
        extra_conf="",
        nodes=(Node(), Node(), Node("h100")),  # noqa: B008 - frozen
        max_array=1001,
        max_submit=None,
        max_time="7-00:00:00",
        grace_time=0,
        kill_wait=5,
        slurmd_timeout=10,
        requeue_delay=5,
        name="test",
        joins=None,
    ):
        self.folder, self.name = Path(folder), name
        self.accounting = accounting or max_submit is not None or joins is not None
        self._first = joins or self  # which runs munged and the database
        self.nodes = {f"127.0.0.{number}": node for number, node in enumerate(nodes, 1)}
        self.env = {"SLURM_CONF": str(self.folder / "slurm.conf")}
        self._max_submit, self._max_time, self._extra_conf = max_submit, max_time, extra_conf
        self._grace_time = grace_time
        self._settings = {
            "MaxArraySize": max_array,
            "KillWait": kill_wait,
            "SlurmdTimeout": slurmd_timeout,
            "AuthInfo": f"socket={self._first.folder}/munge.sock,cred_expire={requeue_delay}",
        }
        self._daemons = {}

    def __enter__(self):
        return self.up()

    def __exit__(self, *_):
        self.down()

    def run(self, *argv, check=True, stdin=None, cwd=None):
        """A command's standard output."""
        result = subprocess.run(
            list(map(str, argv)),
            env=os.environ | self.env | {"PATH": SEARCH_PATH},
            input=stdin or "",
            cwd=cwd,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert not check or result.returncode == 0, f"{argv}: {result.stdout}{result.stderr}"
        return result.stdout

    @property
    def release(self):
        """The year in Slurm's version."""
        return int(self.run("slurmd", "-V").split()[-1].partition(".")[0])

    def up(self):
        require("sbatch", "slurmctld", "slurmd", "munged")
        if self.accounting:
            require("slurmdbd", "mariadbd")
        if os.geteuid() != 0:
            _unavailable("a private Slurm needs root")
        # NoInAddrAny binds to whatever the host's name resolves to.
        if socket.gethostbyname(socket.gethostname()) != "127.0.0.1":
            _unavailable("a private Slurm needs the host's name to resolve to 127.0.0.1")
        try:
            self._start_all()
        except BaseException:
            self.down()
            raise
        return self

    def down(self):
        try:
            if "slurmctld" in self._daemons:
                self.cancel_all(patience=20)
        finally:
            nodes = [name for name in self._daemons if name.startswith("slurmd-")]
            self._stop(*nodes, "slurmctld", "slurmdbd", "mariadbd", "munged", how=signal.SIGKILL)
            self._end_leftovers()

    def cancel_all(self, patience=60):
        """Leave the queue empty, as far as nodes that are down allow."""
        deadline = time.monotonic() + patience
        while (jobs := self.run("squeue", "-ho", "%F", check=False).split()) and time.monotonic() < deadline:
            self.run("scancel", *set(jobs), check=False)
            time.sleep(0.2)

    def kill_node(self, name):
        """Kill the node's daemon. As on a real node that loses touch, its steps go on running."""
        self._stop(f"slurmd-{name}", how=signal.SIGKILL)

    def start_node(self, name):
        (self.folder / "spool" / name).mkdir(parents=True, exist_ok=True)
        self._start(f"slurmd-{name}", "slurmd", "-D", "-N", name)

    def stop_controller(self):
        self._stop("slurmctld")

    def start_controller(self):
        self._start("slurmctld", "slurmctld", "-D")
        self._await_port(self._ports[0])

    def restart_controller(self):
        self.stop_controller()
        self.start_controller()

    def _start_all(self):
        folder = self.folder
        folder.chmod(0o755)  # other users read the configuration
        for name in ("log", "state", "dev"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        self._ports = _free_ports(3 + len(self.nodes))
        self._write_configuration()
        if self._first is self:
            self._start_munge()
            if self.accounting:
                self._start_accounting()
        if self.accounting:
            self._add_to_accounting()
        self.start_controller()
        for name in self.nodes:
            self.start_node(name)
        wait_until(
            lambda: self.run("sinfo", "-hNp", "gpu", "-o", "%t").split() == ["idle"] * len(self.nodes),
            f"idle nodes; see {folder}/log",
        )

    def _start_munge(self):
        folder = self.folder
        _write_private(folder / "munge.key", os.urandom(64).hex())
        files = {"key-file": "key", "socket": "sock", "pid-file": "pid", "seed-file": "seed"}
        options = [f"--{option}={folder}/munge.{suffix}" for option, suffix in files.items()]
        # --force: munged otherwise refuses a socket below a private folder, such as pytest's.
        self._start("munged", "munged", "-F", "--force", "--origin=127.0.0.1", *options)
        wait_until((folder / "munge.sock").exists, f"munged; see {folder}/log")

    def _write_configuration(self):
        folder, devices = self.folder, []
        lines = f"""
            ClusterName={self.name}
            SlurmctldHost=localhost(127.0.0.1)
            SlurmctldPort={self._ports[0]}
            SlurmUser=root
            AuthType=auth/munge
            CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
            StateSaveLocation={folder}/state
            SlurmdSpoolDir={folder}/spool/%n
            SlurmctldPidFile={folder}/slurmctld.pid
            SlurmdPidFile={folder}/slurmd-%n.pid
            ProctrackType=proctrack/linuxproc
            TaskPlugin=task/none
            JobAcctGatherType=jobacct_gather/none
            MpiDefault=none
            MailProg=/bin/true
            SelectType=select/cons_tres
            SelectTypeParameters=CR_Core_Memory
            DefMemPerCPU=256
            SlurmdParameters=config_overrides
            SchedulerParameters={SCHEDULER}
            PreemptType=preempt/partition_prio
            PreemptMode=REQUEUE
            EnforcePartLimits=ALL
            ReturnToService=2
            GresTypes=gpu
        """.split()
        lines += [f"{key}={value}" for key, value in self._settings.items()]
        if self.accounting:
            lines += f"""
                AccountingStorageType=accounting_storage/slurmdbd
                AccountingStorageHost=127.0.0.1
                AccountingStoragePort={self._first._ports[1]}
                AccountingStoragePass={self._first.folder}/munge.sock
                AccountingStorageEnforce=associations,limits,qos
                AccountingStorageTRES=gres/gpu
                AccountingStoreFlags=job_comment
                PriorityType=priority/multifactor
                PriorityWeightFairshare=1000
            """.split()
        for (name, node), port in zip(self.nodes.items(), self._ports[3:], strict=True):
            line = f"NodeName={name} NodeHostname=localhost NodeAddr=127.0.0.1 Port={port}"
            line += f" CPUs={node.cpus} RealMemory={node.memory}"
            if node.features:
                line += f" Features={node.features}"
            if node.gpus:
                line += " Gres=" + ":".join(filter(None, ["gpu", node.gpu_type, str(node.gpus)]))
                kind = f" Type={node.gpu_type}" if node.gpu_type else ""
                devices.append(f"NodeName={name} Name=gpu{kind} File={folder}/dev/gpu[0-{node.gpus - 1}]")
            lines.append(line)
        lines += [
            f"PartitionName=gpu Nodes=ALL Default=YES MaxTime={self._max_time} PriorityTier=1"
            f" GraceTime={self._grace_time}",
            "PartitionName=urgent Nodes=ALL MaxTime=01:00:00 PriorityTier=10 PreemptMode=OFF",
            self._extra_conf,
        ]
        for index in range(max(node.gpus for node in self.nodes.values())):
            (folder / "dev" / f"gpu{index}").symlink_to(os.devnull)
        (folder / "slurm.conf").write_text("\n".join(lines) + "\n")
        if self.release >= 23:
            (folder / "cgroup.conf").write_text("CgroupPlugin=disabled\n")
        (folder / "gres.conf").write_text("\n".join(devices) + "\n")

    def _start_accounting(self):
        folder, password = self.folder, os.urandom(12).hex()
        lines = f"""
            AuthType=auth/munge
            AuthInfo=socket={folder}/munge.sock
            DbdHost=localhost
            DbdAddr=127.0.0.1
            DbdPort={self._ports[1]}
            CommunicationParameters=NoInAddrAny
            SlurmUser=root
            PidFile={folder}/slurmdbd.pid
            StorageType=accounting_storage/mysql
            StorageHost=127.0.0.1
            StoragePort={self._ports[2]}
            StorageUser=slurm
            StoragePass={password}
        """.split()
        _write_private(folder / "slurmdbd.conf", "\n".join(lines) + "\n")
        database = ["--no-defaults", f"--datadir={folder}/db", "--user=root"]
        database += ["--innodb-log-file-size=16M", "--innodb-flush-log-at-trx-commit=0"]
        self.run("mariadb-install-db", *database, "--skip-test-db")
        database += ["--loose-innodb-snapshot-isolation=OFF"]  # as Slurm asks; older servers lack it
        database += [f"--socket={folder}/db.sock", f"--pid-file={folder}/db.pid", "--skip-name-resolve"]
        self._start("mariadbd", "mariadbd", *database, "--bind-address=127.0.0.1", f"--port={self._ports[2]}")
        client = ["mariadb", "--no-defaults", "-S", folder / "db.sock", "-e"]
        wait_until(lambda: self.run(*client, "select 1", check=False), f"mariadbd; see {folder}/log")
        self.run(*client, f"grant all on slurm_acct_db.* to slurm@'127.0.0.1' identified by '{password}'")
        self._start("slurmdbd", "slurmdbd", "-D")
        self._await_port(self._ports[1])

    def _add_to_accounting(self):
        limit = [] if self._max_submit is None else [f"MaxSubmitJobs={self._max_submit}"]
        here, users = f"cluster={self.name}", f"root,{ORDINARY}"
        self.run("sacctmgr", "-i", "add", "cluster", self.name)
        self.run("sacctmgr", "-i", "add", "account", "def-lab", here)
        self.run("sacctmgr", "-i", "add", "user", users, "account=def-lab", here, *limit)
        self.run(
            "sacctmgr", "-i", "modify", "user", users, here, "set", "DefaultAccount=def-lab", check=False
        )

    def _start(self, name, *argv):
        with (self.folder / "log" / f"{name}.log").open("ab") as log:
            self._daemons[name] = subprocess.Popen(
                argv,
                env={"PATH": SEARCH_PATH, "PRIVATE_SLURM": str(self.folder)} | self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _stop(self, *names, how=signal.SIGTERM):
        for name in names:
            if daemon := self._daemons.pop(name, None):
                daemon.send_signal(how)
                daemon.wait(timeout=120)

    def _end_leftovers(self):
        """Kill what our daemons started and left behind: steps of killed nodes, and their tasks."""
        by_daemon = f"PRIVATE_SLURM={self.folder}".encode()
        our_conf = f"SLURM_CONF={self.env['SLURM_CONF']}".encode()
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                variables = (process / "environ").read_bytes().split(b"\0")
                in_a_job = any(variable.startswith(b"SLURMD_NODENAME=") for variable in variables)
                if by_daemon in variables or (in_a_job and our_conf in variables):
                    os.kill(int(process.name), signal.SIGKILL)
        # slurmstepd overwrites its variables with its title, so it is known by its socket in our folder.
        for step in psutil.process_iter(["name"]):
            with suppress(psutil.Error):
                sockets = step.net_connections("unix") if step.info["name"] == "slurmstepd" else []
                if any(each.laddr.startswith(f"{self.folder}/spool/") for each in sockets):
                    step.kill()

    def _await_port(self, port):
        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_until(listening, f"port {port}; see {self.folder}/log")


def _free_ports(count):
    """Below the range that the kernel hands out, so that no connection takes one meanwhile."""
    ports = set()
    while len(ports) < count:
        port = random.SystemRandom().randrange(10000, 20000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            ports.add(port)
    return list(ports)


def _write_private(path, text):
    path.touch(mode=0o600)
    path.write_text(text)


def tiny_image(folder):
    """An empty 40 kB image. The host's /usr and Python come in through `host_binds()`."""
    require("apptainer")
    root, image = Path(folder) / "tiny-root", Path(folder) / "tiny.sif"
    for name in ("usr", "etc", "tmp", "var/tmp", "proc", "sys", "dev", "home", "root"):
        (root / name).mkdir(parents=True)
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    for name in ("passwd", "group", "hosts", "resolv.conf", "localtime"):
        (root / "etc" / name).touch()
    subprocess.run(["apptainer", "--silent", "build", "--force", image, root], check=True)
    shutil.rmtree(root)
    return image


def host_binds():
    return list(dict.fromkeys(["/usr", sys.base_prefix, sys.prefix]))


def write_test_profile(config_dir, **overrides):
    """Write the profile `test`. Point TUNE_CONFIG_DIR at `config_dir` to use it."""
    profile = {
        "extends": "local",
        "fake_gpus": True,
        "gpus": [0, 1, 2, 3, 4],
        "cpus_per_gpu": 1,
        "memory_per_gpu": "1G",
        "default_time": "1:00:00",
        "submit_spacing": 0,
        "poll_seconds": 1,
        "binds": host_binds(),
        "python": sys.executable,
    }
    path = Path(config_dir) / "profiles" / "test.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(profile | overrides))
    return path

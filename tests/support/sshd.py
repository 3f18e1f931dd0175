"""A real sshd of one's own on loopback, and a laptop that logs in to it as `cluster`.

The account has a temporary home, through a passwd file that only this sshd sees. It needs root.
"""

import io
import os
import pwd
import shlex
import shutil
import socket
import subprocess
import sysconfig
import zipfile
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.slurm import SEARCH_PATH, _free_ports, _unavailable, require, wait_until
from tests.support.users import ordinary_user
from tuner.remote.installing import own_wheel

LIBRARIES = sysconfig.get_path("purelib")


class PrivateSshd:
    """The folder's path must be short, since it holds Unix sockets. Logins print a greeting, as sites' do."""

    def __init__(self, folder, shell="/bin/sh"):
        self.folder, self.shell = Path(folder), shell
        self.home, self.config = self.folder / "home", self.folder / "ssh_config"
        self.laptop_env = {"TUNE_SSH": f"ssh -F {self.config}", "HOME": str(self.folder / "laptop")}
        self._daemon = None

    def __enter__(self):
        require("ssh", "sshd", "ssh-keygen", "unshare")
        if os.geteuid() != 0:
            _unavailable("a private sshd needs root")
        self.user, self.python = ordinary_user()
        self.port = _free_ports(1)[0]
        self._write_files()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def _write_files(self):
        folder, user = self.folder, self.user
        folder.chmod(0o755)
        for path in (self.home, folder / "laptop"):
            path.mkdir()
        os.chown(self.home, user.pw_uid, user.pw_gid)
        for key in ("host", "user"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        (folder / "passwd").write_text(
            f"{user.pw_name}:*:{user.pw_uid}:{user.pw_gid}::{self.home}:{self.shell}\n"
            f"sshd:*:{pwd.getpwnam('sshd').pw_uid}:65534::/run/sshd:/bin/false\n"
            "root:*:0:0::/:/bin/false\n"  # Slurm 26.05's commands look up SlurmUser
        )
        (folder / "known_hosts").write_text(f"[127.0.0.1]:{self.port} {(folder / 'host.pub').read_text()}")
        (folder / "sshd_config").write_text(f"""
            ListenAddress 127.0.0.1:{self.port}
            HostKey {folder}/host
            AuthorizedKeysFile {folder}/user.pub
            AuthenticationMethods publickey
            StrictModes no
            PidFile none
        """)
        self.config.write_text(f"""
            Host cluster
                ProxyJump gateway
            Host cluster gateway
                HostName 127.0.0.1
                Port {self.port}
                User {user.pw_name}
                IdentityFile {folder}/user
                IdentityAgent none
                UserKnownHostsFile {folder}/known_hosts
                KexAlgorithms curve25519-sha256
        """)
        self.set_login()

    def set_login(self, **variables):
        exports = "".join(f"export {name}={shlex.quote(str(value))}\n" for name, value in variables.items())
        (self.home / ".bash_profile").write_text(f"printf 'Welcome!'; echo 'Quota: 3%' >&2\n{exports}")

    def install_tune(self):
        """As pipx would, but borrowing our libraries."""
        venv = self.folder / "venv"
        subprocess.run([self.python, "-m", "venv", "--without-pip", venv], check=True)
        packages = next(venv.glob("lib/*/site-packages"))
        zipfile.ZipFile(io.BytesIO(own_wheel()[1])).extractall(packages)
        (packages / "borrowed.pth").write_text(LIBRARIES)
        self.package, self.venv_python = packages / "tuner", venv / "bin/python"
        subprocess.run([self.python, "-m", "compileall", "-q", self.package], check=True)
        self.tune = self.home / ".local/bin/tune"
        self.tune.parent.mkdir(parents=True)
        self.tune.write_text(f"#!{self.venv_python}\nfrom tuner.cli.main import main\nmain()\n")
        self.tune.chmod(0o755)
        for path in (self.tune.parent, self.tune.parent.parent):
            os.chown(path, self.user.pw_uid, self.user.pw_gid)

    def start(self):
        script = 'mount --bind passwd /etc/passwd && mount -t tmpfs none /run && mkdir /run/sshd && exec "$@"'
        sshd = shutil.which("sshd", path=SEARCH_PATH)
        with (self.folder / "sshd.log").open("ab") as log:
            self._daemon = subprocess.Popen(
                [
                    "unshare",
                    "--mount",
                    "sh",
                    "-c",
                    script,
                    "sh",
                    sshd,
                    "-De",
                    "-f",
                    self.folder / "sshd_config",
                ],
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

        def listening():
            assert self._daemon.poll() is None, (self.folder / "sshd.log").read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        wait_until(listening, "sshd")

    def connections(self):
        """The processes that hold the open connections, without the commands that came over them."""
        return [each for each in _children(self._daemon.pid) if _name(each).startswith("sshd")]

    def drop(self):
        for process in self.connections():
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def stop(self):
        if self._daemon:
            self.drop()
            self._daemon.kill()
            self._daemon.wait()
            self._daemon = None

    def logins(self):
        return (self.folder / "sshd.log").read_text().count("Accepted publickey")


def _children(pid):
    return psutil.Process(pid).children(recursive=True)


def _name(process):
    try:
        return process.name()
    except psutil.NoSuchProcess:
        return ""

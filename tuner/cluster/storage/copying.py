"""A parallel copy that can be interrupted and repeated.

Files arrive in a hidden folder, are read back from the disk and compared, and only then get their names.
So a file that has its name is whole, and nothing that has a name is ever replaced.
"""

import fcntl
import hashlib
import os
import shutil
import stat
import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tuner.cluster.storage.quotas import forget_cached, group_name
from tuner.errors import UserError

STAGING = ".tune-copy-"
BLOCK = 2**20
BATCH_FILES = 1000
BATCH_BYTES = 2**28


@dataclass
class Plan:
    """Names are relative to `source` and `target`, which are folders even when one file is copied."""

    source: Path
    target: Path
    staging: Path
    new_name: str | None = None  # of a single file
    folders: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    files: dict[str, int] = field(default_factory=dict)  # with sizes
    left_out: list[str] = field(default_factory=list)  # pipes, sockets and devices

    def destination(self, name: str) -> Path:
        return self.target / (self.new_name or name)

    def still_needed(self) -> tuple[int, int]:
        """The number of entries, and of bytes, that are not there yet."""
        names = [*self.folders, *self.links, *self.files]
        missing = [name for name in names if not os.path.lexists(self.destination(name))]
        staged = sum(path.stat().st_size for path in self.staging.rglob("*") if path.is_file())
        return len(missing), max(0, sum(self.files.get(name, 0) for name in missing) - staged)


def plan_copy(source: Path, destination: Path) -> Plan:
    """A folder's contents go into `destination`; a file goes to that name, or into that folder."""
    if not source.exists():
        raise UserError(f"{source}: no such file or folder; check the path")
    if source.is_file() and destination.is_dir():
        destination /= source.name
    source, destination = source.resolve(), destination.resolve()
    if destination.is_relative_to(source):
        raise UserError(f"{destination} is {source}, or lies inside it; choose a place outside")
    staging = STAGING + hashlib.sha256(os.fsencode(f"{source}\0{destination.name}")).hexdigest()[:12]
    if source.is_file():
        folder, files = destination.parent, {source.name: source.stat().st_size}
        return Plan(source.parent, folder, folder / staging, destination.name, files=files)
    if destination.exists() and not destination.is_dir():
        raise UserError(f"{destination} is a file, and {source} is a folder; choose another destination")
    plan = Plan(source, destination, destination / staging)
    _walk(plan, "")
    return plan


def _walk(plan: Plan, prefix: str) -> None:
    with os.scandir(plan.source / prefix) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        name = prefix + entry.name
        if entry.is_symlink():
            plan.links.append(name)
        elif entry.is_file():
            plan.files[name] = entry.stat().st_size
        elif not entry.is_dir():
            plan.left_out.append(name)
        elif not entry.name.startswith(STAGING):
            plan.folders.append(name)
            _walk(plan, name + "/")


class Copy:
    """Carries out a plan. `group` is given to everything that it creates."""

    def __init__(self, plan: Plan, *, jobs: int, group: int | None) -> None:
        self.plan, self._jobs, self._group = plan, jobs, group
        self.rsync = shutil.which("rsync")
        self.copied: list[str] = []
        self.already_there: list[str] = []
        self.in_the_way: list[str] = []
        self._done_bytes = 0
        self._moving: set[str] = set()  # large files, whose growth counts as progress
        self._lock = threading.Lock()
        self._stopping = threading.Event()

    def run(self) -> Iterator[int]:
        """Yields the number of bytes done, several times a second."""
        plan = self.plan
        if self._group is not None and os.geteuid() and self._group not in (os.getegid(), *os.getgroups()):
            raise UserError(
                f"You are not in the group {group_name(self._group)}; name one of yours with --group"
            )
        self._make_folder(plan.target, like=None if plan.new_name else plan.source)
        self._make_folder(plan.staging)
        with (plan.staging / STAGING).open("w") as lock:
            self._claim(lock.fileno())
            for name in plan.folders:
                self._make_folder(plan.target / name, like=plan.source / name)
            for name in plan.links:
                self._link(name)
            with ThreadPoolExecutor(self._jobs) as pool:
                waiting = {pool.submit(self._carry, batch) for batch in self._batches()}
                try:
                    while waiting:
                        done, waiting = wait(waiting, timeout=0.25)
                        for future in done:
                            future.result()
                        yield self._progress()
                finally:
                    self._stopping.set()
                    pool.shutdown(cancel_futures=True)
        shutil.rmtree(plan.staging)

    def _claim(self, descriptor: int) -> None:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"{self.plan.target}: this copy is already running; let it finish") from None
        except OSError:
            pass  # not every file system has locks, and the comparison still guards each file

    def _batches(self) -> Iterator[list[str]]:
        most = max(1, min(BATCH_FILES, len(self.plan.files) // self._jobs))
        batch, size = [], 0
        for name, length in self.plan.files.items():
            batch.append(name)
            size += length
            if len(batch) >= most or size >= BATCH_BYTES:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def _carry(self, batch: list[str]) -> None:
        plan, missing = self.plan, []
        for name in batch:
            if not os.path.lexists(there := plan.destination(name)):
                missing.append(name)
            else:
                same = there.is_file() and self._same(plan.source / name, there)
                self._count(name, self.already_there if same else self.in_the_way)
        # The second round starts afresh those whose earlier part turned out to be wrong.
        for _ in range(2):
            self._transfer(missing)
            missing = [name for name in missing if not self._publish(name)]
        if missing:
            raise UserError(
                f"{plan.source / missing[0]}: its copy differs from it, twice; "
                "if it is still being written, run this again afterwards"
            )

    def _transfer(self, names: list[str]) -> None:
        plan = self.plan
        names = [name for name in names if self._staged_size(name) < plan.files[name]]
        for folder in {(plan.staging / name).parent for name in names}:
            self._make_folder(folder)
        with self._lock:
            self._moving.update(name for name in names if plan.files[name] > 16 * BLOCK)
        if self.rsync and names:
            options = ["--append", "--chmod=u+w", "--no-implied-dirs", "--from0", "--files-from=-"]
            # `./` keeps a name that starts with # or ; from being read as a comment.
            listing = b"\0".join(os.fsencode(f"./{name}") for name in names)
            argv = [self.rsync, *options, f"{plan.source}/", f"{plan.staging}/"]
            result = subprocess.run(argv, input=listing, capture_output=True)
            if result.returncode:
                said = result.stderr.decode(errors="replace").strip().partition("\n")[0]
                raise UserError(f"{said or 'rsync was stopped'}\nRun the same command again to continue.")
            return
        for name in names:
            with (plan.source / name).open("rb") as source, (plan.staging / name).open("ab") as staged:
                staged.writelines(self._blocks(source.fileno(), staged.tell()))

    def _publish(self, name: str) -> bool:
        source, staged, there = self.plan.source / name, self.plan.staging / name, self.plan.destination(name)
        with staged.open("rb") as file:
            forget_cached(file.fileno())
        if not self._same(source, staged):
            staged.unlink()
            return False
        self._give_group(staged)
        status = source.stat()
        with suppress(PermissionError):  # some file systems keep neither
            os.utime(staged, ns=(status.st_atime_ns, status.st_mtime_ns))
            staged.chmod(status.st_mode & 0o777)
        if os.path.lexists(there):
            self._count(name, self.in_the_way)
        else:
            staged.rename(there)
            self._count(name, self.copied)
        return True

    def _same(self, first: Path, second: Path) -> bool:
        if first.stat().st_size != second.stat().st_size:
            return False
        with first.open("rb") as one, second.open("rb") as other:
            return all(block == other.read(len(block)) for block in self._blocks(one.fileno(), 0))

    def _blocks(self, descriptor: int, offset: int) -> Iterator[bytes]:
        while block := os.pread(descriptor, BLOCK, offset):
            if self._stopping.is_set():
                raise InterruptedError
            offset += len(block)
            yield block

    def _link(self, name: str) -> None:
        source, there = self.plan.source / name, self.plan.target / name
        leads_to = source.readlink()
        beside = Path(os.path.normpath(source.parent / leads_to))
        if not leads_to.is_absolute() and not beside.is_relative_to(self.plan.source):
            leads_to = beside  # from the new place, the relative path would lead nowhere
        if not os.path.lexists(there):
            there.symlink_to(leads_to)
            self._give_group(there)
            self.copied.append(name)
        else:
            same = there.is_symlink() and there.readlink() == leads_to
            (self.already_there if same else self.in_the_way).append(name)

    def _make_folder(self, folder: Path, like: Path | None = None) -> None:
        if folder.is_dir():
            return
        if os.path.lexists(folder) and not folder.is_dir():
            raise UserError(f"{folder} is in the way of a folder; move it, or choose another destination")
        self._make_folder(folder.parent)
        with suppress(FileExistsError):
            folder.mkdir(like.stat().st_mode & 0o777 | 0o700 if like else 0o777)  # private stays private
            if self._group is not None:
                self._give_group(folder)
                folder.chmod(folder.stat().st_mode | stat.S_ISGID)

    def _give_group(self, path: Path) -> None:
        if self._group is not None:
            os.lchown(path, -1, self._group)

    def _count(self, name: str, outcome: list[str]) -> None:
        with self._lock:
            outcome.append(name)
            self._moving.discard(name)
            self._done_bytes += self.plan.files[name]

    def _progress(self) -> int:
        with self._lock:
            done, moving = self._done_bytes, list(self._moving)
        return done + sum(max(0, self._staged_size(name)) for name in moving)

    def _staged_size(self, name: str) -> int:
        try:
            return (self.plan.staging / name).stat().st_size
        except FileNotFoundError:
            return -1

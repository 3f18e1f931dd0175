"""A parallel copy that can be interrupted and repeated.

rsync brings the files into a hidden folder. They are read back from the disk and compared, and only then get
their names. So a file that has its name is whole, and nothing that has a name is ever replaced.
"""

import fcntl
import filecmp
import hashlib
import os
import shutil
import stat
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tuner.cluster.storage.quotas import forget_cached, group_name
from tuner.common.errors import UserError
from tuner.common.files import size_of
from tuner.common.rsync import rsync

STAGING = ".tune-copy-"
BATCH_FILES, BATCH_BYTES = 500, 10**9  # the most for one rsync, but for a single larger file


@dataclass
class CopyPlan:
    """What is to be copied. Names are relative to `source` and `target`, which are always folders."""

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


def plan_copy(source: Path, destination: Path) -> CopyPlan:
    """Plan a copy. A folder's contents go into `destination`; a file goes to that name, or into it."""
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
        return CopyPlan(source.parent, folder, folder / staging, destination.name, files=files)
    if destination.exists() and not destination.is_dir():
        raise UserError(f"{destination} is a file, and {source} is a folder; choose another destination")
    plan = CopyPlan(source, destination, destination / staging)
    _walk(plan, "")
    return plan


def _walk(plan: CopyPlan, prefix: str) -> None:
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


def _batches(files: dict[str, int]) -> list[list[str]]:
    batches: list[list[str]] = []
    size = 0
    for name, more in files.items():
        if not batches or len(batches[-1]) == BATCH_FILES or size + more > BATCH_BYTES:
            batches.append([])
            size = 0
        batches[-1].append(name)
        size += more
    return batches


class Copy:
    """Carries out a plan. All that it creates gets `group`, and `advance` is told of further bytes done."""

    def __init__(self, plan: CopyPlan, *, group: int | None, advance: Callable[[int], object]) -> None:
        self.plan, self._group, self._advance = plan, group, advance
        self.copied: list[str] = []
        self.already_there: list[str] = []
        self.in_the_way: list[str] = []
        self._waiting = iter(_batches(plan.files))
        self._lock = threading.Lock()
        self._stopping = threading.Event()

    def run(self, jobs: int) -> None:
        plan = self.plan
        if self._group is not None and os.geteuid() and self._group not in (os.getegid(), *os.getgroups()):
            name = group_name(self._group)
            raise UserError(f"You are not in the group {name}; name one of yours with --group")
        self._make_folder(plan.target, like=None if plan.new_name else plan.source)
        self._make_folder(plan.staging)
        with (plan.staging / STAGING).open("w") as lock:
            self._claim(lock.fileno())
            for name in plan.folders:
                self._make_folder(plan.target / name, like=plan.source / name)
            for name in plan.links:
                self._link(name)
            with ThreadPoolExecutor(jobs) as pool:
                try:
                    for stream in as_completed([pool.submit(self._stream) for _ in range(jobs)]):
                        stream.result()
                finally:
                    self._stopping.set()
        shutil.rmtree(plan.staging)

    def _claim(self, descriptor: int) -> None:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"{self.plan.target}: this copy is already running; let it finish") from None
        except OSError:
            pass  # not every file system has locks, and the comparison still guards each file

    def _stream(self) -> None:
        plan = self.plan
        while not self._stopping.is_set() and (batch := next(self._waiting, None)):
            missing = [name for name in batch if not os.path.lexists(plan.destination(name))]
            counted = self._stage(missing) if missing else 0
            for name in batch:
                there = plan.destination(name)
                if not os.path.lexists(there):
                    self._verify(name).rename(there)
                    self.copied.append(name)
                else:
                    same = there.is_file() and filecmp.cmp(plan.source / name, there, shallow=False)
                    (self.already_there if same else self.in_the_way).append(name)
            self._count_bytes(sum(plan.files[name] for name in batch) - counted)

    def _stage(self, names: list[str]) -> int:
        """Copy into the hidden folder, mending any part that is there. Returns the bytes counted."""
        plan, counted = self.plan, 0

        def count() -> None:
            nonlocal counted
            if self._stopping.is_set():
                raise InterruptedError
            staged = sum(size_of(plan.staging / name) for name in names if plan.files[name] > 10**6)
            self._count_bytes(staged - counted)
            counted = staged

        options = ("--inplace", "--no-whole-file", "--ignore-times", "--chmod=u+w")
        rsync(names, str(plan.source), str(plan.staging), *options, meanwhile=count)
        return counted

    def _verify(self, name: str) -> Path:
        """The staged copy, compared with its source, and with that one's time and mode."""
        source, staged = self.plan.source / name, self.plan.staging / name
        with staged.open("rb") as file:
            forget_cached(file.fileno())
        if not filecmp.cmp(source, staged, shallow=False):
            raise UserError(
                f"{source}: its copy differs from it; if it is still being written, run this again afterwards"
            )
        self._give_group(staged)
        status = source.stat()
        with suppress(PermissionError):  # some file systems keep neither
            os.utime(staged, ns=(status.st_atime_ns, status.st_mtime_ns))
            staged.chmod(status.st_mode & 0o777)
        return staged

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

    def _count_bytes(self, more: int) -> None:
        with self._lock:
            self._advance(more)

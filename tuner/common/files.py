"""File writes that a crash cannot tear, built on nothing but mkdir and rename."""

import errno
import json
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from tuner.common.errors import UserError


class DamagedFile(UserError, ValueError):
    """One of tune's own files is not whole. Something else did that, such as an interrupted copy."""


def temporary_beside(path: Path) -> Path:
    """A name in the same folder that no other process, on any node, will choose."""
    return path.with_name(f".tmp-{os.urandom(8).hex()}")


def names_in(folder: Path | str) -> list[str]:
    """The names in a folder; none if there is no such folder.

    NFS remembers for up to a minute that a name was missing, but it checks a folder each time that it is
    opened. So a decision that rests on a name's absence goes by this, and not by `exists`.
    """
    try:
        return os.listdir(folder)  # noqa: PTH208 - called once per trial, where Paths cost too much
    except (FileNotFoundError, NotADirectoryError):
        return []


def move(source: Path, destination: Path) -> None:
    """Rename a file to a name that only the caller uses.

    NFS repeats a rename whose answer was lost, and reports the repeat as failed.
    """
    try:
        source.replace(destination)
    except FileNotFoundError:
        if destination.name not in names_in(destination.parent):
            raise


def _created(path: Path, mode: int) -> IO[bytes]:
    """A new file that is at no moment more open than `mode`."""
    return open(path, "wb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: PTH123


@contextmanager
def replacing(path: Path, *, durable: bool = True, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """Yield a file that takes the place of `path` only once it is whole."""
    temporary = temporary_beside(path)
    try:
        with _created(temporary, mode) as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        move(temporary, path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise


def write_text(path: Path, text: str, *, durable: bool = True, mode: int = 0o666) -> None:
    with replacing(path, durable=durable, mode=mode) as file:
        file.write(text.encode(errors="surrogateescape"))


def write_json(path: Path, value: Any, *, durable: bool = True, mode: int = 0o666) -> None:
    write_text(path, json.dumps(value) + "\n", durable=durable, mode=mode)


def read_bytes(path: Path | str) -> bytes | None:
    """The file's content, or None when there is no such file."""
    for pause in (0.1, 1.0, 5.0, None):
        try:
            with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path costs as much as the read
                return file.read()
        except (FileNotFoundError, NotADirectoryError):
            break
        except OSError as error:
            # NFS says this of a file that another node replaced while we had it open.
            if error.errno not in (errno.ESTALE, errno.EIO) or pause is None:
                raise
            time.sleep(pause)
    return None


def read_json(path: Path | str) -> Any:
    """The value in one of our own files, or None when there is no such file."""
    content = read_bytes(path)
    try:
        return None if content is None else json.loads(content)
    except ValueError:
        raise DamagedFile(f"{path}: this file of tune's own is damaged; copy it again") from None


def copy_durably(source: Path | str, destination: Path | str) -> None:
    shutil.copy2(source, destination)
    with Path(destination).open("rb") as file:
        os.fsync(file.fileno())


def is_out_of_room(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def publish_folder(path: Path, texts: Mapping[str, str], modes: Mapping[str, int] | None = None) -> bool:
    """Create `path` with its files in one step. Of many who try, exactly one gets True.

    Renaming onto a folder that holds anything fails, so nobody ever sees the folder empty.
    """
    temporary = temporary_beside(path)
    temporary.mkdir(parents=True)
    try:
        for name, text in texts.items():
            with _created(temporary / name, (modes or {}).get(name, 0o666)) as file:
                file.write(text.encode(errors="surrogateescape"))
                file.flush()
                os.fsync(file.fileno())
        move(temporary, path)  # nobody else knows its name, so if it is gone, we have moved it
    except OSError as error:
        shutil.rmtree(temporary, ignore_errors=True)
        is_there = path.name in names_in(path.parent)  # which also makes NFS forget that it was not
        if not is_there and error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
            raise
        return False
    except BaseException:
        shutil.rmtree(temporary, ignore_errors=True)
        raise
    return True


def size_of(path: Path) -> int:
    """The bytes in a file or a folder. Links are not followed."""
    try:
        with os.scandir(path) as entries:
            return sum(
                size_of(Path(each))
                if each.is_dir(follow_symlinks=False)
                else each.stat(follow_symlinks=False).st_size
                for each in entries
            )
    except NotADirectoryError:
        return path.lstat().st_size
    except OSError:
        return 0

"""Writing the files that a user asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tuner.common.errors import UserError
from tuner.common.files import replacing


def write_file(path: Path, text: str) -> None:
    with writing(path):
        content = text.encode(errors="replace")
        if path.is_symlink() or (path.exists() and not path.is_file()):  # such as /dev/stdout
            path.write_bytes(content)
        else:
            with replacing(path) as file:
                file.write(content)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise UserError(f"{path}: cannot write it ({error.strerror}); choose another --output FILE") from None

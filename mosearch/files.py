"""Writing files so that a crash or a full disk never leaves half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mosearch.errors import InputError


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turn a full disk or a forbidden folder into a message."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"can't write {path} ({error.strerror or error}): make room or choose another --out. "
            "Finished work is kept, and `mosearch resume` continues a run"
        ) from None


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

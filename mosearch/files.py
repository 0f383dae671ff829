"""Writing files without ever leaving half of one, or replacing one that is someone else's."""

import hashlib
import json
import mmap
import os
from collections.abc import Iterator, Mapping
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


def signature(*summaries: object) -> str:
    """Text to put in a file made from the runs with these summaries, to know it again by."""
    digest = hashlib.sha256(json.dumps(summaries, sort_keys=True).encode())
    return f"mosearch-run-{digest.hexdigest()[:16]}"


def check_replaceable(path: Path, *signatures: str | bytes, force: bool = False) -> None:
    """Refuse to write over a file, unless it is empty or holds one of the signatures."""
    with writing_to(path):
        if path.is_dir():
            raise InputError(f"{path} is a folder: choose another name")
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a regular file: choose another name")
        if force or not path.exists() or not path.stat().st_size:
            return
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as old:
            if any(old.find(s.encode() if isinstance(s, str) else s) >= 0 for s in signatures):
                return
    raise InputError(
        f"{path} exists, and isn't known to come from this run: choose another name, or replace "
        "it with --force"
    )


def write_guarded(
    files: Mapping[Path, bytes], *signatures: str | bytes, force: bool = False
) -> None:
    """Write all the files, or none if one would replace another's file with something else."""
    for path, content in files.items():
        with writing_to(path):
            same_size = path.is_file() and path.stat().st_size == len(content)
            if not (same_size and path.read_bytes() == content):
                check_replaceable(path, *signatures, force=force)
    for path, content in files.items():
        write_atomically(path, content)

"""The `mosearch` command: 0 done, 2 bad usage or input, 130 interrupted."""

import atexit
import errno
import gc
import io
import shutil
import sys
import tempfile
import time
import tomllib
from collections.abc import Sequence
from typing import Any

import mosearch
from mosearch.arguments import parser
from mosearch.errors import InputError

NOT_SETTINGS = {
    "out", "config", "quiet", "pick", "latency", "genome", "scratch", "source", "run", "started",
}  # fmt: skip


class _Pipe(io.FileIO):
    """Output whose reader may leave, as `head` does, without stopping the work."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows gives the second
                raise
            return len(content)


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        sys.stdout, sys.stderr = _outliving_reader(sys.stdout), _outliving_reader(sys.stderr)
    if isinstance(sys.stdout, io.TextIOWrapper):  # class and file names may be in any script
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    atexit.register(gc.freeze)  # Python's last collection would walk all of torch's objects
    # A budget counts from the start of the process, which has waited for nothing so far.
    started = time.monotonic() - (time.process_time() if argv is None else 0)
    try:
        given = vars(parser().parse_args(argv))
        settings = dict(map(_setting, given.pop("set", [])))
        for name in settings.keys() & NOT_SETTINGS:
            raise InputError(f"unknown setting {name!r} in --set: see the command's --help")
        _run(given.pop("command"), settings | given, started)
    except InputError as error:
        print(f"mosearch: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(
            "\nInterrupted. `mosearch resume RUN` continues a run that has begun.", file=sys.stderr
        )
        return 130
    return 0


def _outliving_reader(stream: Any) -> Any:
    if stream not in (sys.__stdout__, sys.__stderr__) or not stream or stream.isatty():
        return stream
    pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(pipe, stream.encoding, stream.errors, line_buffering=True)


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = map(str.strip, text.partition("="))
    if not equals or not name:
        raise InputError(f"--set takes KEY=VALUE, such as --set finalists=5; got {text!r}")
    if name != "group" and value.startswith("["):  # a list; group is a regular expression
        try:
            return name, tomllib.loads(f"list = {value}")["list"]
        except tomllib.TOMLDecodeError:
            raise InputError(
                f"can't read the list in --set {text}: write it as [3,4,6,3]"
            ) from None
    return name, value


def _run(command: str, given: dict[str, Any], started: float) -> None:
    from mosearch.reporting import tables
    from mosearch.spaces import BUILT_IN

    if command in BUILT_IN:
        command, given["space"] = "search", command
    if command == "report":
        print(mosearch.report(*given.pop("runs"), **given))
    elif command == "predict":
        _predict(given)
    elif command in ("evaluate", "export"):
        rows = getattr(mosearch, command)(**given)
        _print_rows(rows, mosearch.Run(given["run"]).objectives.quality)
    else:
        tables.print_results(getattr(mosearch, command)(started=started, **given))


def _predict(given: dict[str, Any]) -> None:
    from mosearch.reporting.tables import write_csv_row

    every = given.pop("probabilities", False)
    predictions = mosearch.predict(given.pop("run"), *given.pop("images"), **given)
    # Nothing is printed until all is read: part of a CSV file would pass for the whole.
    with tempfile.TemporaryFile(
        "w+", encoding="utf-8", errors="surrogateescape", newline=""
    ) as csv:
        for number, p in enumerate(predictions):
            chances = p.probabilities if every else {}
            if not number:
                write_csv_row(["path", "label", "confidence", *chances], csv)
            numbers = (round(chance, 6) for chance in (p.confidence, *chances.values()))
            write_csv_row([str(p.path), p.label, *numbers], csv)
        csv.seek(0)
        shutil.copyfileobj(csv, sys.stdout)


def _print_rows(rows: list[dict[str, Any]], quality: str) -> None:
    """Without the intervals and comparisons of measures that aren't the run's."""
    from mosearch.reporting import tables

    hidden = {f"{m}_{end}" for m in {"acc", "balanced_acc"} - {quality} for end in ("low", "high")}
    hidden |= set() if quality == "acc" else {"test_acc", "int8_test_acc"}
    exact = {"images", "misses", "false_alarms"}
    cells = [
        {
            name: "-" if value is None else f"{value:,}" if name in exact else value
            for name, value in row.items()
            if name not in hidden
        }
        for row in rows
    ]
    tables.print_rows([tables.shown(row) for row in cells])

"""The `mosearch` command: 0 done, 2 bad usage or input, 130 interrupted."""

import atexit
import gc
import io
import os
import sys
import time
import tomllib
from collections.abc import Sequence
from typing import Any

import mosearch
from mosearch.arguments import parser
from mosearch.errors import InputError

NOT_SETTINGS = {"out", "config", "quiet", "pick", "genome", "scratch", "source", "run", "started"}


def main(argv: Sequence[str] | None = None) -> int:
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
    except BrokenPipeError:  # as after `| head`; Python would complain again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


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
        tables.print_rows([tables.shown(row) for row in getattr(mosearch, command)(**given)])
    else:
        tables.print_results(getattr(mosearch, command)(started=started, **given))


def _predict(given: dict[str, Any]) -> None:
    from mosearch.reporting.tables import write_csv_row

    every = given.pop("probabilities", False)
    for number, p in enumerate(mosearch.predict(given.pop("run"), *given.pop("images"), **given)):
        chances = p.probabilities if every else {}
        if not number:
            write_csv_row(["path", "label", "confidence", *chances])
        write_csv_row(
            [str(p.path), p.label, *(round(c, 6) for c in (p.confidence, *chances.values()))]
        )

"""Progress on standard error: live on a terminal, and plain lines elsewhere."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

LINE_SECONDS = 7.0  # between plain lines; more once a run is long
STAGES = {
    "base": "base training",
    "search": "search",
    "recheck": "second look",
    "race": "race",
    "timing": "timing the finalists",
    "final": "final training",
    "delivery": "testing",
    "tune": "tuning",
}


def duration(seconds: float) -> str:
    for unit, length, least in ("days", 86400, 2), ("h", 3600, 2), ("min", 60, 1.5):
        if seconds >= length * least:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.0f} s"


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True  # rich would exit, and leave the run unfinished


def plain_console(*, stderr: bool = False, quiet: bool = False) -> Console:
    """A console on which users' text stays text."""
    return _Console(
        stderr=stderr, quiet=quiet, markup=False, emoji=False, highlight=False, soft_wrap=True
    )


class Monitor:
    """Shows what a command is doing. Nothing is decided by it."""

    def __init__(self, quiet: bool = False) -> None:
        self.console = plain_console(stderr=True, quiet=quiet)
        self._line, self._said = "starting", time.monotonic()

    def say(self, text: str) -> None:
        self._said = time.monotonic()
        self.console.print(text)

    def announce_code(self, space: str) -> None:
        if space.lower().endswith(".py"):
            self.say(f"Running the Python code in {space}, this run's copy of its space.")

    def show(self, stage: str, share: float = 0, left: float | None = None, note: str = "") -> None:
        """Set the line of progress: a stage's share that is done, and the whole run's time left."""
        parts = f"{share:.0%}" * bool(share), f"{duration(left)} left" if left else "", note
        self._line = f"{STAGES.get(stage, stage)}: {', '.join(filter(None, parts))}".rstrip(": ")

    def reading(self, done: int, total: int) -> None:
        self.show("reading the images", done / total)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Keep that line on show, however long one step takes."""
        started, stop = time.monotonic(), threading.Event()

        def repeat() -> None:
            while not stop.wait(0.5):
                now = time.monotonic()
                if now > self._said + max(LINE_SECONDS, (now - started) / 50):
                    self.say(self._line)

        if self.console.is_terminal:
            spinner = Spinner("dots")

            def line() -> Spinner:
                spinner.update(text=Text(self._line))
                return spinner

            with Live(console=self.console, get_renderable=line, transient=True):
                yield
            return
        threading.Thread(target=repeat, daemon=True).start()
        try:
            yield
        finally:
            stop.set()

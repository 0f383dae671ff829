"""Progress on standard error: live on a terminal, and plain lines elsewhere."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

LINE_SECONDS = 10.0  # between plain lines
STAGES = {
    "base": "base training",
    "search": "search",
    "recheck": "second look",
    "final": "final training",
    "tune": "tuning",
}


def duration(seconds: float) -> str:
    for unit, length, least in ("days", 86400, 2), ("h", 3600, 2), ("min", 60, 1.5):
        if seconds >= length * least:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.0f} s"


def plain_console(*, stderr: bool = False, quiet: bool = False) -> Console:
    """A console on which users' text stays text."""
    return Console(
        stderr=stderr, quiet=quiet, markup=False, emoji=False, highlight=False, soft_wrap=True
    )


class Monitor:
    """Tells the user what a command is doing, and keeps the time of each stage."""

    def __init__(self, quiet: bool = False) -> None:
        self.console = plain_console(stderr=True, quiet=quiet)
        self.started = time.monotonic()
        self.expected: Mapping[str, float] = {}  # seconds by stage, in order
        self.seconds: dict[str, float] = {}
        self.note = ""
        self._bar: Progress | None = None

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def say(self, text: str) -> None:
        self.console.print(text)

    @contextmanager
    def stage(self, name: str, total: int, work: Sequence[float] = ()) -> Iterator[None]:
        """`work` is the relative time of each of the `total` items, if they differ."""
        self._name, self._total, self._begun = name, max(total, 1), time.monotonic()
        self._work = work
        self._first: tuple[float, float] | None = None
        self._next_line = self._begun + LINE_SECONDS
        columns = TextColumn(STAGES[name]), BarColumn(24), MofNCompleteColumn()
        status = TextColumn("{task.description}", markup=False)
        live = self.console.is_terminal
        with Progress(
            *columns,
            status,
            console=self.console,
            transient=True,
            disable=not live,
            refresh_per_second=4,
        ) as bar:
            self._task, self._bar = bar.add_task("", total=self._total), bar
            try:
                yield
            finally:
                self._bar = None
        self.seconds[name] = seconds = time.monotonic() - self._begun
        self.say(f"{STAGES[name]}: done in {duration(seconds)}{self.note and '; ' + self.note}")

    def advance(self, done: float) -> None:
        if not self._bar:
            return
        now, share = time.monotonic(), self._share(done)
        self._first = since, before = self._first or (now, share)  # a resumed stage starts part-way
        whole = self.expected.get(self._name, 0)
        if share > before and now > since + 2:
            whole = (now - since) / (share - before)
        names = list(self.expected)
        later = names[names.index(self._name) + 1 :] if self._name in names else []
        left = whole * max(0, 1 - share) + sum(self.expected[name] for name in later)
        status = f"{duration(left)} left{self.note and '; ' + self.note}"
        self._bar.update(self._task, completed=done, description=status)
        if not self.console.is_terminal and now > self._next_line:
            self._next_line = now + max(LINE_SECONDS, self.elapsed / 20)
            self.say(f"{STAGES[self._name]}: {int(done)}/{self._total}, {status}")

    def _share(self, done: float) -> float:
        if not self._work:
            return done / self._total
        behind = sum(work * min(1, max(0, done - i)) for i, work in enumerate(self._work))
        return behind / sum(self._work)

"""Names and figures as a report words them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from mosearch.objectives import LABELS


def label(metric: str) -> str:
    """A metric's name on an axis, with its unit."""
    return LABELS.get(metric, metric)


def noun(metric: str) -> str:
    """A metric's name in a sentence."""
    return LABELS[metric].partition(" (")[0] if metric in LABELS else metric


def listed(names: Iterable[str], most: int = 5) -> str:
    """`a, b and c`, or the first few and a count of the rest."""
    words = list(names)
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def shorten(text: str, length: int) -> str:
    """Text cut in the middle, because similar names differ at one end or the other."""
    if len(text) <= length:
        return text
    return f"{text[: length // 2]}…{text[-((length - 1) // 2) :]}"


def shared_start(texts: Sequence[str]) -> int:
    """How many characters they all begin with."""
    first, last = min(texts, default=""), max(texts, default="")
    return next((i for i, letter in enumerate(first) if letter != last[i]), len(first))


def abbreviations(names: Iterable[str], length: int) -> dict[str, str]:
    """A short form for each name, with no two alike."""
    alike = defaultdict(list)
    for name in dict.fromkeys(names):
        alike[shorten(name, length)].append(name)
    short: dict[str, str] = {}
    taken = set(alike)
    for usual, same in alike.items():
        start = max(0, shared_start(same) - length // 3)
        for name in same:
            text = usual
            if len(same) > 1:  # show where they part
                end = start + length - 2
                text = "…" * (start > 0) + name[start:end] + "…" * (end < len(name))
                text = name if text in taken else text
            short[name] = text
            taken.add(text)
    return short

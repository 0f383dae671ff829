"""Choosing one model of a front: the best, the knee, an id, or the best within limits."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from mosearch import pareto
from mosearch.config import Settings, checked
from mosearch.errors import InputError
from mosearch.objectives import COSTS, Objectives, show

Row = dict[str, Any]


def pick(rows: Sequence[Row], objectives: Objectives, choice: str | int = "best") -> Row:
    """`best`, `knee`, an id, or limits such as `latency<2ms` or `flops=20M,params=500k`."""
    text = str(choice).strip()
    if re.search("[<=]", text):
        return best(_within(rows, objectives, _limits(text)), objectives)
    named = {"best": best(rows, objectives), "knee": knee(rows, objectives)}
    named |= {str(row["id"]): row for row in rows}
    if text.lower() not in named:
        raise InputError(
            f"there is no model {text!r}: pick {', '.join(named)}, or a limit such as flops=20M"
        )
    return named[text.lower()]


def best(rows: Sequence[Row], objectives: Objectives) -> Row:
    """The most accurate model on validation data; of equal ones, the first."""
    return max(rows, key=lambda row: row[objectives.quality])


def knee(rows: Sequence[Row], objectives: Objectives) -> Row:
    """The best trade-off among the rows that no other dominates."""
    points = objectives.points(rows)
    front = pareto.front(points)
    return rows[front[pareto.knee(points[front])]]


def _limits(text: str) -> Mapping[str, float]:
    try:
        return checked(Settings, {"space": "", "limit": re.sub("<=?", "=", text)}).limit
    except InputError:
        raise InputError(
            f"can't read the limit {text!r}: write it as latency=2ms, flops=20M or params=500k"
        ) from None


def _within(rows: Sequence[Row], objectives: Objectives, limits: Mapping[str, float]) -> list[Row]:
    costs = [name for name in dict.fromkeys((*COSTS, *objectives.counted)) if name in rows[0]]
    for name in limits.keys() - costs:
        remedy = f"limit {' or '.join(costs)}"
        if name == "latency":
            remedy = "time its models with `export --pick all`, and give --latency FILE.csv"
        raise InputError(f"this run has no cost {name!r} to pick by: {remedy}")
    asked = Objectives(limits=limits)
    if fitting := [row for row in rows if not asked.excess(row)]:
        return fitting
    nearest = min(rows, key=asked.excess)
    has = ", ".join(f"{name} {show(name, nearest[name])}" for name in limits)
    raise InputError(
        f"no model is within that limit; the nearest, {nearest['id']}, has {has}: raise the "
        "limit, or search again with --limit"
    )

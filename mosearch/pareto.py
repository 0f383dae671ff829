"""Fronts, knees and hypervolume, on rows of values to minimise."""

import moocore
import numpy as np

REFERENCE = 1.1


def ranks(points: np.ndarray) -> np.ndarray:
    """Each point's layer: 0 for the front, 1 for the front of the rest, and so on."""
    if points.shape[1] == 1 or not len(points):
        return np.unique(points[:, 0], return_inverse=True)[1]
    layers = moocore.pareto_rank(points)
    return layers - layers.min()


def front(points: np.ndarray) -> list[int]:
    """Indices of the non-dominated points; of equal points, the first."""
    best = np.flatnonzero(ranks(points) == 0)
    return sorted(best[np.unique(points[best], axis=0, return_index=True)[1]].tolist())


def normalised(points: np.ndarray, against: np.ndarray) -> np.ndarray:
    """Points rescaled so that `against` spans 0 to 1 in each objective."""
    span = np.ptp(against, axis=0)
    return (points - against.min(axis=0)) / np.where(span > 0, span, 1)


def knee(points: np.ndarray) -> int:
    """The point of a front with the least normalised error plus mean cost; ties go to accuracy."""
    unit = normalised(points, points)
    total = unit[:, 0] + unit[:, 1:].sum(axis=1) / max(1, points.shape[1] - 1)
    return int(np.lexsort((points[:, 0], total.round(9)))[0])


def hypervolume(points: np.ndarray, against: np.ndarray) -> float:
    """The volume that the points dominate, normalised by `against`, up to `REFERENCE`."""
    if not len(points):
        return 0.0
    reference = np.full(points.shape[1], REFERENCE)
    return float(moocore.hypervolume(normalised(points, against), ref=reference))


def spread(points: np.ndarray, count: int, places: np.ndarray | None = None) -> list[int]:
    """Up to `count` indices, layer by layer; within a layer, accurate first and then far apart.

    Distances are between `places`, by default the points themselves.
    """
    layers, places = ranks(points), points if places is None else places
    chosen: list[int] = []
    for layer in np.unique(layers):
        left = np.flatnonzero(layers == layer)
        unit = normalised(places[left], places[layers == 0])
        distance = np.full(len(left), np.inf)
        pick = int(points[left, 0].argmin())
        for _ in left:
            if len(chosen) == count:
                return chosen
            chosen.append(int(left[pick]))
            distance = np.minimum(distance, np.abs(unit - unit[pick]).sum(axis=1))
            distance[pick] = -1
            pick = int(distance.argmax())
    return chosen


def banded(points: np.ndarray, count: int, bands: int) -> list[int]:
    """Up to `count` indices: the most accurate in each equal band of cost, then the next, and on.

    The bands reach the most accurate point, or half of the range. Unlike `spread`, this covers
    them all even where the errors are so alike that noise decides the front.
    """
    cost = normalised(points, points)[:, 1:].sum(axis=1)
    top = cost[points[:, 0].argmin()]
    band = np.minimum(bands * (cost - cost.min()) // max(top - cost.min(), 0.5), bands - 1)
    order = np.lexsort((points[:, 0], band))
    place = np.arange(len(order)) - np.searchsorted(band[order], band[order])
    return order[np.argsort(place, kind="stable")][:count].tolist()

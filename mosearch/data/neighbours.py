"""Nearest neighbours by cosine: exact in small sets, and through an inverted file in large ones."""

from collections.abc import Iterator

import numpy as np

EXACT_UP_TO = 4096  # points
CELL_POINTS = 500
CELLS_A_POINT = 3  # a query reads one cell, so each point is filed in several
QUERIES_A_PASS = 256


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.sqrt(np.vecdot(vectors, vectors))[..., None] + 1e-6)


class Index:
    """An index of unit vectors."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        self.centres, self.cells = points[:1], [np.arange(len(points))]
        if len(points) <= EXACT_UP_TO:
            return
        self.centres, sample = points[::CELL_POINTS].copy(), points[::10]
        for _ in range(4):  # spherical k-means
            np.add.at(self.centres, self._nearest_cells(sample, 1)[:, 0], sample)
            self.centres = unit(self.centres)
        filed = self._nearest_cells(points, CELLS_A_POINT)
        cells = [each // CELLS_A_POINT for each in _by_value(filed.ravel(), len(self.centres))]
        kept = [number for number, cell in enumerate(cells) if len(cell)]
        # Thinning an overfull cell bounds the time when thousands of points are all but equal.
        self.cells = [cells[k][:: 1 + len(cells[k]) // (2 * EXACT_UP_TO)] for k in kept]
        self.centres = self.centres[kept]

    def search(
        self, queries: np.ndarray, count: int, skip: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each query's `count` nearest points, nearest first, and their cosines.

        Query `i` passes over point `skip[i]`. The last is repeated if there are too few.
        """
        found = np.empty((len(queries), count), np.int32)
        cosines = np.empty(found.shape, np.float16)
        for asking, cell, similarity in self._passes(queries):
            if skip is not None:
                own = np.searchsorted(cell, skip[asking]).clip(max=len(cell) - 1)
                present = np.flatnonzero(cell[own] == skip[asking])
                similarity[present, own[present]] = -1
            best = _largest(similarity, max(1, min(count, len(cell) - (skip is not None))))
            best = best[:, np.arange(count).clip(max=best.shape[1] - 1)]
            found[asking], cosines[asking] = cell[best], np.take_along_axis(similarity, best, 1)
        return found, cosines

    def _passes(self, queries: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        homes = _by_value(self._nearest_cells(queries, 1)[:, 0], len(self.cells))
        for cell, asking in zip(self.cells, homes, strict=True):
            for start in range(0, len(asking), QUERIES_A_PASS):
                some = asking[start : start + QUERIES_A_PASS]
                yield some, cell, queries[some] @ self.points[cell].T

    def _nearest_cells(self, vectors: np.ndarray, count: int) -> np.ndarray:
        passes = np.array_split(vectors, 1 + len(vectors) // EXACT_UP_TO)
        return np.concatenate([_largest(each @ self.centres.T, count) for each in passes])


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's `count` largest values, largest first."""
    if count == 1:
        return values.argmax(axis=1)[:, None]
    top = np.argpartition(values, -count, axis=1)[:, -count:]
    return np.take_along_axis(top, np.argsort(-np.take_along_axis(values, top, 1), axis=1), 1)


def _by_value(values: np.ndarray, count: int) -> list[np.ndarray]:
    """The positions of 0, of 1 and so on."""
    ends = np.bincount(values, minlength=count).cumsum()
    return np.split(np.argsort(values, kind="stable"), ends[:-1])

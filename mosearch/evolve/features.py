"""Genomes as the vectors that the surrogate's models learn from."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from scipy.sparse import csr_array

from mosearch.space import Gene

COUNT_WEIGHT = 1.8  # of a count, beside 1 for one of its genes


class Features:
    """Call it on rows of genomes. `kinds[i]` names the groups that column `i` belongs to.

    An ordered gene or a bit is one column, and any other gene has a column for each choice.
    Genes with the same choices also get columns that count each choice, since how often a network
    uses an operation often matters more than where.
    """

    def __init__(self, genes: Sequence[Gene]) -> None:
        sizes = [len(gene.choices) for gene in genes]
        self._offsets = np.cumsum([0, *sizes[:-1]])
        columns: list[dict[int, float]] = []  # each holds its value by gene and choice
        self.kinds: list[tuple[Hashable, ...]] = []
        alike = defaultdict(list)
        for i, (gene, size) in enumerate(zip(genes, sizes, strict=True)):
            codes = np.eye(size) * 0.5**0.5 if gene.categorical else [np.linspace(0, 1, size)]
            family = (repr(gene.choices), gene.ordered)
            for choice, code in enumerate(codes):
                columns.append({self._offsets[i] + c: code[c] for c in np.flatnonzero(code)})
                self.kinds.append((("gene", i), ("ordered", gene.ordered), (family, choice)))
                alike[family, choice].append(columns[-1])
        for kind, members in alike.items():
            if len(members) > 2:
                scale = COUNT_WEIGHT * len(members) ** -0.5
                columns.append({at: v * scale for member in members for at, v in member.items()})
                self.kinds.append(("count", kind, ("count", kind)))
        self._columns = sparse_rows(columns, sum(sizes))

    def __call__(self, X: np.ndarray) -> np.ndarray:
        chosen = np.zeros((self._columns.shape[1], len(X)))
        np.put_along_axis(chosen, (X + self._offsets).T, 1, axis=0)
        return np.ascontiguousarray((self._columns @ chosen).T)


def sparse_rows(rows: Sequence[Mapping[int, float]], width: int) -> csr_array:
    """A matrix from each row's values by column. A dense one would grow as the genes squared."""
    values = [value for row in rows for value in row.values()]
    starts = np.cumsum([0, *map(len, rows)])
    return csr_array((values, [at for row in rows for at in row], starts), (len(rows), width))

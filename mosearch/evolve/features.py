"""Genomes as the vectors that the surrogate's models learn from."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from mosearch.space import Gene


class Features:
    """Call it on rows of genomes. `kinds[i]` names the groups that column `i` belongs to.

    An ordered gene or a bit is one column, and any other gene has a column for each choice.
    Genes with the same choices also get columns that count each choice, since how often a network
    uses an operation often matters more than where.
    """

    def __init__(self, genes: Sequence[Gene]) -> None:
        sizes = [len(gene.choices) for gene in genes]
        self._offsets = np.cumsum([0, *sizes[:-1]])
        columns: list[np.ndarray] = []  # each holds its value for every choice of every gene
        self.kinds: list[tuple[Hashable, ...]] = []
        alike = defaultdict(list)
        for i, (gene, size) in enumerate(zip(genes, sizes, strict=True)):
            scalar = gene.ordered or size <= 2
            codes = [np.linspace(0, 1, size)] if scalar else np.eye(size) * 0.5**0.5
            family = (repr(gene.choices), gene.ordered)
            for choice, code in enumerate(codes):
                columns.append(np.zeros(sum(sizes)))
                columns[-1][self._offsets[i] : self._offsets[i] + size] = code
                self.kinds.append((("gene", i), ("ordered", gene.ordered), (family, choice)))
                alike[family, choice].append(columns[-1])
        for kind, members in alike.items():
            if len(members) > 2:
                columns.append(sum(members) / np.sqrt(len(members)))
                self.kinds.append(("count", kind, ("count", kind)))
        self._columns = np.array(columns).T

    def __call__(self, X: np.ndarray) -> np.ndarray:
        chosen = np.zeros((len(X), len(self._columns)))
        np.put_along_axis(chosen, X + self._offsets, 1, axis=1)
        return chosen @ self._columns

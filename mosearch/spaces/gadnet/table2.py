"""The network that the paper's search found."""

from collections.abc import Sequence

# Table 2: for each block and each source (0 is the block's input), the layers that read it.
READERS: tuple[tuple[tuple[int, ...], ...], ...] = (
    ((1, 2, 3, 6, 8, 9), (2, 3, 4, 5, 7, 9, 10), (6, 8, 9), (5, 6, 8, 9), (6, 8, 10), (8, 9, 10),
     (10,), (10,), (), ()),
    ((1, 2, 6, 7, 8, 10), (2, 5, 6, 9), (), (7,), (7, 10), (6, 9, 10), (7, 9), (), (), ()),
    ((1, 3, 4, 5, 6, 7, 8, 9, 10), (4, 7), (3, 4, 5, 7, 8, 9, 10), (5, 7, 9, 10), (5, 6, 7),
     (6, 10), (7,), (), (9,), (10,)),
)  # fmt: skip


def genome(layers: Sequence[int]) -> str:
    """Table 2's bits, unrepaired, in the last three blocks. Whatever it lacks is dense."""
    bits = []
    for block, count in enumerate(layers, len(READERS) - len(layers)):
        for layer in range(2, count + 1):
            listed = block >= 0 and layer <= 10
            bits += [not listed or layer in READERS[block][source] for source in range(layer)]
    return "".join(str(int(bit)) for bit in bits)

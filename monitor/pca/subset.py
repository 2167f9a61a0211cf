"""Chosen rows of several arrays, read as one without holding a copy."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from monitor.arrays import Array, Mask, blocks, sample


@dataclass(frozen=True, eq=False)
class Subset:
    pieces: tuple[tuple[Array, NDArray[np.intp]], ...]  # each an array, and the rising indices of its chosen rows

    @classmethod
    def of(cls, *arrays: Array) -> Self:
        return cls(tuple((array, np.arange(len(array))) for array in arrays))

    def __len__(self) -> int:
        return sum(len(chosen) for _, chosen in self.pieces)

    def __add__(self, other: "Subset") -> "Subset":
        return Subset(self.pieces + other.pieces)

    def where(self, mask: Mask) -> "Subset":
        masks = np.split(mask, np.cumsum([len(chosen) for _, chosen in self.pieces])[:-1])
        return Subset(tuple((array, chosen[own]) for (array, chosen), own in zip(self.pieces, masks, strict=True)))

    def sample(self, limit: int, seed: int = 0) -> "Subset":
        mask = np.zeros(len(self), dtype=bool)
        mask[sample(np.arange(len(self)), limit, seed)] = True
        return self.where(mask)

    def blocks(self) -> Iterator[Array]:
        for array, chosen in self.pieces:
            for block in blocks(len(chosen), array.shape[1]):
                first, last = chosen[block.start], chosen[block.stop - 1]
                yield array[first : last + 1] if last - first < block.stop - block.start else array[chosen[block]]

    def array(self) -> Array:
        """A new array of the rows."""
        arrays = [array for array, _ in self.pieces]
        rows, done = np.empty((len(self), arrays[0].shape[1]), np.result_type(*arrays)), 0
        for block in self.blocks():
            rows[done : done + len(block)] = block
            done += len(block)
        return rows

"""Draws of a permutation mixture: each is a partition of the observations and a seed."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from ..._types import Array
from ...copulas.checkerboard import Checkerboard
from ...data.numbers import seeds, thread_count
from ...draws.grid import Grid, GridDraws
from ...draws.stacked import StackedDraws
from .model import Model

#: A batch keeps its cell masses once they are made, if they are no more numbers than this.
KEPT_CELLS = 2**23


class MixtureDraws(Grid):
    """Draw i has the partition in bytes ``ends[i, 0]`` to ``ends[i, 1]`` of ``partitions``."""

    def __init__(
        self, model: Model, partitions: Array, ends: Array, alphas: Array, seeds: Array
    ) -> None:
        self.model, self.x_edges, self.y_edges = model, model.edges, model.edges
        self.partitions, self.ends, self.alphas, self.seeds = partitions, ends, alphas, seeds

    @classmethod
    def packed(cls, model: Model, partitions: Array, alphas: Array, seeds: Array) -> Self:
        """The batch of an array of bytes objects, which is emptied to spare memory."""
        lengths = np.fromiter(map(len, partitions), np.int64, len(partitions))
        stops, joined = np.cumsum(lengths), bytearray()
        for start in range(0, len(partitions), 64):
            joined += b"".join(partitions[start : start + 64])
            partitions[start : start + 64] = None
        ends = np.column_stack([stops - lengths, stops])
        return cls(model, np.frombuffer(joined, np.uint8), ends, alphas.astype(float), seeds)

    @classmethod
    def given(cls, model: Model, partition: bytes, size: int, rng: np.random.Generator) -> Self:
        """Independent draws given one partition; given the empty one, they are the prior's."""
        alphas = model.low * (model.high / model.low) ** rng.random(size)
        ends = np.tile(np.array([0, len(partition)], np.int64), (size, 1))
        return cls(model, np.frombuffer(partition, np.uint8), ends, alphas, seeds(rng, size))

    @property
    def size(self) -> int:
        return len(self.seeds)

    @property
    def parameters(self) -> dict[str, Array]:
        return {"concentration": self.alphas, "k": np.full(self.size, self.model.k)}

    @property
    def stored(self) -> tuple[Array, Array, Array]:
        """What the kernels need of the draws, but for their seeds."""
        return self.partitions, np.ascontiguousarray(self.ends), np.ascontiguousarray(self.alphas)

    def select(self, index: slice | Array) -> Self:
        """`take`, for when the cell masses are not wanted."""
        return self._with(ends=self.ends[index], alphas=self.alphas[index], seeds=self.seeds[index])

    def take(self, index: slice | Array) -> Self:
        taken = self.select(index)
        if self.size * self.footprint <= KEPT_CELLS:
            vars(taken)["_masses"] = self._masses[index]
        return taken

    def cells(self) -> Array:
        return self._masses

    def alone(self) -> Self:
        """A batch of one that no longer refers to the other draws' partitions."""
        start, stop = self.ends[0]
        alone = self._with(partitions=self.partitions[start:stop].copy(), ends=self.ends - start)
        vars(alone)["_masses"] = self._masses.copy()
        return alone

    @cached_property
    def _masses(self) -> Array:
        k, seeds = self.model.k, np.ascontiguousarray(self.seeds)
        matrices = self.model.kernel.matrices(self.stored, seeds, thread_count())
        matrices /= k
        return matrices.reshape(self.size, k, k)


class RandomSizeDraws(StackedDraws):
    """Draws on grids of several sizes, with the probabilities by which those were chosen."""

    def __init__(
        self, parts: Sequence[MixtureDraws], which: Array, probabilities: dict[int, float]
    ) -> None:
        index = np.empty(len(which), np.int64)
        index[np.argsort(which, kind="stable")] = np.concatenate([np.arange(p.size) for p in parts])
        super().__init__(parts, which, index)
        self.probabilities = probabilities


def vertices(model: Model) -> GridDraws:
    """The copulas of the listed permutations."""
    assert model.listed is not None
    return GridDraws(np.eye(model.k)[model.listed] / model.k, model.edges, model.edges)


class PermutationCopula(Checkerboard):
    """One draw of a `PermutationMixture`: a checkerboard that knows its own permutations."""

    _batch: MixtureDraws

    def components(self) -> tuple[Array, Array]:
        """The distinct permutations of this draw, of shape (m, k), and their weights.

        The heaviest comes first. These are the weights that were drawn, whereas `birkhoff`
        finds a short mixture with the same cell masses.

        Examples:
            >>> import frechetbayes as fb
            >>> permutations, weights = fb.PermutationMixture(3, concentration=6)[0].components()
            >>> permutations.shape, round(float(weights.sum()), 12)
            ((6, 3), 1.0)
        """
        draw = self._batch
        columns, weights = draw.model.kernel.components(draw.stored, int(draw.seeds[0]))
        distinct, position = np.unique(columns.view(f"V{2 * draw.model.k}"), return_inverse=True)
        weights = np.bincount(position, weights)
        order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        rows = distinct.view(np.uint16).reshape(-1, draw.model.k)
        return rows[order].astype(np.int64), weights[order]

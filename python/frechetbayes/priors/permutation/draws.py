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
from ...permutations import mean_table
from .model import Model

#: A batch keeps its cell masses once they are made, if they are no more numbers than this.
KEPT_CELLS = 2**24

#: Up to this k, `components` writes the base measure's mean table as a mixture of permutations.
DECOMPOSED_K = 100


class MixtureDraws(Grid):
    """Draw i has the partition in bytes ``ends[i, 0]`` to ``ends[i, 1]`` of ``partitions``.

    Its concentration is in ``alphas``, and its Mallows parameter in ``thetas`` if that is learned.
    """

    def __init__(
        self,
        model: Model,
        partitions: Array,
        ends: Array,
        alphas: Array,
        seeds: Array,
        thetas: Array | None = None,
    ) -> None:
        self.model, self.x_edges, self.y_edges = model, model.edges, model.edges
        self.partitions, self.ends, self.seeds = partitions, ends, seeds
        self.alphas, self.thetas = alphas, thetas if model.mallows is None else None

    @classmethod
    def packed(cls, model: Model, partitions: Array, parameters: Array, seeds: Array) -> Self:
        """The batch of an array of bytes objects, which is emptied to spare memory."""
        lengths = np.fromiter(map(len, partitions), np.int64, len(partitions))
        stops, joined = np.cumsum(lengths), bytearray()
        for start in range(0, len(partitions), 64):
            joined += b"".join(partitions[start : start + 64])
            partitions[start : start + 64] = None
        ends, (alphas, thetas) = np.column_stack([stops - lengths, stops]), parameters.T.copy()
        return cls(model, np.frombuffer(joined, np.uint8), ends, alphas, seeds, thetas)

    @classmethod
    def given(cls, model: Model, partition: bytes, size: int, rng: np.random.Generator) -> Self:
        """Independent draws given one partition; given the empty one, they are the prior's."""
        levels = np.zeros((size, 2))
        levels[:, 0] = rng.random(size)
        if model.mallows is None:
            levels[:, 1] = rng.random(size)
        return cls.at(model, partition, levels, seeds(rng, size))

    @classmethod
    def at(cls, model: Model, partition: bytes, levels: Array, seeds: Array) -> Self:
        """Draws given one partition, with the parameters at these levels of their priors."""
        alphas, thetas = model.prior_quantiles(levels).T.copy()
        ends = np.tile(np.array([0, len(partition)], np.int64), (len(seeds), 1))
        return cls(model, np.frombuffer(partition, np.uint8), ends, alphas, seeds, thetas)

    @property
    def size(self) -> int:
        return len(self.seeds)

    @property
    def parameters(self) -> dict[str, Array]:
        thetas = np.full(self.size, self.model.mallows) if self.thetas is None else self.thetas
        sizes = np.full(self.size, self.model.k)
        return {"concentration": self.alphas, "mallows": thetas, "k": sizes}

    @property
    def stored(self) -> tuple[Array, Array, Array]:
        """What the kernels need of the draws, but for their seeds."""
        pairs = np.column_stack([self.alphas, self.parameters["mallows"]]).astype(float)
        return self.partitions, np.ascontiguousarray(self.ends), pairs

    def select(self, index: slice | Array) -> Self:
        """`take`, for when the cell masses are not wanted."""
        thetas = None if self.thetas is None else self.thetas[index]
        ends, alphas, seeds = self.ends[index], self.alphas[index], self.seeds[index]
        return self._with(ends=ends, alphas=alphas, seeds=seeds, thetas=thetas)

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
        """The distinct permutations of this draw, and their weights.

        These are the weights that were drawn, whereas `birkhoff` finds a short mixture with the
        same cell masses.

        Returns
        -------
        permutations : numpy.ndarray
            Of shape (m, k), with the heaviest first.
        weights : numpy.ndarray
            They sum to 1. Under a Mallows base measure with k above 100, they leave out the part
            of the draw that is spread over all the permutations as that measure is.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> permutations, weights = fb.PermutationMixture(3, concentration=6)[0].components()
        >>> permutations.shape, round(float(weights.sum()), 12)
        ((6, 3), 1.0)
        """
        draw, k = self._batch, self._batch.model.k
        columns, weights, rest = draw.model.kernel.components(draw.stored, int(draw.seeds[0]))
        if rest > 0 and k <= DECOMPOSED_K:
            table = mean_table(k, draw.parameters["mallows"][0])
            more, shares = Checkerboard(table / k).birkhoff()
            columns = np.append(columns, more.astype(np.uint16))
            weights = np.append(weights, rest * shares)
        distinct, position = np.unique(columns.view(f"V{2 * k}"), return_inverse=True)
        weights = np.bincount(position, weights)
        order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        rows = distinct.view(np.uint16).reshape(-1, k)
        return rows[order].astype(np.int64), weights[order]

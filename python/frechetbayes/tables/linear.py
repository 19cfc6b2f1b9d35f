"""Gaussian linear models of a table's cells, solved one row of the table at a time."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from .._types import Array


class Normal(NamedTuple):
    """A normal law, by its mean and a triangular square root of its covariance."""

    mean: Array
    root: Array

    @classmethod
    def standard(cls, size: int) -> "Normal":
        return cls(np.zeros(size), np.eye(size))

    @classmethod
    def of(cls, mean: Array, precision: Array) -> "Normal":
        return cls(mean, np.linalg.inv(np.linalg.cholesky(precision)).T)

    def at(self, coordinates: Array) -> Array:
        """The values at standard coordinates, which are on the last axis."""
        return self.mean + coordinates[..., : len(self.mean)] @ self.root.T


class Basis(NamedTuple):
    """Functions of the cells of a table that is seen as ``rows`` × ``width``.

    The coefficients are those of the ``shared`` functions of the column, those of the ``dense``
    functions of the cell, and then each row's own of the ``local`` functions of the column.
    """

    rows: int
    width: int
    shared: Array
    dense: Array
    local: Array

    @property
    def common(self) -> int:
        """The number of coefficients that belong to no row."""
        return len(self.shared) + len(self.dense)

    def expand(self, coefficients: Array) -> Array:
        """The flat table with these coefficients."""
        shared, dense, own = np.split(coefficients, [len(self.shared), self.common])
        table = own.reshape(self.rows, -1) @ self.local + shared @ self.shared
        return table.ravel() + dense @ self.dense

    def correlate(self, tables: Array) -> Array:
        """The transpose of `expand`, for flat tables on the last axis."""
        lines = tables.reshape(*tables.shape[:-1], self.rows, self.width)
        own = (lines @ self.local.T).reshape(*tables.shape[:-1], -1)
        return np.concatenate([lines.sum(axis=-2) @ self.shared.T, tables @ self.dense.T, own], -1)

    def squared(self) -> "Basis":
        """The squares of the functions."""
        return self._replace(shared=self.shared**2, dense=self.dense**2, local=self.local**2)

    def factor(self, weights: Array, precisions: Array) -> "Factor":
        """The posterior covariance, for these precisions of the cells and of the prior."""
        lines, split = weights.reshape(self.rows, self.width), len(self.shared)
        weighted = self.local * lines[:, None]
        blocks = weighted @ self.local.T
        cross = np.concatenate([_product(weighted, self.shared.T), weighted @ self.by_row.mT], 2)
        gram = np.zeros((self.common, self.common))
        scaled = self.shared * np.sqrt(lines.sum(axis=0))
        gram[:split, :split] = scaled @ scaled.T
        scaled = self.dense * weights
        gram[split:, split:] = scaled @ self.dense.T
        gram[split:, :split] = scaled.reshape(-1, *lines.shape).sum(axis=1) @ self.shared.T
        diagonals = np.einsum("ii->i", gram), np.einsum("rii->ri", blocks)
        curvature = np.concatenate([diagonal.ravel() for diagonal in diagonals])
        diagonals[0][:] += precisions[: self.common]
        diagonals[1][:] += precisions[self.common :].reshape(self.rows, -1)

        roots = np.linalg.inv(np.linalg.cholesky(blocks)).mT
        explained = roots.mT @ cross
        stacked = explained.reshape(self.rows * len(self.local), self.common)
        root = np.linalg.cholesky(gram - stacked.T @ stacked)
        root = linalg.lapack.dtrtri(root.T)[0] if self.common else root
        return Factor(self, root, roots, -(roots @ explained), curvature)

    @property
    def by_row(self) -> Array:
        """The dense functions, in the shape (rows, functions, width)."""
        return self.dense.reshape(-1, self.rows, self.width).swapaxes(0, 1)


def _product(blocks: Array, matrix: Array) -> Array:
    """Each block times the matrix, in one multiplication."""
    count, lines, width = blocks.shape
    return (blocks.reshape(count * lines, width) @ matrix).reshape(count, lines, matrix.shape[1])


class Factor(NamedTuple):
    """A block-triangular square root of the covariance of the coefficients of a `Basis`.

    ``root`` is that of the common coefficients. Given those, each row's own have one of the
    ``roots``, and a mean of its ``links`` times them. ``curvature`` is the diagonal of the
    likelihood's information.
    """

    basis: Basis
    root: Array
    roots: Array
    links: Array
    curvature: Array

    @property
    def log_determinant(self) -> float:
        """That of the square root."""
        return np.log(self.root.diagonal()).sum() + np.log(np.einsum("rii->ri", self.roots)).sum()

    def whiten(self, gradients: Array) -> Array:
        """The transposed square root times each vector on the last axis."""
        common, own = np.split(gradients, [self.basis.common], axis=-1)
        common = common + own @ self.links.reshape(own.shape[-1], self.basis.common)
        own = own.reshape(*own.shape[:-1], self.basis.rows, 1, -1) @ self.roots
        return np.concatenate([common @ self.root, own.reshape(*common.shape[:-1], -1)], axis=-1)

    def solve(self, gradient: Array) -> Array:
        """The covariance times a vector."""
        common, own = np.split(self.whiten(gradient), [self.basis.common])
        common = self.root @ common
        own = (self.roots @ own.reshape(self.basis.rows, -1, 1))[..., 0] + self.links @ common
        return np.append(common, own)

    def variances(self) -> tuple[Array, Array]:
        """Those of the coefficients, and those of the cells of their table."""
        basis, split = self.basis, len(self.basis.shared)
        common = self.root @ self.root.T
        cross = _product(self.links, common)
        own = self.roots @ self.roots.mT + cross @ self.links.mT
        partners = _product(
            np.concatenate([own, 2 * cross[..., :split]], 2), np.vstack([basis.local, basis.shared])
        )
        if len(basis.dense):
            partners += 2 * cross[..., split:] @ basis.by_row
        cells = np.einsum("rqc,qc->rc", partners, basis.local)
        projected = common[:, :split] @ basis.shared
        cells += np.einsum("pc,pc->c", projected[:split], basis.shared)
        cells += 2 * np.einsum("pc,rpc->rc", projected[split:], basis.by_row)
        dense = np.einsum("pk,pk->k", common[split:, split:] @ basis.dense, basis.dense)
        return np.append(common.diagonal(), np.einsum("rii->ri", own)), cells.ravel() + dense

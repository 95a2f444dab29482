"""The paper's fitted terms: sums of kernels on the chosen centres."""

from dataclasses import replace

import numpy as np

from dmmi._records import record
from dmmi._types import Floats, Ints
from dmmi.ssam._shrunk.kernels import Kernel, KernelColumns, KernelFunction


@record("ssam.kernel-shapes")
class KernelShapes:
    kernel: Kernel
    blocks: Ints
    """Each term's features, padded with −1."""
    starts: Ints
    """Where each term's centres and coefficients begin, and where the last end."""
    centres: Floats
    """In the kernel's coordinates."""
    coef: Floats
    function: KernelFunction | None = None
    """A callable kernel. It is None in what is stored."""

    def using(self, kernel: str | KernelFunction) -> "KernelShapes":
        return replace(self, function=kernel) if callable(kernel) else self

    @property
    def terms(self) -> list[tuple[int, ...]]:
        return [tuple(block[block >= 0].tolist()) for block in self.blocks]

    def term_values(self, term: int, values: Floats) -> Floats:
        block, own = self.blocks[term], slice(self.starts[term], self.starts[term + 1])
        members = np.tile(np.where(block < 0, -1, np.arange(len(block))), (len(self.coef[own]), 1))
        columns = KernelColumns(self.function or self.kernel.name, members, self.centres[own])
        return columns.combine(self.kernel.coordinates(values, block[block >= 0]), self.coef[own])

    def jagged_values(self, feature: int) -> Floats:
        return np.empty(0)

    def each(self, X: Floats) -> Floats:
        result = np.empty((len(X), len(self.blocks)))
        for number, term in enumerate(self.terms):
            result[:, number] = self.term_values(number, X[:, term])
        return result

    def total(self, X: Floats) -> Floats:
        used = np.unique(self.blocks[self.blocks >= 0])
        blocks = np.where(self.blocks < 0, -1, np.searchsorted(used, self.blocks))
        members = np.repeat(blocks, np.diff(self.starts), axis=0)
        columns = KernelColumns(self.function or self.kernel.name, members, self.centres)
        return columns.combine(self.kernel.coordinates(X[:, used], used), self.coef)

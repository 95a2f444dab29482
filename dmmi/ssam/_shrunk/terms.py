"""The paper's fitted terms: sums of kernels on the chosen centres."""

from functools import cached_property

import numpy as np

from dmmi._records import record
from dmmi._types import Floats, Ints
from dmmi.ssam._shrunk.blocks import PADDING, as_blocks, features_of
from dmmi.ssam._shrunk.kernels import Kernel, KernelColumns


@record("ssam.kernel-term")
class KernelTerm:
    features: tuple[int, ...]
    centres: Floats
    """(centres, features), in the kernel's coordinates."""
    coef: Floats


@record("ssam.kernel-sum")
class KernelSum:
    """An intercept plus terms, as `TermSum` is for tables."""

    intercept: float
    terms: tuple[KernelTerm, ...]
    kernel: Kernel

    def term_values(self, number: int, values: Floats) -> Floats:
        """One term, at rows that hold only its own features."""
        term = self.terms[number]
        members = np.tile(np.arange(len(term.features)), (len(term.coef), 1))
        columns = KernelColumns(self.kernel.form, members, term.centres)
        return columns.combine(self.kernel.coordinates(values, list(term.features)), term.coef)

    def each(self, X: Floats) -> Floats:
        """(rows, terms)."""
        result = np.empty((len(X), len(self.terms)))
        for number, term in enumerate(self.terms):
            result[:, number] = self.term_values(number, X[:, term.features])
        return result

    @cached_property
    def _flat(self) -> tuple[Ints, KernelColumns, Floats]:
        """The features in use, and all terms' columns and coefficients on those."""
        blocks = as_blocks([term.features for term in self.terms])
        used = features_of(blocks)
        counts = [len(term.coef) for term in self.terms]
        members = np.where(blocks == PADDING, PADDING, np.searchsorted(used, blocks)).repeat(counts, axis=0)
        centres = np.zeros(members.shape)
        centres[members != PADDING] = np.concatenate([[], *(term.centres for term in self.terms)], axis=None)
        coef = np.concatenate([[], *(term.coef for term in self.terms)])
        return used, KernelColumns(self.kernel.form, members, centres), coef

    def total(self, X: Floats) -> Floats:
        used, columns, coef = self._flat
        return columns.combine(self.kernel.coordinates(X[:, used], used), coef) + self.intercept

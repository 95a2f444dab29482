"""Blocks on a table that is taller than its sample. A pass over the rows prepares all of them at once."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from dmmi._types import Floats
from dmmi.additive._blocks import Block, Blocks
from dmmi.additive._curvature import Precision
from dmmi.additive._gram import CellGram
from dmmi.additive._joint import Joint, Point
from dmmi.additive._passes import Linearised
from dmmi.additive._screening import Probes, screening_sums
from dmmi.terms import Axes, Layout


class AllRows(Blocks):
    """Takes over the blocks that were found on the sample. `adopt` must come first."""

    def __init__(self, found: Blocks) -> None:
        super().__init__(found.axes, found.settings, found.runtime, found.loss, found.intercept)
        self.discounts, self.blocks = found.discounts, found.blocks
        self._sums: dict[tuple[int, ...], Floats] = {}
        """By a block's axes: the residual's sums and those of its square."""

    def adopt(self, joint: Joint, point: Point, precision: Precision) -> None:
        super().adopt(joint, point, precision)
        self._rows = point.rows
        for block in self.blocks.values():
            block.forget_weights()
            block.beaten.clear()

    def _placing(self, terms: Iterable[Iterable[int]]) -> tuple[Axes, list[list[int]]]:
        """Only the axes of these terms, and each term's numbers among them."""
        numbers: dict[int, int] = {}
        renumbered = [[numbers.setdefault(axis, len(numbers)) for axis in term] for term in terms]
        return Axes([self.axes.marginals[number].axis for number in numbers]), renumbered

    def prepare(self, blocks: Iterable[Block]) -> None:
        blocks = list(blocks)
        if stale := [block for block in blocks if block.gram is None]:
            axes, terms = self._placing(block.candidate.axes for block in stale)
            layout = Layout(terms, axes.sizes)
            sums, moments = self._rows.sum(_block_sums, axes, layout)
            for block, own, cells in zip(stale, moments, np.split(sums, layout.starts[1:], axis=2), strict=False):
                block.gram, self._sums[block.candidate.axes] = CellGram(own), cells
        self.runtime.run([(block.diagonalise,) for block in blocks if not block.is_prepared])

    def residual_sums(self, block: Block) -> Floats:
        return self._sums[block.candidate.axes][0]

    def square_sums(self, block: Block) -> Floats:
        return self._sums[block.candidate.axes][1]

    def screening_sums(self, leaders: Probes, partners: Probes) -> Floats:
        axes, terms = self._placing([*leaders.axes, *partners.axes])
        right = replace(partners, axes=terms[len(leaders.axes) :])
        left = right if leaders is partners else replace(leaders, axes=terms[: len(leaders.axes)])
        return self._rows.sum(_screening_sums, axes, left, right)


def _block_sums(chunk: Linearised, axes: Axes, layout: Layout) -> tuple[Floats, tuple[Floats, ...]]:
    """(2, outputs, cells) for the residual and its square, and each term's moments."""
    rows, places = chunk.rows, axes.places(chunk.rows.X)
    residual, weight = -rows.weight * chunk.gradient, rows.weight * chunk.curvature
    sums = [[layout.sum_rows(places, own) for own in both] for both in (residual, residual**2 / rows.repeats)]
    moments = (np.array([layout.moments(term, places, own) for own in weight]) for term in range(len(layout)))
    return np.array(sums), tuple(moments)


def _screening_sums(chunk: Linearised, axes: Axes, leaders: Probes, partners: Probes) -> Floats:
    residual, weight = -chunk.rows.weight * chunk.gradient, chunk.rows.weight * chunk.curvature
    return screening_sums(leaders, partners, axes.places(chunk.rows.X), residual, weight, slice(None))

"""Writes ONNX nodes as one writes NumPy."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from dmmi._types import Floats, Ints


@dataclass(frozen=True)
class Tensor:
    graph: "Graph"
    name: str

    def __add__(self, other: Any) -> "Tensor":
        return self.graph.apply("Add", self, other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.graph.apply("Sub", self, other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.graph.apply("Mul", self, other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.graph.apply("Div", self, other)

    def take(self, positions: Any, axis: int = 0) -> "Tensor":
        return self.graph.apply("Gather", self, positions, axis=axis)

    def unsqueeze(self, axis: int) -> "Tensor":
        return self.graph.apply("Unsqueeze", self, [axis])

    def sum(self, axis: int) -> "Tensor":
        return self.graph.apply("ReduceSum", self, [axis], keepdims=0)

    def clip(self, low: Any, high: Any) -> "Tensor":
        return self.graph.apply("Min", self.graph.apply("Max", self, low), high)


class Graph:
    """Python's and NumPy's numbers become constants: floats are doubles, and integers have 64 bits."""

    def __init__(self, taken: Collection[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._names = (name for number in count() if (name := f"t{number}") not in taken)

    def number(self, value: float) -> Tensor:
        return self.constant(float(value))

    def constant(self, values: Any) -> Tensor:
        array = np.asarray(values)
        array = array.astype(np.int64) if array.dtype.kind == "i" else array
        self.constants.append(numpy_helper.from_array(array, next(self._names)))
        return Tensor(self, self.constants[-1].name)

    def apply(self, operator: str, *inputs: Any, output: str | None = None, **attributes: Any) -> Tensor:
        names = [(value if isinstance(value, Tensor) else self.constant(value)).name for value in inputs]
        output = output or next(self._names)
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return Tensor(self, output)

    def where(self, condition: Any, chosen: Any, otherwise: Any) -> Tensor:
        return self.apply("Where", condition, chosen, otherwise)

    def floor(self, value: Tensor) -> Tensor:
        return self.apply("Floor", value)

    def let(self, value: Tensor) -> Tensor:
        return value

    def step_function(self, value: Tensor, changes: Floats, heights: Floats) -> Tensor:
        knots, starts = pad([np.r_[-np.inf, changes]], np.nan)
        return self.constant(heights).take(self.search(value, knots, starts[0]))

    def range_function(self, value: Tensor, edges: Floats, heights: Floats) -> Tensor:
        """One of the heights below the first edge, on it, between it and the next, and so on. NaN stays."""
        knots, starts = pad([np.r_[-np.inf, edges]], np.nan)
        cell = self.search(value, knots, starts[0])
        is_on_edge = self.apply("Equal", value, self.constant(np.r_[np.nan, edges]).take(cell))
        height = self.constant(heights).take(cell * 2 - self.where(is_on_edge, 1, 0))
        return self.where(self.apply("IsNaN", value), np.nan, height)

    def search(self, values: Tensor, knots: Floats, starts: Ints) -> Tensor:
        """Where in the flattened `knots`, as `pad` gives them, is the last that is at most each value.

        It is a binary search from `starts`, which is the result where there is no such knot.
        """
        flat = self.constant(knots.ravel())
        found = self.constant(starts)
        for bit in reversed(range(knots.shape[1].bit_length() - 1)):
            further = found + 2**bit
            found = self.where(self.apply("LessOrEqual", flat.take(further), values), further, found)
        return found


def pad(rows: Sequence[Floats], filler: float) -> tuple[Floats, Ints]:
    """The rows filled to one width, a power of two, and where each starts when they are flattened."""
    width = 2 ** max(max(map(len, rows)) - 1, 1).bit_length()
    padded = np.array([np.r_[row, np.full(width - len(row), filler)] for row in rows])
    return padded, width * np.arange(len(rows))[:, None]

"""Sums of terms, and a spline of them.

A runtime spends a microsecond or two on each node, however small. So all axes are searched together, and
all terms of one order are read together, and the number of nodes does not grow with the model.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from dmmi._precision import in_single_precision
from dmmi.export._onnx.graph import Graph, Tensor, pad
from dmmi.export._plan import Lookup, Plan
from dmmi.export._recipe import SplineLink
from dmmi.terms import Axis


def add_terms(graph: Graph, plan: Plan, x: Tensor) -> Tensor:
    """(rows, sums), from each axis's input, as (axes, rows)."""
    x, gap_slots = _set_apart(graph, plan.axes, x)
    slots, shares = _place(graph, plan.axes, x, gap_slots)
    total = graph.constant(plan.intercepts)
    for order in sorted({len(lookup.axes) for lookup in plan.lookups}):
        lookups = [lookup for lookup in plan.lookups if len(lookup.axes) == order]
        total += _read(graph, plan.axes, lookups, slots, shares)
    if extended := [lookup for lookup in plan.lookups if lookup.edge_slopes is not None]:
        total += _past_edges(graph, plan.axes, extended, x)
    return total


def _set_apart(graph: Graph, axes: Sequence[Axis], x: Tensor) -> tuple[Tensor, Tensor]:
    """The inputs with NaN for a special value, and the slot that each NaN reads."""
    missing = np.array([[axis.missing] for axis in axes])
    slots = graph.constant(missing)
    ordinary = x
    for spell in (in_single_precision, np.array):
        special, _ = pad([spell(axis.special) for axis in axes], np.nan)
        for number in range(max(len(axis.special) for axis in axes)):
            is_special = graph.apply("Equal", x, special[:, [number]])
            slots = graph.where(is_special, missing + 1 + number, slots)
            ordinary = graph.where(is_special, np.nan, ordinary)
    return ordinary, slots


def _place(graph: Graph, axes: Sequence[Axis], x: Tensor, gap_slots: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's slot on each axis, and how far it is towards the next. Both are (axes, rows)."""
    knots, starts = pad([axis.edges for axis in axes], np.nan)
    found = graph.search(x, knots, starts)
    below = graph.constant(knots.ravel()).take(found)
    slots = found - starts
    is_discrete = np.array([[axis.discrete or not len(axis.knots)] for axis in axes])
    is_unseen = graph.apply("And", is_discrete, graph.apply("Not", graph.apply("Equal", x, below)))
    slots = graph.where(is_unseen, [[axis.unseen] for axis in axes], slots)
    slots = graph.where(graph.apply("IsNaN", x), gap_slots, slots)
    # A share is NaN at a gap, past the last knot and on a stepped axis, and negative before the first knot.
    widths = np.where([[axis.is_stepped] for axis in axes], np.nan, np.diff(knots, append=np.nan))
    shares = (x - below) / graph.constant(widths.ravel()).take(found)
    return slots, graph.where(graph.apply("Greater", shares, 0.0), shares, 0.0)


def _read(
    graph: Graph, axes: Sequence[Axis], lookups: Sequence[Lookup], slots: Tensor, shares: Tensor
) -> Tensor:
    """(rows, sums): the total of some terms of one order."""
    tables = [lookup.values.reshape(-1, lookup.values.shape[-1]) for lookup in lookups]
    sides = np.transpose([lookup.axes for lookup in lookups])
    sizes = np.array([axis.size for axis in axes])[sides]
    strides = np.array([sizes[side + 1 :].prod(axis=0) for side in range(len(sides))])
    cells = graph.constant(np.cumsum([0, *map(len, tables[:-1])])[:, None])
    for side, stride in zip(sides, strides, strict=True):
        cells += slots.take(side) * stride[:, None]
    # A stepped axis has no next slot to read.
    steps = strides * np.array([not axis.is_stepped and len(axis.knots) > 1 for axis in axes])[sides]
    corners = np.array(list(product((0, 1), repeat=len(sides)))) @ steps
    values = graph.constant(np.concatenate(tables)).take(cells + corners.reshape(*[2] * len(sides), -1, 1))
    for side in sides:  # each pass removes the first axis of (2, ..., 2, terms, rows, sums)
        near = values.take(0)
        values = near + shares.take(side).unsqueeze(-1) * (values.take(1) - near)
    return values.sum(0)


def _past_edges(graph: Graph, axes: Sequence[Axis], lookups: Sequence[Lookup], x: Tensor) -> Tensor:
    numbers = [lookup.axes[0] for lookup in lookups]
    edges = np.array([axes[number].knots[[0, -1]] for number in numbers]).T[:, :, None]
    slopes = np.array([lookup.edge_slopes for lookup in lookups]).transpose(1, 0, 2)[:, :, None]
    outwards = np.array([-1.0, 1.0])[:, None, None]
    distances = (x.take(numbers) - edges) * outwards
    distances = graph.where(graph.apply("Greater", distances, 0.0), distances, 0.0)
    return (distances.unsqueeze(-1) * (slopes * outwards[..., None])).sum(0).sum(0)


def read_spline(graph: Graph, spline: SplineLink, indices: Tensor) -> Tensor:
    """(rows, 1), from indices as (rows, indices)."""
    knots = spline.knots
    size = len(spline.coefficients)
    z = indices.clip(knots[:, 0], knots[:, -1]).unsqueeze(-1)
    # Cox and de Boor's recurrence, on every basis function of every index. The last span includes its end.
    has_passed = graph.apply("GreaterOrEqual", z, np.where(knots < knots[:, -1:], knots, np.inf))
    has_passed = graph.where(has_passed, 1.0, 0.0)
    basis = has_passed.take(np.arange(size + 3), -1) - has_passed.take(np.arange(1, size + 4), -1)
    for degree in (1, 2, 3):
        starts = knots[:, :-degree]
        ends = knots[:, degree:]
        kept = np.arange(size + 3 - degree)
        rising = basis * (z - starts) / np.where(ends > starts, ends - starts, np.inf)
        basis = rising.take(kept, -1) + (basis - rising).take(kept + 1, -1)
    value = graph.apply("MatMul", basis.take(0, 1), spline.coefficients.reshape(size, -1))
    for index in range(1, len(knots)):
        value = graph.apply("Reshape", value, [-1, size, size ** (len(knots) - index - 1)])
        value = (value * basis.take(index, 1).unsqueeze(-1)).sum(1)
    if spline.edge_slopes is not None:
        value += graph.apply(
            "MatMul", graph.apply("Min", indices - knots[:, 0], 0.0), spline.edge_slopes[:, :1]
        )
        value += graph.apply(
            "MatMul", graph.apply("Max", indices - knots[:, -1], 0.0), spline.edge_slopes[:, 1:]
        )
    return value

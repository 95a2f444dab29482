"""Atoms: the centred and scaled functions of one feature, from which all columns are made.

A number's atoms are lines, Gaussian bumps and smooth steps, on its values or on its ranks. A level's is
its indicator, as is a missing value's. Each is given by its values at an axis's knots.
"""

from dataclasses import dataclass

import numpy as np

from dmmi._jit import compiled
from dmmi._types import Bools, Floats, Ints
from dmmi.ssam._anova.knots import Axes

_LINE, _BUMP, _STEP = range(3)
_VALUES, _RANKS = range(2)

# Shape, scale, width in the paper's bandwidths, and penalty. Detail costs more than trend.
_MAIN_FAMILIES = np.array(
    [
        (_LINE, _VALUES, 1.0, 1.0),
        (_LINE, _RANKS, 1.0, 1.0),
        (_BUMP, _VALUES, 1.2, 1.4),
        (_STEP, _RANKS, 0.15, 1.5),
        (_STEP, _RANKS, 0.02, 1.7),
        (_BUMP, _RANKS, 0.08, 1.8),
    ]
)
_PAIR_FAMILIES = np.array(
    [
        (_LINE, _VALUES, 1.0, 1.0),
        (_LINE, _RANKS, 1.0, 1.0),
        (_BUMP, _RANKS, 0.6, 1.2),
        (_STEP, _RANKS, 0.1, 1.3),
        (_BUMP, _RANKS, 0.08, 1.5),
    ]
)
# An atom that lives on a few rows would be a cheap way to fit their noise, and in a product far more so.
# Its penalty is multiplied by its kurtosis to this power.
_MAIN_SPIKE_POWER, _PAIR_SPIKE_POWER = 0.06, 0.16
# The distance between centres: in widths, and at most in standard deviations.
_SPACING, _WIDEST_SPACING = 0.4, 0.75


@dataclass(frozen=True)
class Atoms:
    """Some atoms of one axis."""

    values: Floats
    """(atoms, knots). Each has mean 0, and a standard deviation of 1 over its penalty."""
    follows: Bools
    """Whether an atom is a neighbour of the one before it, and so much like it."""
    centre: Ints
    """The knot at which each is centred, or −1 for a line."""


@compiled
def _standardise(atom: Floats, masses: Floats, penalty: float, spike_power: float) -> bool:
    """In place: centre on the rows at its own knots, and scale on all rows. Return whether it varies."""
    own, shared = masses[0, : len(atom)], masses[1]
    total, present, mean, size = masses[0].sum(), own.sum(), 0.0, 0.0
    for k in range(len(atom)):
        mean += own[k] * atom[k] / present
    second = fourth = 0.0
    for k in range(len(atom)):
        size += own[k] * atom[k] ** 2
        atom[k] -= mean
        second += own[k] * atom[k] ** 2
        fourth += own[k] * atom[k] ** 4
    for k in range(len(atom) - 1):
        second -= shared[k] * (atom[k + 1] - atom[k]) ** 2
    if not second > 1e-16 * size + 1e-60 * total:
        return False
    atom /= penalty * np.sqrt(second / total) * max(fourth * total / second**2 / 2, 1.0) ** spike_power
    return True


@compiled
def _numeric_atoms(
    z: Floats, masses: Floats, families: Floats, bandwidth: float, spike_power: float
) -> tuple[Floats, Bools, Ints]:
    """Given the knots in standard deviations. The last two knots, missing and unseen, stay at zero."""
    n, own = len(z), masses[0, : len(z)]
    ranks = (np.cumsum(own) - own / 2) / own.sum() * np.sqrt(12.0)
    values = np.zeros((n * len(families), n + 2))
    follows, centre = np.zeros(len(values), np.bool_), np.full(len(values), -1)
    count = 0
    for shape, scale, width, penalty in families:
        x, first = (ranks if scale == _RANKS else z), count
        sharpness, spacing = 1 / (width * bandwidth), min(width * bandwidth * _SPACING, _WIDEST_SPACING)
        cells = np.floor((x - x[0]) / spacing + np.sqrt(2.0) - 1)  # off the ties of a regular grid
        for knot in range(1 if shape == _LINE else n - (shape == _STEP)):
            if 0 < knot < n - 1 and cells[knot] == cells[knot - 1]:
                continue
            atom = values[count, :n]
            for k in range(n):
                if shape == _LINE:
                    atom[k] = x[k]
                elif shape == _BUMP:
                    atom[k] = np.expm1(max(-0.5 * ((x[k] - x[knot]) * sharpness) ** 2, -40.0))
                else:
                    atom[k] = np.tanh((x[k] - (x[knot] + x[knot + 1]) / 2) * sharpness)
            if _standardise(atom, masses, penalty, spike_power):
                follows[count], centre[count] = count > first, -1 if shape == _LINE else knot
                count += 1
    return values[:count], follows[:count], centre[:count]


@compiled
def _indicators(knots: Ints, masses: Floats, among: int, spike_power: float) -> Floats:
    """One for each of `knots`, over the first `among` knots."""
    values = np.zeros((len(knots), masses.shape[1]))
    for row, knot in enumerate(knots):
        values[row, knot] = 1.0
        if not _standardise(values[row, :among], masses, 1.0, spike_power):
            values[row] = 0.0
    return values


def axis_atoms(axes: Axes, axis: int, ordered: bool, code: bool, masses: Floats, bandwidth: float) -> Atoms:
    """From the `knot_masses` of a fold's training rows. What those rows never show has no atom."""
    knots = axes.knots_of(axis)
    n, own = len(knots), masses[0]
    seen = np.flatnonzero(own[:n])
    families, power = (_PAIR_FAMILIES, _PAIR_SPIKE_POWER) if axis % 2 else (_MAIN_FAMILIES, _MAIN_SPIKE_POWER)
    parts = [(np.empty((0, n + 2)), np.empty(0, bool), np.empty(0, np.int64))]

    def add_indicators(which: Ints, among: int) -> None:
        values = _indicators(which, masses, among, power)
        parts.append((values, np.zeros(len(which), bool), which))

    if ordered and len(seen) > 1:
        held = np.clip(knots, knots[seen[0]], knots[seen[-1]])
        z = (held / 2 - held[0] / 2) / (held[-1] / 2 - held[0] / 2)
        z -= own[:n] @ z / own[:n].sum()
        z /= np.sqrt(own[:n] @ z**2 / own[:n].sum())
        # With two values every atom would be the line.
        parts.append(_numeric_atoms(z, masses, families[: 1 if len(seen) == 2 else None], bandwidth, power))
    if (code or axes.discrete[axis]) and len(seen) > 1 + ordered:
        add_indicators(seen[len(seen) == 2 :], n)
    if own[n] > 0 and len(seen):
        add_indicators(np.array([n]), n + 1)
    values, follows, centre = (np.concatenate(field) for field in zip(*parts, strict=True))
    if axes.discrete[axis]:
        values *= own > 0
    return Atoms(values, follows, centre)


@dataclass(frozen=True)
class Dictionary:
    """The atoms of many axes, flat. A last axis holds the constant 1, which axis −1 thus means."""

    sizes: Ints
    first: Ints
    """(axes, 3): each axis's number of atoms, its first atom, and where that begins in `values`."""
    values: Floats
    follows: Bools
    centre: Ints

    @staticmethod
    def of(sizes: Ints, atoms: dict[int, Atoms]) -> "Dictionary":
        parts = [
            *(atoms[axis] for axis in sorted(atoms)),
            Atoms(np.ones((1, 1)), np.zeros(1, bool), -np.ones(1, np.int64)),
        ]
        sizes = np.append(sizes, 1)
        counts = np.zeros(len(sizes), np.int64)
        counts[[*sorted(atoms), -1]] = [len(part.values) for part in parts]
        cells = counts * sizes
        return Dictionary(
            sizes,
            np.column_stack([counts, np.cumsum(counts) - counts, np.cumsum(cells) - cells]),
            np.concatenate([part.values for part in parts], axis=None),
            np.concatenate([part.follows for part in parts]),
            np.concatenate([part.centre for part in parts]),
        )

    def of_axis(self, axis: int) -> Floats:
        count, _, start = self.first[axis]
        return self.values[start : start + count * self.sizes[axis]].reshape(count, self.sizes[axis])

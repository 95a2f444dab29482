"""Atoms: the centred and scaled functions of one feature, from which all columns are made.

A number's atoms are lines, Gaussian bumps and smooth steps, on its values or on its ranks. A level's is
its indicator, as is a missing value's. Each is given by its values at an axis's slots.
"""

from dataclasses import dataclass

import numpy as np

from dmmi._jit import compiled
from dmmi._types import Bools, Floats, Ints
from dmmi.ssam._anova.knots import LassoAxis
from dmmi.ssam.tuning import AtomFamily, Tuning

_SHAPES = ("line", "bump", "step")
_LINE, _BUMP, _STEP = range(len(_SHAPES))


@dataclass(frozen=True, eq=False)
class Atoms:
    """Some atoms of one axis."""

    axis: int
    """The axis's number."""
    values: Floats
    """(atoms, slots). Each has mean 0, and a standard deviation of 1 over its penalty."""
    follows: Bools
    """Whether an atom is a neighbour of the one before it, and so much like it."""
    centre: Floats
    """The place at which each is centred, or NaN for a line."""


@compiled
def _standardise(atom: Floats, masses: Floats, penalty: float, spike_power: float) -> bool:
    """In place: centre on the rows at its own slots, and scale on all rows. Return whether it varies."""
    mass, shared = masses[0, : len(atom)], masses[1]
    total = masses[0].sum()
    present = mass.sum()
    mean = 0.0
    size = 0.0
    for k in range(len(atom)):
        mean += mass[k] * atom[k] / present
    second = fourth = 0.0
    for k in range(len(atom)):
        size += mass[k] * atom[k] ** 2
        atom[k] -= mean
        second += mass[k] * atom[k] ** 2
        fourth += mass[k] * atom[k] ** 4
    for k in range(len(atom) - 1):  # rows between two knots have less spread than the knots
        second -= shared[k] * (atom[k + 1] - atom[k]) ** 2
    if not second > 1e-16 * size + 1e-60 * total:
        return False
    atom /= penalty * np.sqrt(second / total) * max(fourth * total / second**2 / 2, 1.0) ** spike_power
    return True


@compiled
def _numeric_atoms(
    z: Floats, masses: Floats, families: Floats, spike_power: float
) -> tuple[Floats, Bools, Floats]:
    """Given the knots in standard deviations. The atoms are zero at the slots for missing and unseen."""
    n = len(z)
    mass = masses[0, : len(z)]
    ranks = (np.cumsum(mass) - mass / 2) / mass.sum() * np.sqrt(12.0)  # of unit variance, as z is
    values = np.zeros((n * len(families), masses.shape[1]))
    follows = np.zeros(len(values), np.bool_)
    centre = np.empty(len(values))
    count = 0
    for shape, on_ranks, width, spacing, penalty in families:
        x = ranks if on_ranks else z
        first = count
        sharpness = 1 / width
        # The first knot in each stretch of `spacing` is a centre. The shift avoids ties among even knots.
        stretch = np.floor((x - x[0]) / spacing + np.sqrt(2.0) - 1)
        for knot in range(1 if shape == _LINE else n - (shape == _STEP)):
            if 0 < knot < n - 1 and stretch[knot] == stretch[knot - 1]:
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
                follows[count], centre[count] = count > first, np.nan if shape == _LINE else knot
                count += 1
    return values[:count], follows[:count], centre[:count]


@compiled
def _indicators(slots: Ints, masses: Floats, among: int, spike_power: float) -> Floats:
    """One for each of `slots`, centred among the first `among` slots."""
    values = np.zeros((len(slots), masses.shape[1]))
    for row, slot in enumerate(slots):
        values[row, slot] = 1.0
        if not _standardise(values[row, :among], masses, 1.0, spike_power):
            values[row] = 0.0
    return values


def _flat(families: tuple[AtomFamily, ...], bandwidth: float, tuning: Tuning) -> Floats:
    rows = []
    for family in families:
        width = family.width * bandwidth
        spacing = min(width * tuning.atom_spacing, tuning.widest_spacing)
        rows.append((_SHAPES.index(family.shape), family.on_ranks, width, spacing, family.penalty))
    return np.array(rows, dtype=np.float64)


def make_atoms(
    lasso_axis: LassoAxis, masses: Floats, is_code: bool, bandwidth: float, tuning: Tuning
) -> Atoms:
    """From the `knot_masses` of a fold's training rows. What those rows never show has no atom."""
    axis = lasso_axis.axis
    mass = masses[0]
    power = lasso_axis.resolution.spike_power
    on_knots = mass[: axis.missing]
    seen = np.flatnonzero(on_knots)
    parts: list[tuple[Floats, Bools, Floats]] = [(np.empty((0, axis.size)), np.empty(0, bool), np.empty(0))]

    def add_indicators(slots: Ints, among: int) -> None:
        parts.append(
            (_indicators(slots, masses, among, power), np.zeros(len(slots), bool), slots.astype(float))
        )

    # With two values every atom is the same function, so one is enough.
    is_binary = len(seen) == 2
    if lasso_axis.ordered and len(seen) > 1:
        held = np.clip(axis.knots, axis.knots[seen[0]], axis.knots[seen[-1]])
        z = (held / 2 - held[0] / 2) / (held[-1] / 2 - held[0] / 2)
        z -= on_knots @ z / on_knots.sum()
        z /= np.sqrt(on_knots @ z**2 / on_knots.sum())
        families = lasso_axis.resolution.families[: 1 if is_binary else None]
        parts.append(_numeric_atoms(z, masses, _flat(families, bandwidth, tuning), power))
    if (is_code or axis.discrete) and len(seen) > (2 if lasso_axis.ordered else 1):
        add_indicators(seen[1:] if is_binary else seen, among=len(axis.knots))
    if mass[axis.missing] > 0 and len(seen):
        add_indicators(np.array([axis.missing]), among=axis.missing + 1)
    values, follows, centre = (np.concatenate(field) for field in zip(*parts, strict=True))
    if axis.discrete:
        values *= mass > 0
    return Atoms(lasso_axis.number, values, follows, centre)

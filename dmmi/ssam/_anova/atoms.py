"""Atoms: the centred and scaled functions of one feature from which all columns are made."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dmmi._types import Bools, Floats, Ints
from dmmi.data.table import Feature
from dmmi.ssam._anova.knots import Axes

G = [("bump", 0.08, 2.4), ("bump", 0.3, 1.8), ("bump", 1.2, 1.4), ("bump", 8, 1.0)]
CONFIG = dict(
    main=G, pair=G, floor=0.5, spacing=0.4, level=1.0, binary=1.0, missing=1.0, level_floor=0.0, level_log=0.0
)


@dataclass(frozen=True)
class Atoms:
    """One axis's atoms, in families of like shape."""

    values: Floats
    """(atoms, knots), with mean 0 and a standard deviation of at most 1."""
    penalty: Floats
    family: Ints
    follows: Bools
    """Whether an atom is a neighbour of the one before it, and so much like it."""
    centre: Floats
    """As a place on the axis."""


def _thinned(z: Floats, spacing: float) -> Ints:
    cell = np.floor((z - z[0]) / spacing + 0.4142135623)
    chosen = np.r_[True, cell[1:] > cell[:-1]]
    chosen[-1] = True
    return np.flatnonzero(chosen)


def _family(shape: str, width: float, z: Floats, mass: Floats, mu: float) -> tuple[Floats, Ints]:
    if shape.startswith("r"):
        z, shape = (np.cumsum(mass) - mass / 2) / mass.sum() * 12**0.5, shape[1:]
    if shape == "line":
        return z[None], np.array([len(z) // 2])
    width = width * mu
    centres = _thinned(z, min(width * CONFIG["spacing"], 0.75))
    d = (z - z[centres, None]) / width
    if shape == "bump":
        return np.expm1(-0.5 * d * d), centres
    if shape == "step":
        centres = centres[:-1]
        return np.tanh((z - (z[centres, None] + z[centres + 1, None]) / 2) / width), centres
    if shape == "hinge":
        return np.vstack([np.logaddexp(0, d[:-1]), np.logaddexp(0, -d[1:])]), np.r_[centres[:-1], centres[1:]]
    raise ValueError(shape)


def axis_atoms(axes: Axes, axis: int, feature: Feature, masses: Floats, mu: float) -> Atoms:
    knots = axes.knots_of(axis)
    n = len(knots)
    own, shared, absent = masses[0, :n], masses[1, :n][:-1], masses[0, n]
    seen = np.flatnonzero(own > 0)
    present = own.sum() + masses[0, n + 1]
    parts = []

    def add(raw: Floats, centres: Ints, penalty: float, floor: float, ordered: bool) -> None:
        raw = raw - (raw @ own / own.sum())[:, None] if ordered else raw
        variance = (raw * raw) @ own - np.diff(raw, axis=1) ** 2 @ shared
        sd = np.sqrt(np.maximum(variance, 0) / present)
        keep = sd > 1e-9 * np.abs(raw).max(axis=1)
        if not keep.any():
            return
        values = np.zeros((keep.sum(), n + 2))
        values[:, :n] = raw[keep] / np.maximum(sd[keep], floor * sd.max())[:, None]
        if axes.discrete[axis]:
            values[:, :n] *= own > 0
        follows = np.full(len(values), ordered)
        follows[0] = False
        parts.append(
            (values, np.full(len(values), penalty), np.full(len(values), len(parts)), follows, centres[keep])
        )

    if len(seen) == 2 and masses[0, n + 1] == 0:
        add((np.arange(n) >= seen[1])[None] * 1.0, seen[1:], CONFIG["binary"], 0, True)
    elif len(seen) > 1 or (len(seen) and masses[0, n + 1] > 0):
        if feature.kind != "levels" and len(seen) > 1:
            held = np.clip(knots, knots[seen[0]], knots[seen[-1]])
            z = (held - feature.mean) / feature.sd
            for shape, width, penalty in CONFIG["pair" if axis % 2 else "main"]:
                add(*_family(shape, width, z, own, mu), penalty, CONFIG["floor"] * (width < 4), True)
        if axes.discrete[axis]:
            raw = (np.arange(n) == seen[:, None]) - (own[seen] / own.sum())[:, None]
            if len(seen) > 1:
                add(
                    raw,
                    seen,
                    CONFIG["level"] + CONFIG["level_log"] * np.log(len(seen) / 2),
                    CONFIG["level_floor"],
                    False,
                )
    if absent > 0 and len(seen):
        share = absent / (absent + own.sum())
        values = np.r_[np.full(n, -share), 1 - share, 0][None] / np.sqrt(share * (1 - share))
        if axes.discrete[axis]:
            values[:, :n] *= own > 0
        parts.append(
            (values, np.array([CONFIG["missing"]]), np.array([len(parts)]), np.array([False]), np.array([n]))
        )
    if not parts:
        return Atoms(np.empty((0, n + 2)), np.empty(0), np.empty(0, int), np.empty(0, bool), np.empty(0))
    return Atoms(*(np.concatenate(field) for field in zip(*parts, strict=True)))


@dataclass(frozen=True)
class Dictionary:
    """One fold's atoms for all axes, flat. A last axis holds the constant 1, which axis −1 thus means."""

    sizes: Ints
    first: Ints
    """(axes, 3): each axis's number of atoms, its first atom, and where that begins in `values`."""
    values: Floats
    """Divided by their penalties."""
    follows: Bools
    centre: Floats
    penalty: Floats

    @staticmethod
    def of(axes: Axes, features: Sequence[Feature], masses: Floats, mu: float, wanted: Ints) -> "Dictionary":
        sizes = axes.sizes
        starts = np.r_[0, np.cumsum(sizes)]
        atoms = [
            axis_atoms(axes, a, features[axes.feature[a]], masses[:, starts[a] : starts[a + 1]], mu)
            for a in wanted
        ]
        atoms.append(Atoms(np.ones((1, 1)), np.ones(1), np.zeros(1, int), np.zeros(1, bool), np.zeros(1)))
        sizes = np.r_[sizes, 1]
        counts = np.zeros(len(sizes), np.int64)
        counts[np.r_[wanted, -1]] = [len(a.values) for a in atoms]
        first = np.column_stack(
            [counts, np.cumsum(counts) - counts, np.cumsum(counts * sizes) - counts * sizes]
        )
        return Dictionary(
            sizes,
            first,
            np.concatenate([(a.values / a.penalty[:, None]).ravel() for a in atoms]),
            np.concatenate([a.follows for a in atoms]),
            np.concatenate([a.centre for a in atoms]).astype(float),
            np.concatenate([a.penalty for a in atoms]).astype(float),
        )

    def of_axis(self, axis: int) -> Floats:
        count, _, start = self.first[axis]
        return self.values[start : start + count * self.sizes[axis]].reshape(count, self.sizes[axis])

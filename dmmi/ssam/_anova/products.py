"""Columns of the default basis, as products of two atoms. A main effect's second atom is the constant 1."""

from dataclasses import dataclass

import numpy as np

from dmmi._jit import compiled
from dmmi._types import Floats, Ints
from dmmi.terms import Layout

# Some atoms of one axis, for compiled loops: `count` atoms of `size` slots each, which begin at `start` in
# a flat array of values and are numbered from `first`. Only the constant has a size of 1.
SPAN = np.dtype([(name, np.int64) for name in ("axis", "size", "count", "start", "first")])


@compiled
def _interpolate(atom: Floats, place: float) -> float:
    below = min(int(place), len(atom) - 2)
    knot = np.uint64(below)  # unsigned, which spares a check for negative indices
    return atom[knot] + (place - below) * (atom[knot + np.uint64(1)] - atom[knot])


@compiled
def _fill(places: Floats, spans: np.ndarray, atoms: Floats, start: int, result: Floats) -> None:
    stop = start + result.shape[1]
    for column in range(len(spans)):
        out = result[column]
        a = spans[column, 0]
        b = spans[column, 1]
        x = places[a["axis"]][start:stop]
        atom = atoms[a["start"] : a["start"] + a["size"]]
        for i in range(len(out)):
            out[i] = _interpolate(atom, x[i])
        if b["size"] > 1:
            x = places[b["axis"]][start:stop]
            atom = atoms[b["start"] : b["start"] + b["size"]]
            for i in range(len(out)):
                out[i] *= _interpolate(atom, x[i])


@compiled
def _outer_sums(term: Ints, starts: Ints, spans: np.ndarray, atoms: Floats, coef: Floats) -> Floats:
    tables = np.zeros(starts[-1])
    for column in range(len(coef)):
        a, b = spans[column, 0], spans[column, 1]
        across = atoms[b["start"] : b["start"] + b["size"]]
        for i in range(a["size"]):
            row = tables[starts[term[column]] + i * len(across) :]
            value = coef[column] * atoms[a["start"] + i]
            for j in range(len(across)):
                row[j] += value * across[j]
    return tables


@dataclass(frozen=True)
class AtomProducts:
    """The default basis's `ColumnFunctions`. It holds only its own atoms, since it is sent to every chunk."""

    spans: np.ndarray
    """(columns, 2): a `SPAN` of one atom for each of a column's two factors."""
    atoms: Floats

    def __len__(self) -> int:
        return len(self.spans)

    @property
    def typical(self) -> Floats:
        return np.zeros(len(self))

    def fill(self, coordinates: Floats, start: int, out: Floats) -> None:
        _fill(coordinates, self.spans, self.atoms, start, out)


@dataclass(frozen=True)
class AtomSum:
    """A weighted sum of columns. It is read through its terms' tables, which are fewer than the columns."""

    columns: AtomProducts
    coef: Floats
    layout: Layout
    term: Ints
    """Each column's term in the layout."""

    def tables(self) -> Floats:
        return _outer_sums(self.term, self.layout.starts, self.columns.spans, self.columns.atoms, self.coef)

    def __call__(self, coordinates: Floats) -> Floats:
        return self.layout.total(coordinates, self.tables())

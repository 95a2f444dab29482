"""From the additive estimators' parameters to settings, refusing what cannot hold."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from dmmi._parameters import check_flag, check_integer, is_number, refuse
from dmmi._types import Ints
from dmmi.additive._cyclic import Cyclic, cycle_of
from dmmi.additive._settings import Features, Settings
from dmmi.data.table import Table
from dmmi.losses import Loss
from dmmi.terms import Cycle

_FEATURE_SHAPES = ("linear", "smooth", "levels")
_MOST_ORDERED_LEVELS = 500


def _is_mapping(value: Any) -> bool:
    return isinstance(value, Mapping) or (hasattr(value, "items") and hasattr(value, "index"))


def check_parameters(estimator: Any) -> None:
    """All that can be checked before any data is read."""
    check_integer("order", estimator.order, high=3)
    check_integer("max_terms", estimator.max_terms, also=[None])
    check_flag("extrapolate", estimator.extrapolate)
    for name in ("terms", "exclude", "keep"):
        terms = getattr(estimator, name)
        if terms is not None and (isinstance(terms, str | Mapping) or not hasattr(terms, "__len__")):
            raise refuse(name, terms, "a list of features and tuples of features", [None])
    if estimator.terms is not None and len(estimator.terms) == 0:
        raise refuse("terms", estimator.terms, "a list of at least one term", [None])
    for name, expected in [("shapes", "their shapes"), ("monotone", "1 or -1")]:
        if not (getattr(estimator, name) is None or _is_mapping(getattr(estimator, name))):
            raise refuse(name, getattr(estimator, name), f"a dict from features to {expected}", [None])
    for key, shape in _items(estimator.shapes):
        if not (
            isinstance(shape, Cyclic) or (isinstance(shape, str) and shape in (*_FEATURE_SHAPES, "surface"))
        ):
            raise refuse(f"The shape of {key!r}", shape, "dmmi.Cyclic(period)", [*_FEATURE_SHAPES, "surface"])
    for key, direction in _items(estimator.monotone):
        if not (is_number(direction) and direction in (1, -1, 0)):
            raise refuse(f"The direction of {key!r} in monotone", direction, "1 or -1")


def _items(mapping: Any) -> list[tuple[Any, Any]]:
    return [] if mapping is None else list(mapping.items())


def settings_of(estimator: Any, table: Table, loss: Loss) -> Settings:
    shapes, cycles, surfaces = _shapes(estimator.shapes, table)
    terms, exclude, keep = (
        _terms(getattr(estimator, name), table, name) for name in ("terms", "exclude", "keep")
    )
    for name, wanted in [("keep", keep), ("shapes", surfaces)]:
        if both := sorted(set(wanted) & set(exclude)):
            raise ValueError(f"The term {_name(both[0], table)} is in both {name} and exclude.")
    in_surface = {(position,) for surface in surfaces for position in surface}
    if held := sorted(in_surface.intersection(keep)):
        raise ValueError(f"keep names {_name(held[0], table)}, which is part of a surface. Keep the pair.")
    # An unshrunk interaction means something only beside its main effects and pairs.
    keep = tuple(sorted(_with_lower_terms(keep) - in_surface - set(exclude)))
    if estimator.max_terms is not None and len(keep) > estimator.max_terms:
        raise ValueError(
            f"keep asks for {len(keep)} terms, which is more than max_terms={estimator.max_terms}."
        )
    for name, term in [*(("keep", term) for term in keep), *(("shapes", term) for term in surfaces)]:
        for feature in (table.features[position] for position in term):
            if feature.low == feature.high and not 0 < feature.missing < 1:
                raise ValueError(f"{name} names {feature.label!r}, which is the same in every row.")
    allowed = None if estimator.terms is None else tuple(sorted(_with_lower_terms(terms)))
    return Settings(
        loss=loss,
        order=int(estimator.order) if allowed is None else max(map(len, allowed)),
        shapes=tuple(shapes),
        cycles=tuple(cycles),
        monotone=_directions(estimator.monotone, table, shapes, loss),
        terms=allowed,
        exclude=exclude,
        keep=keep,
        surfaces=surfaces,
        max_terms=None if estimator.max_terms is None else int(estimator.max_terms),
        extrapolate=bool(estimator.extrapolate),
    )


def _name(term: Features, table: Table) -> str:
    return " × ".join(repr(table.labels[position]) for position in term)


def _terms(terms: Any, table: Table, parameter: str) -> tuple[Features, ...]:
    found = () if terms is None else table.find_terms(terms, parameter)
    if long := [term for term in found if len(term) > 3]:
        raise ValueError(f"A term has at most 3 features, but {parameter} names {_name(long[0], table)}.")
    return found


def _with_lower_terms(terms: tuple[Features, ...]) -> set[Features]:
    return {part for term in terms for size in (1, 2, 3) for part in combinations(term, size)}


def _shapes(given: Any, table: Table) -> tuple[list[str], list[Cycle | None], tuple[Features, ...]]:
    shapes, surfaces = ["auto"] * len(table.features), set()
    cycles: list[Cycle | None] = [None] * len(shapes)
    for key, shape in _items(given):
        term = tuple(sorted(table.find_term(key, "shapes")))
        if (shape == "surface") != (len(term) == 2) or len(term) > 2:
            raise ValueError(
                f'shapes gives {key!r} the shape {shape!r}. A pair, and only a pair, is a "surface".'
            )
        feature = table.features[term[0]]
        if shape == "surface":
            surfaces.add(term)
        elif isinstance(shape, Cyclic):
            shapes[term[0]], cycles[term[0]] = "cyclic", cycle_of(shape, feature)
        elif feature.kind == "levels" and shape != "levels":
            raise ValueError(f"shapes makes {feature.label!r} {shape}, but its levels have no order.")
        else:
            shapes[term[0]] = shape
    return shapes, cycles, tuple(sorted(surfaces))


def _directions(given: Any, table: Table, shapes: list[str], loss: Loss) -> Ints:
    directions = np.zeros(len(table.features), np.int64)
    for key, direction in _items(given):
        position = table.find_feature(key, "monotone")
        feature, directions[position] = table.features[position], direction
        if direction == 0:
            continue
        if loss.n_outputs > 1:
            raise ValueError(
                f"monotone needs two classes, so that {feature.label!r} can raise the odds of one; "
                f"y has {loss.n_outputs}."
            )
        if feature.kind == "levels":
            raise ValueError(
                f"monotone names {feature.label!r}, whose levels have no order. "
                "Make it an ordered categorical."
            )
        if shapes[position] == "cyclic" or (shapes[position] == "levels" and not feature.has_levels):
            raise ValueError(
                f"{feature.label!r} cannot be both monotone and of the shape {shapes[position]!r}."
            )
        if len(feature.levels) > _MOST_ORDERED_LEVELS:
            raise ValueError(
                f"monotone names {feature.label!r}, which has {len(feature.levels):,} levels; the limit is "
                f"{_MOST_ORDERED_LEVELS}. Give it as a number."
            )
    return directions

"""From the `directions` parameter to what is known of each feature's direction."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dmmi._parameters import is_number, refuse
from dmmi._records import record
from dmmi._types import Bools, Ints
from dmmi.data.table import Table

Direction = int | None
"""+1, −1, 0 for no constraint, or None for monotone with a sign still to be learned."""

_WORDS: dict[str, Direction] = {"auto": None, "increasing": 1, "decreasing": -1}


@record("mmi.directions")
class Directions:
    """By feature. One that is neither given a sign nor free is monotone, with a sign to be learned."""

    signs: Ints
    """+1 or −1 where given, and else 0."""
    is_free: Bools

    @staticmethod
    def of(directions: Sequence[Direction]) -> "Directions":
        signs = np.array([direction or 0 for direction in directions], dtype=np.int64)
        return Directions(signs, np.array([direction == 0 for direction in directions]))

    @property
    def is_given(self) -> Bools:
        return self.signs != 0

    @property
    def is_learned(self) -> Bools:
        return ~self.is_given & ~self.is_free


def parse_direction(where: str, direction: Any) -> Direction:
    if isinstance(direction, str) and direction in _WORDS:
        return _WORDS[direction]
    if is_number(direction) and direction in (-1, 0, 1):
        return int(direction)
    raise refuse(where, direction, "+1, -1, 0", ["auto"])


def parse_directions(directions: Any) -> Direction | list[Direction] | dict[Any, Direction]:
    """One direction for all features, one for each in order, or some by name or position."""
    if isinstance(directions, str):
        if directions in _WORDS:
            return _WORDS[directions]
    elif hasattr(directions, "items"):
        return {key: parse_direction(f"directions[{key!r}]", value) for key, value in directions.items()}
    elif isinstance(directions, Sequence) or np.ndim(directions) == 1:
        return [parse_direction(f"directions[{place}]", value) for place, value in enumerate(directions)]
    raise refuse("directions", directions, "a sequence or mapping of signs", list(_WORDS))


def resolve_directions(directions: Any, default: Any, table: Table) -> Directions:
    """`default` is for the features that `directions` does not name. Unordered features are always free."""
    parsed = parse_directions(directions)
    unnamed = parse_direction("default_direction", default)
    named: dict[int, Direction] = {}
    if isinstance(parsed, list):
        table.check_positions("directions")
        if len(parsed) != len(table.features):
            raise ValueError(
                f"directions has {len(parsed)} entries, but X has {len(table.features)} features. "
                "Give one for each, or a mapping that names only some."
            )
        named = dict(enumerate(parsed))
    elif isinstance(parsed, dict):
        for key, direction in parsed.items():
            place = table.find_feature(key, "directions")
            if named.setdefault(place, direction) != direction:
                label = table.labels[place]
                raise ValueError(f"directions gives {label!r} two directions, by name and by position.")
    elif parsed is not None:
        unnamed = parsed
    for place, feature in enumerate(table.features):
        if feature.kind == "levels":
            if named.get(place):
                raise ValueError(
                    f"directions gives {feature.label!r} the direction {named[place]:+d}, but its levels "
                    "have no order. Make it an ordered categorical, or give it 0."
                )
            named[place] = 0
    return Directions.of([named.get(place, unnamed) for place in range(len(table.features))])

"""Reads the monotone models of format 1."""

from functools import partial
from typing import Any

import numpy as np

from dmmi._records import Node, migration


def _changed(kind: str, renamed: dict[str, str], added: dict[str, Any], old: Node) -> Node:
    return Node(kind, {renamed.get(name, name): value for name, value in old.fields.items()} | added)


_CHANGES: dict[str, tuple[str, dict[str, str], dict[str, Any]]] = {
    "near_net_candidates": ("near-net.candidates", {}, {}),
    "near_net_scaling": ("near-net.scaling", {}, {}),
    "near_net_model": ("near-net.model", {}, {}),
    "mmi.smooth.spline": ("mmi.spline", {"offset": "centre", "unit": "scale"}, {"edge_slopes": None}),
    "mmi.smooth.model": (
        "mmi.model",
        {"is_full": "reached_feature_limit"},
        {"loss": Node("loss.squared-error", {})},
    ),
}
for _kind, _change in _CHANGES.items():
    migration(1, _kind)(partial(_changed, *_change))


@migration(1, "mmi.smooth.formula")
def _formula(old: Node) -> Node:
    """Calibrations were padded rows, the missing value last. A constant had a second knot, at infinity."""
    padded = old["calibrations"]
    terms = []
    for feature, size, knots, values in zip(
        padded["columns"], padded["sizes"], padded["knots"], padded["values"], strict=True
    ):
        count = np.isfinite(knots[:size]).sum()
        axis = Node(
            "axis", {"feature": int(feature), "knots": knots[:count], "discrete": False, "cycle": None}
        )
        slots = np.r_[values[:count], values[-1], 0.0]
        terms.append(Node("term", {"axes": (axis,), "values": slots, "edge_slopes": None}))
    return Node(
        "mmi.formula", {"calibrations": tuple(terms), "loadings": old["loadings"], "link": old["curve"]}
    )

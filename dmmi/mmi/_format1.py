"""Reads the monotone models of format 1."""

from functools import partial

import numpy as np

from dmmi._records import Node, migration


def _renamed(kind: str, names: dict[str, str], old: Node) -> Node:
    return Node(kind, {names.get(name, name): value for name, value in old.fields.items()})


for _old, _new, _names in [
    ("near_net_candidates", "near-net.candidates", {}),
    ("near_net_scaling", "near-net.scaling", {}),
    ("near_net_model", "near-net.model", {}),
    ("mmi.smooth.spline", "mmi.spline", {"offset": "centre", "unit": "scale"}),
    ("mmi.smooth.model", "mmi.model", {"is_full": "reached_feature_limit"}),
]:
    migration(1, _old)(partial(_renamed, _new, _names))


@migration(1, "mmi.smooth.formula")
def _formula(old: Node) -> Node:
    """Calibrations were padded rows, the missing value last. A constant had a second knot, at infinity."""
    padded, terms = old["calibrations"], []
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

"""Reads the intervals of format 1, which were all symmetric."""

import numpy as np

from dmmi._records import Node, migration


@migration(1, "noise")
def _noise(old: Node) -> Node:
    terms = tuple(_term(curve, coef) for curve, coef in zip(old["curves"], old["coef"], strict=True))
    log_scale = Node("term-sum", {"intercept": 0.0, "terms": terms})
    return Node("intervals.noise", {"log_scale": log_scale, "low": old["low"], "high": old["high"]})


def _term(curve: Node, coef: float) -> Node:
    axis = Node(
        "axis", {"feature": curve["column"], "knots": curve["knots"], "discrete": False, "cycle": None}
    )
    values = coef * np.r_[curve["values"], curve["missing"], 0.0]
    return Node("term", {"axes": (axis,), "values": values, "edge_slopes": None})


@migration(1, "calibration")
def _intervals(old: Node) -> Node:
    kept = {name: old[name] for name in ("scores", "coverages", "n_rows", "held_out")}
    return Node("intervals", {"family": Node("intervals.symmetric", {"noise": old["noise"]}), **kept})

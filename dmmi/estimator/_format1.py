"""Reads the fits of format 1."""

from dmmi._records import Node, migration


@migration(1, "fitted")
def _fitted(old: Node) -> Node:
    kept = {name: old[name] for name in ("schema", "model", "distributions")}
    return Node("fitted", {**kept, "intervals": old["calibration"], "n_rows": None})

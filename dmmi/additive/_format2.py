"""Reads the additive models of format 2."""

from dmmi._records import Node, migration


@migration(2, "additive.model")
def _model(old: Node) -> Node:
    spread = old["group_sd"]
    kept = old.without("opposed").without("thinned").fields
    return Node(old.kind, kept | {"group_sd": (("groups", spread),) if spread else ()})

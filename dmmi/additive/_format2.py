"""Reads the additive models of format 2."""

from dmmi._records import Node, migration


@migration(2, "additive.model")
def _model(old: Node) -> Node:
    return old.without("opposed")

"""Reads the monotone models of format 2."""

from dmmi._records import Node, migration


@migration(2, "mmi.model")
def _model(old: Node) -> Node:
    return old.without("contradicted")

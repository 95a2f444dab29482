"""Reads the parameters of format 2."""

from dmmi._records import Node, migration


@migration(2, "saved-model")
def _saved(old: Node) -> Node:
    if old["parameters"].get("weight_type") != "auto":
        return old
    return Node(old.kind, old.fields | {"parameters": old["parameters"] | {"weight_type": "relative"}})

"""Reads the schemas of format 1."""

from dmmi._records import Node, migration


@migration(1, "schema")
def _schema(old: Node) -> Node:
    """A time zone moves from a list in the schema to its feature."""
    fields = dict(old.fields)
    zones = dict(fields.pop("zones"))
    fields["features"] = tuple(
        Node("feature", feature.fields | {"zone": zones.get(j)}) for j, feature in enumerate(old["features"])
    )
    return Node("schema", fields)

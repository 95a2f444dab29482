"""From the nodes of an earlier format to those of a later one, a version at a time."""

from functools import partial
from importlib import import_module, resources
from typing import Any

from dmmi._records import MIGRATIONS, Node
from dmmi.store._codec import replace_nodes


def migrate(value: Any, version: int, target: int) -> Any:
    for step in range(version, target):
        _import_migrations(step)
        value = replace_nodes(value, partial(_migrate_node, step))
    return value


def _import_migrations(version: int) -> None:
    module = f"_format{version}"
    for package in resources.files("dmmi").iterdir():
        if package.joinpath(f"{module}.py").is_file():
            import_module(f"dmmi.{package.name}.{module}")


def _migrate_node(version: int, node: Node) -> Any:
    function = MIGRATIONS.get((version, node.kind))
    return node if function is None else function(node)

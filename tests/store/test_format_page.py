"""docs/reference/format.md, the code and the saved models agree on every kind and field."""

import re
import typing
from pathlib import Path

import pytest

from dmmi._load import estimator_classes
from dmmi._records import RECORDS, stored_names
from dmmi.store import Folder
from dmmi.store._codec import decode_nodes, replace_nodes
from dmmi.store._group import FORMAT_VERSION
from dmmi.store._migrate import migrate
from dmmi.store._model_folder import read_folder
from dmmi.store._model_zip import read_zip
from tests.store.write_fixtures import FIXTURES, PRESENT, model_in

PAGE = (Path(__file__).parents[2] / "docs" / "reference" / "format.md").read_text(encoding="utf-8")


def documented():
    """Each kind's fields. A row with an empty first cell goes on with the kind above it."""
    section = PAGE.partition("\n## Records\n")[2].partition("\n## ")[0]
    kinds = {}
    for kind, fields in re.findall(r"^\| (?:`(\S+)` )?\|((?: `\w+`,?)*) \|", section, re.MULTILINE):
        if kind:
            assert kind not in kinds
            kinds[kind] = names = []
        names += re.findall(r"\w+", fields)
    return kinds


def classes_in(annotation):
    yield from [annotation] if isinstance(annotation, type) else []
    for argument in typing.get_args(annotation):
        yield from classes_in(argument)


def test_the_page_names_the_present_format():
    assert f"| `format_version` | {FORMAT_VERSION} |" in PAGE


def test_each_kind_on_the_page_has_the_fields_that_the_code_stores():
    estimator_classes()
    on_page = {kind: sorted(fields) for kind, fields in documented().items()}
    assert "saved-model" in on_page
    assert on_page == {kind: sorted(stored_names(RECORDS[kind])) for kind in on_page}


def test_every_kind_that_a_documented_field_can_hold_is_on_the_page():
    estimator_classes()
    annotations = [hint for kind in documented() for hint in typing.get_type_hints(RECORDS[kind]).values()]
    held = {cls for annotation in annotations for cls in classes_in(annotation)} - {object}
    assert {kind for kind, cls in RECORDS.items() if held & set(cls.__mro__)} <= documented().keys()


def layouts(folders):
    """Each kind, with its fields, that these saved models hold once they are in the present format."""
    found = set()
    for path in map(model_in, folders):
        attributes, encoded = (read_zip if path.is_file() else read_folder)(Folder(path))
        nodes = migrate(decode_nodes(encoded), attributes["format_version"], FORMAT_VERSION)
        replace_nodes(nodes, lambda node: found.add((node.kind, frozenset(node.fields))))
    return found


def test_the_present_formats_models_hold_exactly_what_is_on_the_page():
    assert layouts(PRESENT.iterdir()) == {(kind, frozenset(fields)) for kind, fields in documented().items()}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION))
def test_migrations_give_only_what_is_on_the_page(version):
    found, on_page = layouts((FIXTURES / f"format-{version}").iterdir()), documented()
    assert found
    assert [kind for kind, fields in found if not fields <= set(on_page[kind])] == []

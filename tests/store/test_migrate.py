import numpy as np
import pytest

from dmmi._records import MIGRATIONS, RECORDS, Node, migration, record, stored_as
from dmmi.store import decode, encode
from dmmi.store._codec import Encoded, build, decode_nodes
from dmmi.store._migrate import migrate


@pytest.fixture(autouse=True)
def _forget_the_tests_kinds():
    yield
    for kind in [kind for kind in RECORDS if kind.startswith("test.")]:
        del RECORDS[kind]
    for key in [key for key in MIGRATIONS if key[1].startswith("test.")]:
        del MIGRATIONS[key]


def test_a_stored_name_outlives_the_renaming_of_its_attribute():
    @record("test.line")
    class Before:
        slope: float

    stored = encode(Before(2.0))

    @record("test.line")
    class After:
        _gradient: float = stored_as("slope")
        _offset: float = stored_as("intercept", default=0.0)

    assert vars(decode(stored)) == {"_gradient": 2.0, "_offset": 0.0}
    assert encode(After(2.0, 1.0)).tree["fields"] == {"slope": 2.0, "intercept": 1.0}


def test_migrations_run_in_order_of_version_and_inner_nodes_first():
    @migration(101, "test.length")
    def to_metres(node):
        return Node("test.length", {"metres": node["centimetres"] / 100})

    @migration(101, "test.route")
    def join_legs(node):
        return Node("test.trip", {"legs": np.array([leg["metres"] for leg in node["legs"]["out"]])})

    @migration(102, "test.trip")
    def add_up(node):
        return Node("test.trip", {"total": node["legs"].sum()})

    @record("test.trip")
    class Trip:
        total: float

    legs = {"tuple": [{"record": "test.length", "fields": {"centimetres": n}} for n in (50, 200)]}
    oldest = decode_nodes(
        Encoded([{"record": "test.route", "fields": {"legs": {"dict": [["out", legs]]}}}], {})
    )
    assert build(migrate(oldest, 101, 103))[0].total == 2.5
    assert build(migrate(Node("test.trip", {"legs": np.ones(4)}), 102, 103)).total == 4
    assert build(migrate(Node("test.trip", {"total": 7}), 103, 103)).total == 7

import signal

import pytest
from hypothesis import settings

from benchmarks._loopback import start_cluster

settings.register_profile("dmmi", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("dmmi")

# Tests press Ctrl-C, which a shell's background job would ignore.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def cluster():
    with start_cluster() as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    """The active client for one test, on the shared two-process cluster."""
    from distributed import Client

    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client

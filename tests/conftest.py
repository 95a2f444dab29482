import pytest
from hypothesis import settings

settings.register_profile("dmmi", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("dmmi")


def start_cluster(n_workers=2, **options):
    """Real worker processes, with every port on loopback."""
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        **options,
    )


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

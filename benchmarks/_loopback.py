"""The cluster that benchmarks and tests run on."""

from typing import Any


def start_cluster(n_workers: int = 2, threads_per_worker: int = 1, **options: Any) -> Any:
    """A `LocalCluster` of real worker processes, with every port on loopback."""
    from distributed import LocalCluster

    # Even without a dashboard, the scheduler and each worker serve HTTP, by default on every interface.
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=threads_per_worker,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        **options,
    )

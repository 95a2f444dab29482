"""Fit chunked rows on a Dask cluster. Two local workers stand in for it: any `Client` works the same way."""

import dask.array as da
from distributed import Client, LocalCluster

import dmmi


def main() -> None:
    # Even without a dashboard Dask serves HTTP, by default on every interface. Keep it all on loopback.
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster):
        rng = da.random.default_rng(0)
        X = rng.uniform(-1, 1, (8000, 6), chunks=(2000, 6))
        signal = da.sin(3 * X[:, 0]) + X[:, 1] ** 2 + 2 * X[:, 2] * X[:, 3]
        y = signal + rng.normal(0, 0.3, len(X), chunks=2000)

        model = dmmi.SSAMRegressor().fit(X, y)  # runs on the active client's workers
        print(model)

        error = model.predict(X) - signal  # a lazy Dask array
        print(f"Mean distance from the true function: {abs(error).mean().compute():.3f}")


if __name__ == "__main__":  # worker processes import this file
    main()

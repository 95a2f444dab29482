"""Fit on workers that SLURM starts, over mutual TLS. Needs dask-jobqueue.

Run it on a node that the compute nodes can reach, and replace the data in `main` with your own.
"""

import argparse
import shlex
from pathlib import Path

from cluster import ALLOCATOR, CA, CERTIFICATE, KEY, PRIVATE_HTTP, make_keys, tls_environment
from dask_jobqueue import SLURMCluster
from distributed import Client, Security

from dmmi import SSAMRegressor
from dmmi.datasets import make_additive


def slurm_cluster(options: argparse.Namespace) -> SLURMCluster:
    keys = options.keys.absolute()
    make_keys(keys)
    files = {"tls_ca_file": str(keys / CA)}
    for role in ("scheduler", "worker", "client"):
        files |= {f"tls_{role}_cert": str(keys / CERTIFICATE), f"tls_{role}_key": str(keys / KEY)}
    return SLURMCluster(
        queue=options.queue,
        account=options.account,
        cores=options.cores,
        processes=1,
        memory=options.memory,
        walltime=options.walltime,
        interface=options.interface,
        security=Security(require_encryption=True, **files),
        scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=PRIVATE_HTTP,
        job_script_prologue=[
            f"export {name}={shlex.quote(value)}"
            for name, value in (ALLOCATOR | tls_environment(keys)).items()
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("keys", type=Path, help="a folder for the keys that the compute nodes can read too")
    parser.add_argument("--interface", required=True, help="the network between the nodes, such as ib0")
    parser.add_argument("--queue")
    parser.add_argument("--account")
    parser.add_argument("--jobs", type=int, default=4)
    parser.add_argument("--cores", type=int, default=8, help="of one job")
    parser.add_argument("--memory", default="32GB", help="of one job")
    parser.add_argument("--walltime", default="01:00:00")
    parser.add_argument("--show", action="store_true", help="print the job script and submit nothing")
    options = parser.parse_args()

    with slurm_cluster(options) as cluster, Client(cluster) as client:
        if options.show:
            print(cluster.job_script())
            return
        cluster.scale(jobs=options.jobs)
        # A fit sizes its work by the workers that it finds at its start.
        client.wait_for_workers(options.jobs)
        data = make_additive("g", n_samples=2_000)
        print(SSAMRegressor(basis="shrunk", scheduler="distributed").fit(data.X, data.y).summary())


if __name__ == "__main__":
    main()

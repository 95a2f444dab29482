"""A real PostgreSQL server, which each run starts on loopback and stops."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest


def programs():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    if found[-1] is None:
        pytest.fail("These tests need PostgreSQL's server. On Debian: apt-get install postgresql.")
    return Path(found[-1]).resolve().parent


@pytest.fixture(scope="session")
def server():
    user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs() / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        probe.bind(("127.0.0.1", 0))
        port, password = probe.getsockname()[1], os.urandom(16).hex()
        probe.close()
        Path(folder, "password").write_text(password)
        run(
            "initdb",
            "--username=dmmi",
            "--auth=scram-sha-256",
            "--pwfile=password",
            "-E",
            "UTF8",
            "--no-sync",
        )
        options = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off"
        run("pg_ctl", "start", "--wait", "--log=log", "-o", options)
        try:
            yield {
                "host": "127.0.0.1",
                "port": port,
                "user": "dmmi",
                "password": password,
                "dbname": "postgres",
            }
        finally:
            run("pg_ctl", "stop", "--mode=immediate")

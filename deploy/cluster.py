"""Start a Dask cluster that talks only to holders of its own certificate.

A cluster runs any code that a client sends, so every connection here is mutual TLS.
Options that this script does not know go to `dask scheduler` or `dask worker`.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

CA, CERTIFICATE, KEY = "ca.pem", "member.pem", "member.key"
_LOOPBACK = "127.0.0.1"

_EXTENSIONS = """
[req]
distinguished_name = name
[name]
[ca]
basicConstraints = critical, CA:true, pathlen:0
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[member]
basicConstraints = critical, CA:false
keyUsage = critical, digitalSignature
extendedKeyUsage = serverAuth, clientAuth
subjectKeyIdentifier = hash
authorityKeyIdentifier = keyid
"""

# Without its dashboard Dask still serves logs over plain HTTP, by default on every interface.
PRIVATE_HTTP = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

# With Dask's own setting, glibc maps every array over 128 KiB anew, which costs a pass about a tenth.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20)}


def missing_keys(folder: Path) -> list[str]:
    return [name for name in (CA, CERTIFICATE, KEY) if not (folder / name).exists()]


def make_keys(folder: Path, days: int = 365) -> None:
    """Make a CA and sign one certificate with it. The CA's key is not kept, so it signs no other."""
    missing = missing_keys(folder)
    if not missing:
        return
    if len(missing) < 3:
        sys.exit(f"{folder} holds some keys but lacks {', '.join(missing)}. Choose a new folder.")
    new_key = "-config openssl.cnf -newkey rsa:3072 -nodes"
    steps = [
        f"req -x509 {new_key} -extensions ca -subj /CN=dmmi-ca -days {days} -keyout ca.key -out {CA}",
        f"req {new_key} -subj /CN=dmmi-member -keyout {KEY} -out member.csr",
        f"x509 -req -in member.csr -CA {CA} -CAkey ca.key -CAcreateserial -sha256 -days {days}"
        f" -extfile openssl.cnf -extensions member -out {CERTIFICATE}",
    ]
    with tempfile.TemporaryDirectory() as work:
        Path(work, "openssl.cnf").write_text(_EXTENSIONS)
        for step in steps:
            done = subprocess.run(["openssl", *step.split()], cwd=work, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"openssl {step} failed:\n{done.stderr}")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in missing:
            (folder / name).touch(mode=0o600)
            shutil.copyfile(Path(work, name), folder / name)


def tls_environment(folder: Path) -> dict[str, str]:
    """Dask's settings for every role: a worker is also a client when a fit runs inside a task."""
    if missing := missing_keys(folder):
        sys.exit(f"{folder} lacks {', '.join(missing)}. Make them with `cluster.py keys {folder}`.")
    folder = folder.absolute()
    settings = {"REQUIRE_ENCRYPTION": "True", "DEFAULT_SCHEME": "tls", "TLS__CA_FILE": folder / CA}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        settings |= {f"TLS__{role}__CERT": folder / CERTIFICATE, f"TLS__{role}__KEY": folder / KEY}
    return {f"DASK_DISTRIBUTED__COMM__{name}": str(value) for name, value in settings.items()}


def _dask(role: str, host: str, *options: str) -> list[str]:
    # Without --host even a worker of a loopback scheduler listens on every interface.
    return [sys.executable, "-m", "dask", role, "--host", host, "--protocol", "tls", *PRIVATE_HTTP, *options]


def worker_layout(n_workers: str | None, n_threads: int | None) -> list[str]:
    """Options for `dask worker`, whose own `--nworkers auto` would override `--nthreads`."""
    if n_workers == "auto" and n_threads:
        from dask.system import CPU_COUNT

        n_workers = str(max(1, CPU_COUNT // n_threads))
    chosen = {"--nworkers": n_workers, "--nthreads": n_threads}
    return [f"{option}={value}" for option, value in chosen.items() if value is not None]


def _run_local(port: str, options: list[str]) -> int:
    """Run a scheduler and its workers until either ends, or until Ctrl-C or SIGTERM."""
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    scheduler = _dask("scheduler", _LOOPBACK, "--port", port)
    worker = _dask("worker", _LOOPBACK, f"tls://{_LOOPBACK}:{port}", *options)
    # In sessions of their own, so that Ctrl-C reaches this process alone and workers can leave first.
    processes = [subprocess.Popen(command, start_new_session=True) for command in (scheduler, worker)]
    try:
        return os.waitstatus_to_exitcode(os.wait()[1])
    except KeyboardInterrupt:
        return 0
    finally:
        for process in reversed(processes):
            process.terminate()
            process.wait()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=purpose, allow_abbrev=False)
        subparser.add_argument("keys", type=Path, help="the folder of this cluster's keys")
        return subparser

    command("keys", "make the keys, unless they exist").add_argument("--days", type=int, default=365)
    local = command("local", "make the keys, then run a scheduler and workers on loopback")
    scheduler, worker = command("scheduler", "run a scheduler"), command("worker", "run workers")
    worker.add_argument("address", help="the scheduler, as tls://HOST:PORT")
    for subparser in (local, scheduler):
        subparser.add_argument("--port", default="8786", help="the scheduler's")
    for subparser in (scheduler, worker):
        subparser.add_argument("--host", default=_LOOPBACK, help="the address to listen on")
    for subparser, n_workers in ((local, "auto"), (worker, None)):
        subparser.add_argument("--nworkers", default=n_workers, help='processes; "auto" fills the cores')
        subparser.add_argument("--nthreads", type=int, help="threads in each process")
    arguments, options = parser.parse_known_args()
    if arguments.command in ("local", "worker"):
        options += worker_layout(arguments.nworkers, arguments.nthreads)

    if arguments.command == "keys":
        make_keys(arguments.keys, parser.parse_args().days)
        return 0
    if arguments.command == "local":
        make_keys(arguments.keys)
    os.environ.update(ALLOCATOR | dict(os.environ) | tls_environment(arguments.keys))
    if arguments.command == "local":
        return _run_local(arguments.port, options)
    place = ["--port", arguments.port] if arguments.command == "scheduler" else [arguments.address]
    os.execv(sys.executable, _dask(arguments.command, arguments.host, *place, *options))


if __name__ == "__main__":
    sys.exit(main())

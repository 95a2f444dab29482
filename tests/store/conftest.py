import logging
import uuid
from dataclasses import dataclass
from typing import Any

import fsspec
import pytest


@pytest.fixture(scope="session")
def s3_options():
    """A real S3 server on loopback, and the options with which s3fs reaches it and nothing else."""
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", "no-such-file")
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", "no-such-file")
        patch.setenv("no_proxy", "127.0.0.1")
        patch.delenv("AWS_PROFILE", raising=False)
        options = {
            "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "key": "dummy",
            "secret": "dummy-secret",
            "client_kwargs": {"region_name": "eu-west-1"},
        }
        fsspec.filesystem("s3", **options).mkdir("bucket")
        yield options
    server.stop()


@pytest.fixture
def s3(s3_options, monkeypatch):
    """Points every s3:// URL at the tests' server."""
    monkeypatch.setitem(fsspec.config.conf, "s3", s3_options)
    return fsspec.filesystem("s3", use_listings_cache=False)


@dataclass
class Place:
    """A location that does not exist yet, and direct access to its files."""

    url: str
    fs: Any
    root: str

    def files(self):
        return {
            path.removeprefix(f"{self.root}/"): self.fs.cat_file(path) for path in self.fs.find(self.root)
        }

    def write(self, name, data):
        self.fs.pipe_file(f"{self.root}/{name}", data)

    def remove(self, name):
        self.fs.rm_file(f"{self.root}/{name}")


@pytest.fixture
def disk(tmp_path):
    root = str(tmp_path / "größe [1]::a")
    return Place(root, fsspec.filesystem("file", auto_mkdir=True), root)


@pytest.fixture(params=["disk", "s3"])
def place(request):
    if request.param == "disk":
        return request.getfixturevalue("disk")
    root = f"bucket/{uuid.uuid4().hex}/store"
    return Place(f"s3://{root}", request.getfixturevalue("s3"), root)

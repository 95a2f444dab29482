"""An encoded value as the files of one Zarr 3 group. They are made and read in memory."""

import io
import json
import re
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np

from dmmi._version import __version__
from dmmi.store._codec import DTYPES, Encoded

FORMAT_VERSION = 3
ROOT = "zarr.json"
ARRAY_NAME = re.compile(rf"dmmi-[0-9a-f]+-(?:{'|'.join(DTYPES)})")

_CHUNK = "c.0"
_CODECS = ["bytes", "zstd"]


class DamagedError(ValueError):
    """A group whose files are not those that were written."""


def array_files(name: str) -> list[str]:
    return [f"{name}/{_CHUNK}", f"{name}/{ROOT}"]


def write_group(kind: str, encoded: Encoded, stamp: str = "0") -> dict[str, bytes]:
    """The group's files by name, with the root last. `stamp`, in hexadecimal, goes in the arrays' names."""
    import zarr
    from zarr.codecs import ZstdCodec

    names = {dtype: f"dmmi-{stamp}-{dtype}" for dtype in encoded.pools}
    attributes = {
        "dmmi": kind,
        "format_version": FORMAT_VERSION,
        "dmmi_version": __version__,
        "sha256": encoded.digest(),
        "arrays": names,
        "content": encoded.tree,
    }
    files: dict[str, Any] = {}
    group = zarr.create_group(files, zarr_format=3, attributes=attributes)
    for dtype, pool in encoded.pools.items():
        group.create_array(
            names[dtype],
            data=pool,
            chunks=pool.shape,
            dimension_names=[f"{names[dtype]}-place"],
            chunk_key_encoding={"name": "default", "separator": "."},
            compressors=ZstdCodec(level=3, checksum=True),
            config={"write_empty_chunks": True},
        )
    order = [*(file for name in names.values() for file in array_files(name)), ROOT]
    written = {file: files[file].to_bytes() for file in order}
    # Zarr indents the root, which would triple its size.
    return written | {ROOT: json.dumps(json.loads(written[ROOT]), separators=(",", ":")).encode()}


def write_zipped_group(kind: str, encoded: Encoded) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in write_group(kind, encoded).items():
            # Arrays are compressed already.
            archive.writestr(name, data, zipfile.ZIP_DEFLATED if name == ROOT else zipfile.ZIP_STORED)
    return buffer.getvalue()


def zipped_files(data: bytes) -> Callable[[str], bytes]:
    """The function that gives the bytes of a file in this zip file, or raises `KeyError`."""

    def read(name: str) -> bytes:
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                return archive.read(name)
        except KeyError:
            raise
        except Exception as error:  # zipfile and zlib raise many kinds
            raise DamagedError(f"it cannot be read as a zip file ({error})") from error

    return read


def read_attributes(root: bytes) -> dict[str, Any]:
    """The attributes in a root file, of dmmi's or of any other Zarr node."""
    try:
        return dict(json.loads(root).get("attributes", {}))
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise DamagedError(f"{ROOT} is not Zarr metadata") from None


def array_names(attributes: dict[str, Any]) -> dict[str, str]:
    """Each pool's array. Names are checked, since they lead to files that are read or deleted."""
    names = attributes.get("arrays")
    if not (isinstance(names, dict) and all(ARRAY_NAME.fullmatch(str(name)) for name in names.values())):
        raise DamagedError("its list of arrays is not valid")
    return names


def read_group(attributes: dict[str, Any], read: Callable[[str], bytes]) -> Encoded:
    """The group's value, checked against its hash. `read` gives a file's bytes."""
    pools = {dtype: _read_pool(name, dtype, read) for dtype, name in array_names(attributes).items()}
    encoded = Encoded(attributes.get("content"), pools)
    if encoded.digest() != attributes.get("sha256"):
        raise DamagedError("its contents do not match their checksum")
    return encoded


def _read_pool(name: str, dtype: str, read: Callable[[str], bytes]) -> np.ndarray:
    import zarr
    from zarr.buffer import default_buffer_prototype

    try:  # Zarr itself would read a missing chunk as zeros
        chunk, metadata = map(read, array_files(name))
    except (FileNotFoundError, KeyError):
        raise DamagedError(f"a file of the array {name} is missing") from None
    try:
        # A file must not choose the code that decodes it.
        described = json.loads(metadata)
        if [codec["name"] for codec in described["codecs"]] != _CODECS or described["data_type"] != dtype:
            raise ValueError("unexpected codecs or data type")
        buffer = default_buffer_prototype().buffer
        files: Any = {ROOT: buffer.from_bytes(metadata), _CHUNK: buffer.from_bytes(chunk)}
        array = zarr.open_array(zarr.storage.MemoryStore(files, read_only=True), mode="r", zarr_format=3)
        if array.shape != array.chunks:
            raise ValueError("unexpected shape")
        return np.asarray(array[:])
    except Exception as error:  # Zarr and its codecs raise many kinds
        raise DamagedError(f"the array {name} cannot be read: {error}") from error

"""Zarr storage: saved models and the cache."""

from dmmi.store._cache import Cache, cache_size, clear_cache, table_digest
from dmmi.store._codec import UnstorableError, decode, encode
from dmmi.store._folder import Folder, Location
from dmmi.store._saved import read_model, write_model

__all__ = [
    "Cache",
    "Folder",
    "Location",
    "UnstorableError",
    "cache_size",
    "clear_cache",
    "decode",
    "encode",
    "read_model",
    "table_digest",
    "write_model",
]

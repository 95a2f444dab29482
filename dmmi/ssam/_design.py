"""The paper's K, as a lazy Dask array."""

from functools import partial
from typing import Any

import dask
import numpy as np

from dmmi._parameters import check_integer
from dmmi._types import Floats, Ints
from dmmi.data import read_table
from dmmi.runtime import open_runtime
from dmmi.ssam._parameters import accepted_columns, check_bandwidth, check_kernel
from dmmi.ssam._shrunk.blocks import list_blocks
from dmmi.ssam._shrunk.kernels import Kernel, KernelFunction
from dmmi.ssam._shrunk.tiled import block_columns

_TILE_EDGE = 2048
_MAX_COLUMN_CHUNKS = 2_000_000


def _tile(kernel: str | KernelFunction, rows: Ints, columns: Ints, data: tuple[Floats, Ints]) -> Floats:
    coordinates, blocks = data
    block, centres = np.divmod(columns, coordinates.shape[1])
    tile = np.empty((len(columns), len(rows)))
    block_columns(kernel, blocks[block[0]], coordinates, centres).fill(coordinates, int(rows[0]), tile)
    return tile.T


def shrunk_design(
    X: Any, order: int = 2, kernel: str | KernelFunction = "gaussian", bandwidth: float = 1.0
) -> Any:
    """The design matrix K of Liu, Chen and Huang (2020), without computing it.

    Parameters
    ----------
    X : array or DataFrame of m rows
        It is read into memory; K is not.
    order, kernel, bandwidth
        As for `SSAMRegressor(basis="shrunk")`.

    Returns
    -------
    dask.array.Array of shape (m, m·blocks)
        Column `j·m + t` is the kernel on block j, centred on row t. Blocks come in the order of
        `itertools.combinations`, and no chunk crosses a block.
    """
    import dask.array as da

    check_integer("order", order)
    check_kernel(kernel)
    check_bandwidth(bandwidth)
    X = X.compute() if dask.is_dask_collection(X) else X
    with open_runtime("sync") as runtime:
        accepts = accepted_columns("shrunk")
        table, _ = read_table(
            X, np.zeros(len(X)), None, None, runtime=runtime, accepts=accepts, cv=None, seed=0
        )
        X = table.sample(table.n_rows).X
    blocks = list_blocks(X.shape[1], order)
    rows = da.arange(len(X), chunks=_TILE_EDGE)
    if rows.npartitions * len(blocks) > _MAX_COLUMN_CHUNKS:
        raise ValueError(
            f"K would have {len(X) * len(blocks):,} columns, too many for a Dask array. Lower order."
        )
    columns = da.arange(len(X) * len(blocks), chunks=(rows.chunks[0] * len(blocks),))
    coordinates = Kernel.of(kernel, table.features, len(X), bandwidth).coordinates(X)
    data = dask.delayed((coordinates, blocks), traverse=False)
    meta = np.empty((0, 0))
    # Aligning would warn that there are more chunks in K than in its inputs.
    tile = partial(_tile, kernel)
    return da.blockwise(tile, "ij", rows, "i", columns, "j", data, None, meta=meta, align_arrays=False)

"""Format 1 kept all histograms in one table, in which index 0 was feature −1, index 1 feature −2, ..."""

from typing import Any

import numpy as np

from dmmi._records import Node, migration


@migration(1, "distributions")
def _distributions(old: Node) -> Node:
    is_index = old["feature"] < 0
    columns = np.where(is_index, -1 - old["feature"], old["feature"])
    # A model with indices kept the pairs of those only.
    is_pair_of_indices = np.full(len(old["pairs"]), is_index.any())

    def histograms(bins: Any, pairs: Any) -> Node:
        fields = {"column": columns[bins], "centre": old["value"][bins], "knees": {}}
        fields |= {name: old[name][bins] for name in ("width", "share")}
        return Node("histograms", fields | {name: old[name][pairs] for name in ("pairs", "occupied")})

    features = histograms(~is_index, ~is_pair_of_indices)
    indices = histograms(is_index, is_pair_of_indices)
    return Node("distributions", {"features": features, "indices": indices})

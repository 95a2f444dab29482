"""Reads the lasso's models of format 1, which kept all terms in flat arrays padded with −1."""

from itertools import pairwise

import numpy as np

from dmmi._records import Node, migration


@migration(1, "ssam.fit")
def _report(old: Node) -> Node:
    return Node("ssam.fit", old.fields | {"limits": ()})


@migration(1, "ssam.model")
def _model(old: Node) -> Node:
    kept = {name: value for name, value in old.fields.items() if name not in ("shapes", "intercept")}
    convert = _term_sum if old["shapes"].kind == "ssam.table-shapes" else _kernel_sum
    return Node("ssam.model", kept | {"function": convert(old["shapes"], old["intercept"])})


def _term_sum(shapes: Node, intercept: float) -> Node:
    old = shapes["axes"]
    axes = [
        Node("axis", {"feature": int(feature), "knots": old["knots"][start:stop], "discrete": bool(discrete)})
        for feature, (start, stop), discrete in zip(
            old["feature"], pairwise(old["starts"]), old["discrete"], strict=True
        )
    ]
    terms = []
    rest = shapes["tables"]
    for numbers in shapes["term_axes"]:
        sides = tuple(axes[number] for number in numbers if number >= 0)
        shape = [len(axis["knots"]) + 2 for axis in sides]  # with the slots for missing and unseen
        values, rest = np.split(rest, [np.prod(shape)])
        terms.append(Node("term", {"axes": sides, "values": values.reshape(shape)}))
    return Node("term-sum", {"intercept": intercept, "terms": tuple(terms)})


def _kernel_sum(shapes: Node, intercept: float) -> Node:
    terms = []
    for block, (start, stop) in zip(shapes["blocks"], pairwise(shapes["starts"]), strict=True):
        features = tuple(block[block >= 0].tolist())
        centres = shapes["centres"][start:stop, : len(features)].copy()
        coef = shapes["coef"][start:stop]
        terms.append(Node("ssam.kernel-term", {"features": features, "centres": centres, "coef": coef}))
    return Node(
        "ssam.kernel-sum", {"intercept": intercept, "terms": tuple(terms), "kernel": shapes["kernel"]}
    )

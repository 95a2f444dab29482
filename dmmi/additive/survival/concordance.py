"""Harrell's C: the share of pairs in which the subject who has the event has the higher risk."""

import numpy as np

from dmmi._jit import compiled
from dmmi._types import Floats, Ints
from dmmi.additive.survival.cells import Stays


def concordance(stays: Stays, risk: Floats, weight: Floats) -> float:
    """A pair is an event and a subject who is at risk then and outlasts it, or is censored then.

    It weighs the product of their weights, and equal risks count for half. NaN if there is no pair.
    """
    rows = np.arange(len(risk))
    events = rows[stays.has_event]
    # Backwards in time. At one time the censored join, entrants leave, and events look and then join.
    times = np.r_[stays.exit, stays.at_risk_after, stays.exit[events]]
    turns = np.r_[3 * stays.has_event, np.ones(len(rows)), np.full(len(events), 2)]
    changes = np.r_[np.ones(len(rows)), -np.ones(len(rows)), np.zeros(len(events))]
    order = np.lexsort((turns, -times))
    subjects = np.r_[rows, rows, events][order]
    ranks = np.unique(risk, return_inverse=True)[1]
    agreeing, total = _sweep(ranks[subjects], weight[subjects] / weight.max(), changes[order])
    return agreeing / total if total > 0 else np.nan


@compiled
def _sweep(ranks: Ints, weight: Floats, changes: Floats) -> tuple[float, float]:
    """The weight at risk is kept by rank, in Fenwick's tree. A change of 0 is an event."""
    at_rank = np.zeros(ranks.max() + 1)
    tree = np.zeros(len(at_rank) + 1)
    at_risk = n_at_risk = agreeing = total = 0.0
    for step in range(len(ranks)):
        node = ranks[step]
        if changes[step]:
            amount = changes[step] * weight[step]
            at_rank[node] += amount
            at_risk += amount
            n_at_risk += changes[step]
            node += 1
            while node < len(tree):
                tree[node] += amount
                node += node & -node
        elif n_at_risk:
            below = at_rank[node] / 2
            while node > 0:
                below += tree[node]
                node -= node & -node
            agreeing += weight[step] * below
            total += weight[step] * at_risk
    return agreeing, total

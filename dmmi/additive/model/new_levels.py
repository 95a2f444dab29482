"""Under a log link, a level that training lacks predicts the mean over the levels that it had.

A value of zero would be their geometric mean, which is lower the more they differ.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from dmmi._types import Floats
from dmmi.terms import Term


def with_mean_levels(terms: Sequence[Term], shares: Sequence[Floats]) -> list[Term]:
    """`shares` are the training weight on each term's cells.

    In an interaction, a level also weighs by its main effect, since the two multiply.
    """
    mains = {term.features[0]: term.values for term in terms if len(term.axes) == 1}
    found = []
    for term, share in zip(terms, shares, strict=True):
        values = term.values.copy()
        for side, axis in enumerate(term.axes):
            if axis.discrete:
                weight = np.moveaxis(share, side, 0).reshape(axis.size, -1).sum(axis=1)
                if len(term.axes) > 1 and axis.feature in mains:
                    weight = weight * np.exp(mains[axis.feature] - mains[axis.feature].max())
                table = np.moveaxis(values, side, -1)
                table[..., axis.unseen] = logsumexp(table, axis=-1, b=weight / weight.sum())
        found.append(replace(term, values=values))
    return found

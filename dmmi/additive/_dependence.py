"""Rows that are not independent: how many of them count as one, feature by feature.

The groups, or a splitter's held-out sets, are *blocks* of rows. If a feature's effect is estimated from each
block alone, the estimates scatter by as much as their standard errors say only if the rows are independent.
The ratio of the two variances is the feature's *discount*, the design effect of survey sampling. It is near 1
for a feature that varies freely from row to row, and large for one that moves slowly, as the noise does.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtri

from dmmi._types import Floats, Ints
from dmmi.additive._backfit import Backfit
from dmmi.additive._priors import Priors
from dmmi.additive._rows import Observed
from dmmi.additive._settings import Settings
from dmmi.additive.tuning import TUNING
from dmmi.data.table import Chunk, Feature, Table
from dmmi.terms import read_functions

_PROBES = 3
_SIGNIFICANCE = 0.02


def with_groups(table: Table, sample: Chunk, settings: Settings) -> tuple[tuple[Feature, ...], Settings]:
    """The features and settings with a random intercept: the feature that is the groups, or a hidden one."""
    if sample.group is None:
        return table.features, settings
    for position, values in enumerate(sample.X.T):
        is_free = settings.shapes[position] in ("auto", "levels") and not settings.monotone[position]
        is_free &= (position,) not in settings.keep and settings.allows((position,))
        if is_free and _is_the_groups(
            table.features[position].has_levels or settings.shapes[position] == "levels", values, sample.group
        ):
            shapes = (*settings.shapes[:position], "levels", *settings.shapes[position + 1 :])
            return table.features, replace(settings, shapes=shapes, random=(position,))
    hidden = Feature(
        "groups", "levels", 0.0, 1.0, 0.0, table.n_groups - 1.0, levels=tuple(range(table.n_groups))
    )
    more = {"shapes": (*settings.shapes, "levels"), "cycles": (*settings.cycles, None)}
    return (*table.features, hidden), replace(settings, **more, random=(len(table.features),))  # type: ignore[arg-type]


def _is_the_groups(has_levels: bool, values: Floats, group: Ints) -> bool:
    """Whether the feature tells the groups apart and no more. A number must also count up as they do."""
    of_group = np.full(group.max() + 1, np.nan)
    of_group[group] = values
    if not np.array_equal(of_group[group], values):
        return False
    labels = of_group[~np.isnan(of_group)]
    if has_levels:
        return len(np.unique(labels)) == len(labels)
    return bool(np.all(np.diff(labels) > 0) and np.all(labels % 1 == 0) and len(labels) < len(group))


def blocks_of(sample: Observed, settings: Settings) -> Ints | None:
    """Each row's block: the first fold that holds it out, if there are folds, and else its group."""
    if sample.test.shape[1]:
        return np.where(sample.test.any(axis=1), sample.test.argmax(axis=1), sample.test.shape[1])
    if settings.random:
        return np.unique(sample.X[:, settings.random[0]], return_inverse=True)[1]
    return None


def discounts(fit: Backfit, priors: Priors, blocks: Ints) -> Floats:
    """For each feature, the larger of two measures: of its slopes by block, and of its repeated values."""
    by_block = csr_array((np.ones(len(blocks)), (blocks, np.arange(len(blocks)))))
    found = np.ones(len(fit.axes.features))
    for (position, *others), term in fit.blocks.items():
        if others or position in fit.settings.random:
            continue
        dof = 0.0 if term.choice is None else term.choice.dof
        found[position] = _excess(*_scatter_of_repeats(fit, fit.sample.X[:, position], blocks, dof))
        if priors.is_unordered(position) and len(fit.axes.marginal(position).axis.knots) > TUNING.kept_levels:
            continue  # a few functions say nothing of so many levels
        number = fit.axes.coarse(position, TUNING.pair_resolutions[0].knots)
        probes = read_functions(priors.factors(number, "gentle").values[:_PROBES], fit.axes.places[number])
        probes, scatters = np.vstack([np.ones(len(blocks)), probes]), []
        for residual, weight, values in zip(fit.residual, fit.weight, term.values, strict=True):
            partial = residual + weight * term.layout.total(fit.axes.places, values)
            scatters.append(_scatter(probes, partial, weight, fit.sample.repeats, by_block))
        found[position] = max(found[position], _excess(*np.sum(scatters, axis=0)))
    return found


def _excess(scatter: float, freedom: float) -> float:
    """A chi-squared statistic over its mean, unless chance explains it."""
    return scatter / freedom if freedom > 0.5 and scatter > chdtri(freedom, _SIGNIFICANCE) else 1.0


def _scatter_of_repeats(fit: Backfit, values: Floats, blocks: Ints, dof: float) -> tuple[float, float]:
    """How much the rows that share a block and a value, as a month's cells do, also share their residual."""
    which = np.unique(values, return_inverse=True)[1]
    cells, cell = np.unique(blocks * (which.max() + 1) + which, return_inverse=True)
    if len(cells) > len(values) / 2:
        return 0.0, 0.0
    scatter = 0.0
    for residual, weight in zip(fit.residual, fit.weight, strict=True):
        for sign, parts in [(1, cell), (-1, blocks)]:
            scatter += sign * np.sum(
                np.bincount(parts, residual) ** 2 / (np.bincount(parts, weight) + 1e-300)
            )
    return scatter / fit.dispersion, len(fit.weight) * (len(cells) - len(np.unique(blocks))) - dof


def _scatter(
    probes: Floats, residual: Floats, weight: Floats, repeats: Floats, by_block: csr_array
) -> tuple[float, float]:
    """Cochran's statistic for the blocks' slopes along the probes, and its mean under independence."""
    grams = np.array([by_block @ (probes * (weight * probe)).T for probe in probes])
    pooled = np.linalg.pinv(grams.sum(axis=1), hermitian=True)
    residual = residual - weight * (pooled @ (probes @ residual) @ probes)
    scatter = freedom = 0.0
    for number in range(1, len(probes)):
        gram, scores = grams[number], probes[number] * residual
        # In place of the dispersion, the scores' own variance, which holds for any weights.
        variance = np.sum(scores**2 / repeats) / max(gram[:, number].sum(), 1e-300)
        seen = gram[:, number] > 1e-9 * gram[:, number].mean()
        own = gram[seen, number]
        scatter += np.sum((by_block @ scores)[seen] ** 2 / own) / max(variance, 1e-300)
        freedom += np.sum(1 - np.sum(gram[seen] @ pooled * gram[seen], axis=1) / own)
    return scatter, freedom

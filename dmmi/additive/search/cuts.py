"""Round cuts for the ranges of a feature, from a fit in which it is still a curve.

That fit has the other terms, and has smoothed the noise away. The cuts are those whose steps come nearest
to its curve, and to the feature's interactions.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression

from dmmi._precision import beside_special, without_special
from dmmi._types import Floats, Ints
from dmmi.additive.joint.estimate import Estimate
from dmmi.additive.rows.observed import derivatives
from dmmi.additive.rows.problem import Problem
from dmmi.additive.rows.sample import some_rows
from dmmi.data.table import Feature
from dmmi.terms import DAY, Axis, spread_knots, tally

_MARKS = 48  # quantiles, near which cuts are tried as they are near the curve's knots
_DECADES = 4  # the finest cut is a multiple of about this power of ten below the feature's spread
_BLIND_RANGES = 3
_PROFILES = 512  # rows, at whose other features the interactions are read
_LEAST_GAIN = 0.05  # of a cut, in squared standard errors
# A further digit in a cut must gain what chance would: one squared standard error, or in a weak curve the
# first of these shares of its whole gain. Besides, it must gain the second share of a range's error.
_DIGIT_SHARES = (0.005, 0.1)
_CALENDAR_UNITS = {"10Y": 3650 * DAY, "Y": 365 * DAY, "3M": 91 * DAY, "M": 30 * DAY, "D": DAY}
_CLOCK_UNITS = (6 * 3600.0, 3600.0, 900.0, 60.0)


def with_learned_cuts(problem: Problem, curves: Estimate) -> Problem:
    """The problem with cuts in place of each number of ranges."""
    sample = problem.sample
    eta = np.array([total.total(sample.X) for total in curves.sums]) + sample.offset
    curvature = derivatives(curves.loss, sample.y, eta)[1].mean(axis=0)
    information = sample.weight * curvature / curves.dispersion * problem.table.n_rows / len(sample.y)
    bins: dict[int, Floats | int] = {
        position: _cuts(problem, curves, information, position, asked) if isinstance(asked, int) else asked
        for position, asked in problem.settings.bins.items()
    }
    return replace(problem, settings=replace(problem.settings, bins=bins))


def _cuts(problem: Problem, curves: Estimate, information: Floats, position: int, most: int) -> Floats:
    feature = problem.features[position]
    x = without_special(problem.sample.X[:, position], feature.special)
    values, weight = tally(x, np.maximum(information, 1e-9 * information.mean()))
    if len(values) < 2:
        return np.empty(0)
    axes = [axis for c in curves.components for axis in c.basis.axes if axis.feature == position]
    marks = np.concatenate([spread_knots(values, weight, _MARKS, 0.0), *(axis.knots for axis in axes)])
    cuts, starts, digits = _candidates(feature, values, marks)
    mass = np.add.reduceat(weight, np.r_[0, starts])
    centres = np.add.reduceat(weight * values, np.r_[0, starts]) / mass
    profiles = _profiles(problem, curves, position, beside_special(centres, feature.special))
    if direction := problem.settings.monotone[position]:
        profiles = np.array(
            [isotonic_regression(p, weights=mass, increasing=direction > 0).x for p in profiles]
        )
    chosen = _round_steps(profiles, mass, most, digits)
    if not len(chosen):  # with no curve to follow, a few ranges share the rows evenly
        ranks = (np.cumsum(mass) - mass / 2) / mass.sum()
        chosen = _round_steps(ranks[None], mass, min(most, _BLIND_RANGES), digits)
    return cuts[chosen]


def _candidates(feature: Feature, values: Floats, marks: Floats) -> tuple[Floats, Ints, Floats]:
    """The roundest cut for each way to part the values, how many lie below it, and how fine it is."""
    low, high = np.quantile(values, [0.1, 0.9])
    spread = high - low
    found = _round_numbers(feature, marks, spread)
    cuts = np.concatenate([numbers for _, numbers in found])
    units = np.concatenate([np.full(len(numbers), unit) for unit, numbers in found])
    order = np.argsort(-units, kind="stable")
    below = values.searchsorted(Axis(0, cuts[order], ranged=True).edges)
    starts, first = np.unique(below, return_index=True)
    is_inside = (starts > 0) & (starts < len(values))
    roundest = order[first[is_inside]]
    return cuts[roundest], starts[is_inside], np.log10(1 + spread / units[roundest])


def _round_numbers(feature: Feature, marks: Floats, spread: float) -> list[tuple[float, Floats]]:
    """For each round unit, its multiples on both sides of the marks."""
    sides = np.array([[0], [1]])
    finest = spread / 10**_DECADES

    def multiples(numbers: Floats, unit: float) -> Floats:
        return np.unique(np.floor(numbers / unit) + sides) * unit

    def decimal(scale: float, least: float) -> list[tuple[float, Floats]]:
        powers = range(int(np.floor(np.log10(least / scale))), int(np.log10(np.abs(marks).max() / scale)) + 2)
        units = [digit * 10.0**power for power in powers for digit in (1, 5)]
        # By way of text, so that three tenths are 0.3.
        exact = [[float(f"{x:.15g}") for x in multiples(marks / scale, unit)] for unit in units]
        return [(scale * unit, scale * np.array(x)) for unit, x in zip(units, exact, strict=True)]

    if feature.kind == "number":
        return decimal(1.0, finest)
    found = [(unit, multiples(marks, unit)) for unit in _CLOCK_UNITS if unit > finest / 10]
    found += decimal(1.0, finest) if finest < 1 else []
    if feature.kind == "timedelta" or feature.calendar:
        return found + decimal(DAY, DAY)

    def clock(instants: Floats) -> Floats:
        return (feature.decode(instants) - np.datetime64(0, "s")) / np.timedelta64(1, "s")

    for name, unit in _CALENDAR_UNITS.items():
        starts = np.unique(feature.decode(marks).astype(f"datetime64[{name}]").astype(np.int64) + sides)
        local = starts.astype(f"datetime64[{name}]").astype("datetime64[s]").astype(np.float64)
        near = 2 * local - clock(local)
        found.append((unit, local - clock(near) + near))
    return found


def _profiles(problem: Problem, curves: Estimate, position: int, centres: Floats) -> Floats:
    """(profiles, centres): the feature's terms along it, for each output and each of some rows."""
    has_interactions = any(position in c.features and len(c.features) > 1 for c in curves.components)
    rows = some_rows(len(problem.sample.y), _PROFILES if has_interactions else 1)
    profiles = np.zeros((len(curves.intercept), len(rows) * len(centres)))
    for profile, total in zip(profiles, curves.sums, strict=True):
        for term in (term for term in total.terms if position in term.features):
            columns = np.repeat(problem.sample.X[rows[:, None], term.features], len(centres), axis=0)
            columns[:, term.features.index(position)] = np.tile(centres, len(rows))
            profile += term.at(columns)
    return profiles.reshape(-1, len(centres))


def _round_steps(profiles: Floats, mass: Floats, most: int, digits: Floats) -> Ints:
    errors = step_errors(profiles, mass)
    unavoidable = best_steps(errors, most, np.zeros(len(digits)))[1]
    digit_charge = min(1.0, _DIGIT_SHARES[0] * errors[0, -1]) + _DIGIT_SHARES[1] * unavoidable / most
    return best_steps(errors, most, _LEAST_GAIN + digit_charge * digits)[0]


def step_errors(profiles: Floats, mass: Floats) -> Floats:
    """[a, b]: the profiles' mean squared error if each is constant on the cells from a to before b."""
    centred = (profiles - (profiles @ mass / mass.sum())[:, None]) / np.sqrt(len(profiles))
    running = np.cumsum(np.vstack([np.ones(len(mass)), np.sum(centred**2, axis=0), centred]) * mass, axis=1)
    running = np.pad(running, [(0, 0), (1, 0)])
    weight, squares = (row - row[:, None] for row in running[:2])
    products = running[2:].T @ running[2:]
    explained = products.diagonal() + products.diagonal()[:, None] - 2 * products
    errors = np.maximum(squares - explained / np.maximum(weight, 1e-9 * mass.sum()), 0.0)
    return np.where(np.tri(len(errors), dtype=bool), np.inf, errors)


def best_steps(errors: Floats, most: int, charges: Floats) -> tuple[Ints, float]:
    """Which of the cuts between cells give at most so many ranges the least error plus charges, and that."""
    costs = errors + np.r_[0.0, charges, 0.0][:, None]
    least = np.r_[0.0, np.full(len(errors) - 1, np.inf)]
    starts = []
    for _ in range(most):
        totals = least[:, None] + costs
        starts.append(totals.argmin(axis=0))
        least = np.r_[0.0, totals.min(axis=0)[1:]]
    ends = [len(errors) - 1]
    while ends[-1]:
        ends.append(starts.pop()[ends[-1]])
    return np.array(ends[-2:0:-1], np.int64) - 1, float(least[-1])

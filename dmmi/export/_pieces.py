"""A learned link as cubic pieces, which every export can hold exactly."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.interpolate import PPoly

from dmmi._types import Floats
from dmmi.export._cycles import Arithmetic
from dmmi.losses import Spline


@dataclass(frozen=True)
class Pieces:
    """The first and the last are straight, and have no end."""

    origins: Floats
    """Where each piece starts. The first lies below its origin, which is the second's."""
    coefficients: Floats
    """(4, pieces): of the powers 0 to 3 of the distance from the origin, in `unit`s."""
    unit: float

    @staticmethod
    def of(spline: Spline) -> "Pieces":
        assert spline.edge_slopes is not None
        (knots,) = spline.knots
        unit = spline.scale  # or the cubes could overflow
        inner = PPoly.from_spline(((knots - knots[0]) / unit, spline.coefficients, 3)).c[::-1, 3:-3]
        ends = np.zeros((4, 2))
        ends[:2] = spline.coefficients[[0, -1]], spline.edge_slopes[0] * unit / spline.scale
        coefficients = spline.scale * np.column_stack([ends[:, 0], inner, ends[:, 1]])
        coefficients[0] += spline.centre
        return Pieces(knots[2:-3], coefficients, unit)

    def apply(self, steps: Arithmetic, value: Any) -> Any:
        origin, *powers = (
            steps.step_function(value, self.origins[1:], row) for row in (self.origins, *self.coefficients)
        )
        distance = steps.let(steps.let(value - origin) / steps.number(self.unit))
        result = powers.pop()
        while powers:
            result = steps.let(powers.pop() + distance * result)
        return result

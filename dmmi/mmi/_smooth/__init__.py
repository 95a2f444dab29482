"""The numerics of `MMIRegressor`: calibrated features, optimised indices and a spline link."""

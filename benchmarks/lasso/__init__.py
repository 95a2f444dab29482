"""Benchmarks of `SSAMRegressor`."""

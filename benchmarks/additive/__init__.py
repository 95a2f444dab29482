"""Benchmarks of the additive estimators."""
